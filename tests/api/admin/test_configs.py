"""DescribeConfigs, IncrementalAlterConfigs and AlterConfigs."""

import uuid

import pytest

from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_configs, describe_configs
from wirebroker.protocol.messages import incremental_alter_configs as incremental

TOPIC, BROKER, LOGGER, METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
FROM_TOPIC, FROM_BROKER, FROM_ALL_BROKERS, STATIC, DEFAULT = range(1, 6)
FROM_METRICS, FROM_GROUP = 7, 8
INVALID_CONFIG, INVALID_REQUEST = ErrorCode.INVALID_CONFIG, ErrorCode.INVALID_REQUEST


def ask(client, *resources, keys=None, version=None, synonyms=True):
    asked = [describe_configs.DescribeConfigsResource(*each, keys) for each in resources]
    return client.call(describe_configs.Request(asked, synonyms), version).results


def describe(client, kind, name, **options):
    (result,) = ask(client, (kind, name), **options)
    assert result.error_code == 0, result.error_message
    return {config.name: config for config in result.configs}


def shown(client, kind, name, key):
    config = describe(client, kind, name)[key]
    return config.value, config.config_source


def synonyms_of(config):
    return [(each.name, each.value, each.source) for each in config.synonyms]


def alter_many(client, resources, *, validate_only=False, version=None):
    asked = [
        incremental.AlterConfigsResource(
            kind, name, [incremental.AlterableConfig(*e) for e in edits]
        )
        for kind, name, *edits in resources
    ]
    responses = client.call(incremental.Request(asked, validate_only), version).responses
    assert all(bool(each.error_code) == bool(each.error_message) for each in responses)
    return [each.error_code for each in responses]


def alter(client, *resource, **options):
    return alter_many(client, [resource], **options)[0]


def replace(client, kind, name, values, version=None):
    configs = [alter_configs.AlterableConfig(*each) for each in values.items()]
    request = alter_configs.Request([alter_configs.AlterConfigsResource(kind, name, configs)])
    return client.call(request, version).responses[0].error_code


@pytest.mark.parametrize("version", describe_configs.Request.VERSIONS)
def test_a_topic_shows_each_value_with_its_source(client, version):
    topic = client.create_topic(configs={"cleanup.policy": " delete"})
    configs = describe(client, TOPIC, topic, version=version)
    assert len(configs) == 37
    assert synonyms_of(configs["cleanup.policy"]) == [
        ("cleanup.policy", "delete", FROM_TOPIC),
        ("log.cleanup.policy", "delete", DEFAULT),
    ]
    retention = configs["retention.ms"]
    assert (retention.value, retention.config_source) == ("604800000", DEFAULT)
    assert retention.config_type == (5 if version >= 3 else 0)


def test_only_the_known_keys_that_were_asked_for_are_shown(client):
    keys = ["segment.bytes", "segment.bytes", "no.such.key"]
    configs = describe(client, TOPIC, client.create_topic(), keys=keys, synonyms=False)
    assert {name: synonyms_of(config) for name, config in configs.items()} == {"segment.bytes": []}


@pytest.mark.parametrize(
    ("resource", "code"),
    [
        ((TOPIC, "never-made"), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ((TOPIC, "not legal"), ErrorCode.INVALID_TOPIC_EXCEPTION),
        ((BROKER, "2"), INVALID_REQUEST),
        ((LOGGER, ""), INVALID_REQUEST),
        ((GROUP, ""), INVALID_REQUEST),
        ((METRICS, ""), INVALID_REQUEST),
    ],
)
def test_a_resource_that_is_not_there_fails_alone(client, resource, code):
    good = (TOPIC, client.create_topic())
    assert [each.error_code for each in ask(client, resource, good)] == [code, 0]
    assert alter_many(client, [resource, good]) == [code, 0]


def test_an_unknown_type_fails_a_whole_description_but_only_its_own_alteration(client):
    resources = [(99, "what"), (TOPIC, client.create_topic())]
    assert [each.error_code for each in ask(client, *resources)] == [INVALID_REQUEST] * 2
    assert alter_many(client, resources) == [INVALID_REQUEST, 0]


@pytest.mark.parametrize("version", incremental.Request.VERSIONS)
def test_a_topics_override_applies_at_once_and_until_it_is_deleted(client, version):
    topic, large = client.create_topic(), batch(bytes(2000))
    assert alter(client, TOPIC, topic, ("max.message.bytes", SET, "1000"), version=version) == 0
    assert client.produce(topic, large).error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert alter(client, TOPIC, topic, ("max.message.bytes", DELETE, None), version=version) == 0
    assert client.produce(topic, large).error_code == 0


def test_a_list_is_edited_from_its_default_and_other_keys_stay(client):
    topic = client.create_topic(configs={"segment.ms": 5000})
    for operation, text, expected in [
        (APPEND, "compact", "delete,compact"),
        (APPEND, "compact,delete", "delete,compact"),
        (SUBTRACT, "delete,absent", "compact"),
        (SUBTRACT, "compact", ""),
    ]:
        assert alter(client, TOPIC, topic, ("cleanup.policy", operation, text)) == 0
        assert shown(client, TOPIC, topic, "cleanup.policy") == (expected, FROM_TOPIC)
    assert shown(client, TOPIC, topic, "segment.ms") == ("5000", FROM_TOPIC)


@pytest.mark.parametrize("version", alter_configs.Request.VERSIONS)
def test_the_older_api_drops_every_override_that_it_does_not_name(client, version):
    topic = client.create_topic(configs={"segment.ms": 5000})
    assert replace(client, TOPIC, topic, {"flush.ms": None}, version) == INVALID_REQUEST
    assert replace(client, TOPIC, topic, {"flush.ms": "7"}, version) == 0
    assert shown(client, TOPIC, topic, "flush.ms") == ("7", FROM_TOPIC)
    assert shown(client, TOPIC, topic, "segment.ms") == ("604800000", DEFAULT)


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (("no.such.key", SET, "1"), INVALID_CONFIG),
        (("retention.ms", SET, "soon"), INVALID_CONFIG),
        (("retention.ms", APPEND, "1"), INVALID_CONFIG),
        (("cleanup.policy", APPEND, "shred"), INVALID_CONFIG),
        (("remote.storage.enable", SET, "true"), INVALID_CONFIG),
        (("retention.ms", SET, None), INVALID_REQUEST),
        (("retention.ms", 9, "1"), INVALID_REQUEST),
        (("segment.ms", DELETE, None), INVALID_REQUEST),
    ],
)
def test_one_bad_edit_leaves_the_resource_as_it_was(client, edit, code):
    topic = client.create_topic()
    assert alter(client, TOPIC, topic, ("segment.ms", SET, "5"), edit) == code
    assert shown(client, TOPIC, topic, "segment.ms") == ("604800000", DEFAULT)


