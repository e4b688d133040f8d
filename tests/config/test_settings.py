import pytest

from wirebroker.config import definitions
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.describe import ConfigSource
from wirebroker.config.per_broker import settings_of_brokers
from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.config.streams_views import StreamsGroupSettings
from wirebroker.config.views import (
    ConnectionSettings,
    Endpoint,
    NetworkSettings,
    NodeSettings,
    TopicSettings,
    ZooKeeperSettings,
)
from wirebroker.protocol.errors import ApiError, ErrorCode

PROTOCOLS = "listener.security.protocol.map"
TLS = {"listeners": "SSL://localhost:1"}
SASL = {"listeners": "SASL_PLAINTEXT://localhost:1"}


def new_topic(given, overrides=None):
    entries = Settings(given).describe_new_topic(overrides or {})
    return {entry.name: (entry.value, entry.source) for entry in entries}


def test_no_settings_make_a_broker_on_loopback_and_no_notices():
    settings = Settings({})
    assert settings.view(NetworkSettings).listeners == (Endpoint("PLAINTEXT", "localhost", 9092),)
    node = settings.view(NodeSettings)
    assert (node.node_id, node.log_dirs, node.metadata_log_dir) == (1, ("./data",), "./data")
    assert settings.notices() == []


def test_older_names_back_the_newer_ones():
    settings = Settings({"broker.id": "7", "log.dir": "a"})
    node = settings.view(NodeSettings)
    assert (node.node_id, node.log_dirs, settings.notices()) == (7, ("a",), [])
    node = Settings({"log.dir": "a", "log.dirs": "b, c"}).view(NodeSettings)
    assert (node.log_dirs, node.metadata_log_dir) == (("b", "c"), "b")


def test_a_kraft_nodes_settings_work_without_its_controller():
    settings = Settings(
        {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "listeners": "PLAINTEXT://:9092,CONTROLLER://:9093",
            "advertised.listeners": "PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
            "num.io.threads": "8",
        }
    )
    network = settings.view(NetworkSettings)
    assert network.listeners == (Endpoint("PLAINTEXT", "", 9092),)
    assert network.advertised_listeners == (Endpoint("PLAINTEXT", "localhost", 9092),)
    (notice,) = settings.notices()
    assert notice.endswith("ignored: num.io.threads, process.roles.")


@pytest.mark.parametrize(
    ("listeners", "expected"),
    [
        ("a://[::1]:9092, B://127.0.0.1:9092", [("A", "::1", 9092), ("B", "127.0.0.1", 9092)]),
        ("A://localhost:0,B://:0", [("A", "localhost", 0), ("B", "", 0)]),
    ],
)
def test_there_may_be_several_plaintext_listeners(listeners, expected):
    settings = Settings({"listeners": listeners, PROTOCOLS: "A:PLAINTEXT, b:plaintext"})
    assert list(settings.view(NetworkSettings).listeners) == expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"listeners": "localhost:9092"}, "NAME://host:port"),
        ({"listeners": "PLAINTEXT://localhost:70000"}, "up to 65535"),
        (TLS | {"listener.name.SSL.ssl.client.auth": "required"}, "listener.name.ssl.ssl.client"),
        ({"security.inter.broker.protocol": "SSL"}, "one of the advertised listeners"),
        (
            {"listeners": "SSL://:1", "listener.name.sl.ssl.client.auth": "required"},
            "names no listener",
        ),
        ({"config.providers": "env", "sasl.jaas.config": 'a="${env:A}"'}, "config.providers"),
        ({"zookeeper.connect": "localhost:1", "zookeeper.set.acl": "true"}, "without TLS"),
        ({"authorizer.classname": "x"}, "Did you mean authorizer.class.name"),
        ({"listener": "SSL://:1"}, "Did you mean listeners"),
        (TLS | {"ssl.client.authentication": "required"}, "Unknown security setting"),
        (TLS | {"listeners.name.ssl.ssl.client.auth": "required"}, "Unknown security setting"),
        (TLS | {"ssl.require.certificates": "true"}, "Unknown security setting"),
        (TLS | {"SSL_CLIENT_AUTH": "required"}, "Did you mean ssl.client.auth"),
        (TLS | {"tls.client.auth": "required"}, "Did you mean ssl.client.auth"),
        (SASL | {"sasl.oauthbearer.expected.audiences": "a"}, "Unknown security setting"),
        (SASL | {"connection.max.reauth.ms": "5"}, "Did you mean connections.max.reauth.ms"),
        ({"zookeeper.connect": "localhost:1", "zookeeper.sasl.enabled": "true"}, "without TLS"),
        ({"listeners": "SSL://:1", PROTOCOLS: "A:PLAINTEXT"}, "add SSL:SSL"),
        ({"log.cleanup.policy": ","}, "empty item"),
        ({"super.users": "User:a, User:b"}, "with ; between"),
        ({"super.users": "User:a;b"}, "'b' for super.users"),
        ({"listeners": "A://:1"}, "add A:PLAINTEXT"),
        ({PROTOCOLS: "PLAINTEXT"}, "follow NAME:"),
        ({"listeners": "PLAINTEXT://:1,PLAINTEXT://:2"}, "PLAINTEXT twice"),
        ({"listeners": "PLAINTEXT://a:1,SSL://b:1"}, "its own port"),
        ({"listeners": "C://:1", "controller.listener.names": "c"}, "add one for clients"),
        ({"listeners": "PLAINTEXT://0.0.0.0:1"}, "set advertised.listeners"),
        ({"advertised.listeners": "PLAINTEXT://0.0.0.0:1"}, "no client can reach"),
        ({"advertised.listeners": "OTHER://a:1"}, "OTHER, which is not in listeners"),
        ({"authorizer.class.name": "Acls"}, "authorizer.class.name: .*StandardAuthorizer"),
        ({"create.topic.policy.class.name": "Policy"}, "cannot run a Java policy"),
        ({"replica.selector.class": "com.example.Selector"}, "runs no Java class"),
        ({"inter.broker.listener.name": "INTERNAL"}, "name one of the advertised listeners"),
        ({"remote.log.storage.system.enable": "true"}, "no tiered storage"),
        ({"node.id": "1", "broker.id": "2"}, "remove broker.id"),
        ({"num.io.threads": "0"}, "num.io.threads: use at least 1"),
        ({"listener.name.a.max.connections": "many"}, "listener.name.a.max.connections"),
        ({"log.roll.ms": "0"}, "log.roll.ms: use at least 1"),
        ({"log.retention.hours": "0"}, "log.retention.hours: use at least 1"),
        ({"queued.max.request.bytes": "5"}, "more than queued.max.request.bytes"),
        ({"group.max.session.timeout.ms": "5"}, "group.min.session.timeout.ms .* is more"),
        ({"group.share.heartbeat.interval.ms": "5"}, "lower group.share.min.heartbeat"),
        ({"max.connections.per.ip": "0"}, "allow hosts"),
        ({"max.connections.per.ip.overrides": "a:1,b"}, "'b' .* host:count"),
        ({"cordoned.log.dirs": "elsewhere"}, "only entries of log.dirs"),
    ],
)
def test_a_start_that_would_fail_or_mislead_is_stopped(given, complaint):
    with pytest.raises(SettingError, match=complaint):
        Settings(given)