def test_neither_a_dry_run_nor_a_resource_named_twice_changes_anything(client):
    topic = client.create_topic()
    resource = (TOPIC, topic, ("segment.ms", SET, "5"))
    assert alter(client, *resource, validate_only=True) == 0
    assert alter_many(client, [resource, resource]) == [INVALID_REQUEST] * 2
    assert shown(client, TOPIC, topic, "segment.ms") == ("604800000", DEFAULT)


def test_a_brokers_overrides_are_kept_and_shown_and_its_topics_inherit_them(start_broker):
    broker = start_broker({"message.max.bytes": 3000})
    with Client(broker) as client:
        topic = client.create_topic()
        assert alter(client, BROKER, "", ("message.max.bytes", SET, "2000")) == 0
        assert alter(client, BROKER, "1", ("message.max.bytes", SET, "1000")) == 0
        for _ in range(2):
            assert alter(client, BROKER, "1", ("log.cleaner.threads", SET, "2")) == 0
    (notice,) = (line for line in broker.output().splitlines() if "is stored but" in line)
    assert "'log.cleaner.threads' is stored but not yet in effect" in notice
    broker.kill()
    with Client(broker.start()) as client:
        config = describe(client, BROKER, "1")["message.max.bytes"]
        assert (config.value, config.read_only) == ("1000", False)
        assert [each[1:] for each in synonyms_of(config)] == [
            ("1000", FROM_BROKER),
            ("2000", FROM_ALL_BROKERS),
            ("3000", STATIC),
            ("1048588", DEFAULT),
        ]
        assert list(describe(client, BROKER, "")) == ["message.max.bytes"]
        assert shown(client, TOPIC, topic, "max.message.bytes") == ("1000", FROM_BROKER)
        assert client.produce(topic, batch(bytes(1500))).error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_a_secret_is_never_shown_nor_logged(start_broker):
    broker = start_broker({"ssl.key.password": "hunter2", "plugin.token": "hunter2"})
    dynamic = "listener.name.outside.plain.sasl.jaas.config"
    with Client(broker) as client:
        assert alter(client, BROKER, "1", (dynamic, SET, "hunter2")) == 0
        configs = describe(client, BROKER, "1")
    assert all(configs[name].is_sensitive for name in (dynamic, *broker.overrides))
    assert "hunter2" not in repr(configs) + broker.output()