@pytest.mark.parametrize(
    ("listeners", "name"),
    [
        *(
            (listeners, name)
            for listeners in ({}, TLS, SASL)
            for name in (
                "sasl.mechanism",
                "security.protocol",
                "sasl.inter.broker.protocol",
                "confluent.metrics.reporter.sasl.mechanism",
                "confluent.metrics.reporter.ssl.truststore.location",
                "client.ssl.truststore.location",
                "zookeeper.sasl.enabled",
            )
        ),
        ({}, "ssl.client.authentication"),
        ({}, "listener.name.SSL.ssl.client.auth"),
        ({}, "listener"),
        (SASL, "ssl.client.authentication"),
        (TLS, "sasl.enabled.mechanism"),
    ],
)
def test_a_setting_that_is_safe_to_ignore_is_only_logged(listeners, name):
    (notice,) = Settings(listeners | {name: "none"}).notices()
    assert name in notice


LISTS = {
    name: definition.default or "a"
    for name, definition in definitions.BROKER.items()
    if definition.type == "LIST"
} | {
    "advertised.listeners": "PLAINTEXT://localhost:9092",
    "cordoned.log.dirs": "./data",
    "process.roles": "broker,controller",
}


@pytest.mark.parametrize("form", ["{},", " , {}", "{},, "])
def test_every_list_may_have_empty_items_at_start(form):
    for name, text in LISTS.items():
        assert Settings({name: form.format(text)}).static[name] == tuple(text.split(",")), name
    given = {
        PROTOCOLS: "PLAINTEXT:PLAINTEXT",
        "max.connections.per.ip.overrides": "a:1",
        "listener.name.plaintext.sasl.enabled.mechanisms": "PLAIN",
    }
    settings = Settings({name: form.format(text) for name, text in given.items()})
    assert settings.static.originals["listener.name.plaintext.sasl.enabled.mechanisms"] == "PLAIN"
    assert settings.view(ConnectionSettings).max_connections_per_ip_overrides == "a:1"
    rooted = Settings({"zookeeper.connect": form.format("a:1,b:2") + "/c,"})
    assert rooted.view(ZooKeeperSettings).zookeeper_connect == "a:1,b:2/c,"
    brokers = settings_of_brokers({"broker.rack": form.format("a,b")}, 3)
    assert [each.view(NodeSettings).broker_rack for each in brokers] == ["a", "b", "a"]


def test_our_defaults_give_way_to_settings_that_kafka_accepts():
    given = {"socket.request.max.bytes": str(2**30), "group.share.min.heartbeat.interval.ms": "900"}
    static = Settings(given).static
    assert static["queued.max.request.bytes"] == 2**30
    assert static["group.share.heartbeat.interval.ms"] == 900


def test_each_setting_without_effect_is_named_once_and_its_value_never():
    names = ["num.partition", "segment.ms", "listener.name.a.plain.sasl.jaas.config"]
    notices = Settings(dict.fromkeys(names, "secret") | {"log.roll.hours": "1"}).notices()
    assert notices == [
        "Unknown setting 'num.partition' is ignored. Did you mean num.partitions?",
        "Unknown setting 'segment.ms' is ignored. "
        "That is a topic config; the broker setting is log.roll.ms.",
        "No listener has TLS or SASL, so these do nothing: listener.name.a.plain.sasl.jaas.config.",
    ]


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("share.delivery.count.limit", "the broker setting is group.share.delivery.count.limit."),
        ("share.auto.offset.reset", "set share.auto.offset.reset with kafka-configs"),
        ("group.share.auto.offset.reset", "set share.auto.offset.reset with kafka-configs"),
    ],
)
def test_a_groups_setting_given_to_the_broker_is_told_where_it_belongs(name, hint):
    (notice,) = Settings({name: "2"}).notices()
    assert hint in notice


def test_a_misspelt_override_is_not_said_to_be_waiting_for_its_effect(caplog):
    Settings({}).warn_if_no_effect(ConfigResourceType.BROKER, ["message.max.byte"])
    assert caplog.messages == [
        "The broker override 'message.max.byte' is stored but unknown. "
        "Did you mean message.max.bytes?"
    ]


def test_the_classic_protocol_cannot_be_turned_off():
    with pytest.raises(SettingError, match="add classic"):
        Settings({"group.coordinator.rebalance.protocols": "consumer,streams"})


def test_a_topics_value_wins_over_the_brokers_and_milliseconds_over_hours():
    assert Settings({}).for_topic({}).segment_ms == 7 * 24 * 3_600_000
    assert Settings({"log.roll.hours": "2"}).for_topic({}).segment_ms == 7_200_000
    settings = Settings({"log.roll.hours": "2", "log.roll.ms": "5", "message.max.bytes": "9"})
    topic = settings.for_topic({"segment.ms": " 6", "cleanup.policy": "compact"})
    assert (topic.segment_ms, topic.cleanup_policy, topic.max_message_bytes) == (6, ("compact",), 9)
    assert settings.for_topic({}).segment_ms == 5
    assert settings.for_topic({}) is settings.view(TopicSettings)


def test_a_new_topic_is_told_where_each_value_comes_from():
    entries = new_topic({"log.retention.minutes": "2"}, {"flush.ms": "+5"})
    assert entries["flush.ms"] == ("+5", ConfigSource.TOPIC)
    assert entries["retention.ms"] == ("120000", ConfigSource.STATIC_BROKER)
    assert entries["cleanup.policy"] == ("delete", ConfigSource.DEFAULT)
    assert "internal.segment.bytes" not in entries
    assert new_topic({"log.retention.hours": "-1"})["retention.ms"][0] == "-1"


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ({"retention.sm": "1"}, "Did you mean retention.ms"),
        ({"retention.ms": None}, "may not be null"),
        ({"cleanup.policy": "shred"}, "compact, delete"),
        ({"min.compaction.lag.ms": "11"}, r"max.compaction.lag.ms \(10\)"),
        ({"remote.storage.enable": "true"}, "no tiered storage"),
    ],
)
def test_bad_overrides_for_a_new_topic_are_an_invalid_config(overrides, complaint):
    with pytest.raises(ApiError, match=complaint) as raised:
        Settings({"log.cleaner.max.compaction.lag.ms": "10"}).check_topic_overrides(overrides)
    assert raised.value.code == ErrorCode.INVALID_CONFIG


def test_an_override_without_effect_is_logged_once(caplog):
    settings = Settings({})
    for _ in range(2):
        settings.warn_if_no_effect(
            ConfigResourceType.TOPIC, ["segment.ms", "remote.log.copy.disable"]
        )
        settings.warn_if_no_effect(ConfigResourceType.BROKER, ["log.cleaner.threads"])
    assert caplog.messages == [
        "The topic override 'remote.log.copy.disable' is stored but has no effect here: "
        "there is no tiered storage.",
        "The broker override 'log.cleaner.threads' is stored but not yet in effect.",
    ]


@pytest.mark.parametrize(
    ("view", "name", "stored", "bound", "used"),
    [
        (
            ShareDeliverySettings,
            "share.delivery.count.limit",
            9,
            "share.max.delivery.count.limit",
            6,
        ),
        (
            StreamsGroupSettings,
            "streams.session.timeout.ms",
            10_000,
            "streams.min.session.timeout.ms",
            20_000,
        ),
        (
            StreamsGroupSettings,
            "streams.num.standby.replicas",
            2,
            "streams.max.standby.replicas",
            1,
        ),
    ],
)
def test_a_groups_setting_is_held_within_the_brokers_present_bounds(
    view, name, stored, bound, used, caplog
):
    settings = Settings({f"group.{bound}": str(used)})

    for _ in range(2):
        assert vars(settings.for_group(view, {name: str(stored)}))[name.replace(".", "_")] == used
    assert caplog.text.count(name) == 1