@pytest.mark.parametrize(
    ("kind", "name", "edit", "code"),
    [
        (BROKER, "1", ("num.partitions", SET, "2"), INVALID_REQUEST),
        (BROKER, "1", ("message.max.bytes", SET, "-5"), INVALID_REQUEST),
        (BROKER, "1", ("max.connections", SET, "0"), INVALID_REQUEST),
        (BROKER, "1", ("ssl.key.password", SET, "x"), INVALID_REQUEST),
        (BROKER, "1", ("listeners", SET, "SSL://localhost:0"), INVALID_REQUEST),
        (BROKER, "1", ("listeners", SET, "PLAINTEXT://localhost:1"), INVALID_REQUEST),
        (BROKER, "1", ("min.insync.replicas", SET, "2"), INVALID_CONFIG),
        (BROKER, "", ("min.insync.replicas", DELETE, None), INVALID_CONFIG),
        (BROKER, "", ("min.insync.replicas", SET, "2"), 0),
        (BROKER, "1", ("message.max.bytes", APPEND, "1"), INVALID_CONFIG),
        (BROKER, "", ("listener.name.a.ssl.key.password", SET, "x"), INVALID_REQUEST),
        (BROKER, "", ("listener.name.a.max.connections", SET, "5"), 0),
        (GROUP, "g", ("no.such.key", SET, "1"), INVALID_CONFIG),
        (GROUP, "g", ("consumer.session.timeout.ms", SET, "44999"), INVALID_CONFIG),
        (GROUP, "g", ("streams.num.standby.replicas", SET, "3"), INVALID_CONFIG),
        (GROUP, "g", ("streams.assignor.name", SET, "other"), INVALID_CONFIG),
        (GROUP, "g", ("streams.rack.aware.assignment.tags", SET, "a,a"), INVALID_CONFIG),
        (GROUP, "g", ("errors.deadletterqueue.topic.name", SET, "__a"), INVALID_CONFIG),
        (METRICS, "m", ("no.such.key", SET, "1"), INVALID_REQUEST),
        (METRICS, "m", ("interval.ms", SET, "99"), INVALID_REQUEST),
        (METRICS, "m", ("metrics", APPEND, "a"), INVALID_CONFIG),
        (METRICS, "m", ("match", SET, "colour=red"), INVALID_CONFIG),
        (METRICS, "m", ("match", SET, "client_id=("), INVALID_CONFIG),
        (METRICS, "m", ("match", SET, r"client_id=(?<word>\p{Alpha}+)"), 0),
        (LOGGER, "1", ("no.such.logger", SET, "INFO"), INVALID_CONFIG),
        (LOGGER, "1", ("root", SET, "LOUD"), INVALID_CONFIG),
        (LOGGER, "1", ("root", DELETE, None), INVALID_REQUEST),
        (LOGGER, "1", ("root", APPEND, "INFO"), INVALID_REQUEST),
    ],
)
def test_each_kind_of_resource_has_rules_of_its_own(client, kind, name, edit, code):
    assert alter(client, kind, name, edit, validate_only=True) == code


@pytest.mark.parametrize(
    ("kind", "key", "default", "source"),
    [
        (GROUP, "share.session.timeout.ms", "45000", FROM_GROUP),
        (METRICS, "interval.ms", "300000", FROM_METRICS),
    ],
)
def test_a_group_or_subscription_need_not_exist_to_have_settings(
    broker, client, kind, key, default, source
):
    name = uuid.uuid4().hex
    assert shown(client, kind, name, key) == (default, DEFAULT)
    assert alter(client, kind, name, (key, SET, "50000")) == 0
    assert shown(client, kind, name, key) == ("50000", source)
    assert (f"'{key}' is stored but not yet in effect" in broker.output()) == (kind == METRICS)


def test_a_loggers_level_decides_what_is_printed(start_broker):
    broker, logger = start_broker(), "wirebroker.config"
    with Client(broker) as client:
        assert replace(client, LOGGER, "1", {logger: "ERROR"}) == INVALID_REQUEST
        assert alter(client, LOGGER, "1", (logger, SET, "ERROR"), validate_only=True) == 0
        assert describe(client, LOGGER, "1")[logger].value == "INFO"
        assert alter(client, LOGGER, "1", ("root", SET, "ERROR")) == 0
        assert describe(client, LOGGER, "1")[logger].value == "ERROR"
        assert alter(client, BROKER, "1", ("unheard", SET, "1")) == 0
        assert alter(client, LOGGER, "1", (logger, SET, "WARN")) == 0
        assert alter(client, BROKER, "1", ("heard", SET, "1")) == 0
    assert "'heard'" in broker.output()
    assert "unheard" not in broker.output()


@pytest.mark.slow
def test_what_a_client_can_store_or_ask_for_is_bounded(start_broker):
    full = ErrorCode.POLICY_VIOLATION
    groups = [(GROUP, f"g{n}", ("share.session.timeout.ms", SET, "50000")) for n in range(10_001)]
    with Client(start_broker()) as client:
        assert set(alter_many(client, groups)) == {full}
        assert set(alter_many(client, groups[:-2])) == {0}
        assert alter_many(client, [*groups[-2:], groups[0]]) == [0, full, 0]
        assert alter(client, BROKER, "1", *((f"k{n}", SET, "") for n in range(1001))) == full

        key = "leader.replication.throttled.replicas"
        topic = client.create_topic(configs={key: "0:1," * 8000})
        assert alter(client, TOPIC, topic, (key, APPEND, "1:" + "1" * 1000)) == INVALID_CONFIG

        assert alter(client, METRICS, "m", ("metrics", SET, "m" * 32_000)) == 0
        results = ask(client, *[(METRICS, "m")] * 1100)
        assert (results[0].error_code, results[-1].error_code) == (0, full)
