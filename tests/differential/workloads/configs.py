"""DescribeConfigs, IncrementalAlterConfigs and AlterConfigs."""

from tests.differential.actors import logs, topics
from tests.differential.batches import Batch, Record
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    alter_configs,
    create_topics,
    describe_configs,
    incremental_alter_configs,
)

_TOPIC, _BROKER = 2, 4
_SET, _DELETE, _APPEND, _SUBTRACT = range(4)
_BOOLEAN, _STRING, _INT, _SHORT, _LONG, _DOUBLE, _LIST = range(1, 8)

_WHOLE_NUMBERS = ("-2", "-1", "0", "1", " 7 ", "+5", "1_0", "1.5", "1048576", str(2**31), "9" * 20)
_VALUES_BY_TYPE = {
    _BOOLEAN: ("false", " FALSE ", "0"),
    _STRING: ("producer", "zstd", "ZSTD", " lz4 ", "CreateTime", "LogAppendTime", "createtime"),
    _INT: _WHOLE_NUMBERS,
    _LONG: _WHOLE_NUMBERS,
    _DOUBLE: ("0", "1", "0.25", "1e-5", "1.01", "-0.1", ".5"),
    _LIST: ("delete", "compact , delete", "delete,delete", "delete,", "*", "0:1,1:1", "0:x"),
}
_GOOD_VALUES = {
    "cleanup.policy": ("compact", "delete", "compact,delete"),
    "max.message.bytes": ("1000", "1048588"),
    "message.timestamp.type": ("CreateTime", "LogAppendTime"),
    "min.cleanable.dirty.ratio": ("0.5", "1"),
    "min.compaction.lag.ms": ("0", "5000"),
    "max.compaction.lag.ms": ("1000", "9000"),
    "preallocate": ("false", "FALSE"),
    "retention.ms": ("-1", " 604800000"),
    "follower.replication.throttled.replicas": ("0:1", "1:1"),
}
# Those that neither the test nor the harness sets on just one of the brokers.
_BROKER_KEYS = (
    *("auto.create.topics.enable", "compression.type", "group.max.size", "log.cleanup.policy"),
    *("log.retention.hours", "log.retention.ms", "log.roll.ms", "log.segment.bytes"),
    *("message.max.bytes", "num.partitions", "offset.metadata.max.bytes", "no.such.key"),
    "transaction.max.timeout.ms",
)
_THREAD_COUNTS = (
    *("background.threads", "log.cleaner.threads", "num.io.threads", "num.network.threads"),
    *("num.recovery.threads.per.data.dir", "num.replica.fetchers", "remote.log.reader.threads"),
    *(f"remote.log.manager.{job}.thread.pool.size" for job in ("copier", "expiration", "follower")),
)


def _describe(duel, kind, name, keys=None, version=None):
    resource = describe_configs.DescribeConfigsResource(kind, name, keys)
    request = describe_configs.Request([resource], duel.chance(0.8), duel.chance(0.2))
    return duel.ask(request, version).results[0].configs


def _changing(*resources, validate_only=False):
    """Each resource is (kind, name, [(key, operation, value)])."""
    wire = incremental_alter_configs
    asked = [
        wire.AlterConfigsResource(kind, name, [wire.AlterableConfig(*each) for each in changes])
        for kind, name, changes in resources
    ]
    return wire.Request(asked, validate_only)


def _replacing(*resources, validate_only=False):
    """As `_changing`, but the operations go unsent."""
    wire = alter_configs
    asked = [
        wire.AlterConfigsResource(kind, name, [wire.AlterableConfig(k, v) for k, _, v in changes])
        for kind, name, changes in resources
    ]
    return wire.Request(asked, validate_only)


def _random_changes(duel):
    changes = []
    for key in duel.some(_GOOD_VALUES, 3, least=0):
        value = duel.mostly(duel.pick(*_GOOD_VALUES[key]), None, "", "nonsense")
        operation = duel.mostly(duel.pick(_SET, _SET, _DELETE), _APPEND, _SUBTRACT)
        changes.append((duel.mostly(key, key, "no.such.key"), operation, value))
    return changes + changes[: duel.mostly(0, 0, 1)]


@story
def every_version(duel):
    name = topics.create(duel, configs={"cleanup.policy": "delete", "flush.ms": "5000"}).name
    for target in (name, duel.name("missing")):
        for version in describe_configs.Request.VERSIONS:
            _describe(duel, _TOPIC, target, version=version)
        for build, wire in ((_changing, incremental_alter_configs), (_replacing, alter_configs)):
            for version in wire.Request.VERSIONS:
                duel.ask(build((_TOPIC, target, [("retention.ms", _SET, f"9{version}")])), version)
                _describe(duel, _TOPIC, target)


@story
def values_of_every_topic_setting(duel):
    name = topics.create(duel).name
    for setting in _describe(duel, _TOPIC, name, version=4):
        values = (*_VALUES_BY_TYPE[setting.config_type], "", "nonsense", setting.value)
        asked = [topics.creatable(duel.name("dry"), configs={setting.name: v}) for v in values]
        # From v5 the reply shows how each value was read.
        duel.ask(create_topics.Request(asked, validate_only=True), duel.version(create_topics, 5))


@story
def lists(duel):
    name = topics.create(duel).name
    for change in (
        ("cleanup.policy", _APPEND, "compact"),
        ("retention.ms", _SET, "604800000"),
        ("cleanup.policy", _APPEND, "compact,delete"),
        ("cleanup.policy", _APPEND, "shred"),
        ("retention.ms", _APPEND, "1"),
        ("retention.ms", _SUBTRACT, "1"),
        ("cleanup.policy", _SUBTRACT, "delete"),
        ("cleanup.policy", _SUBTRACT, "absent"),
        ("cleanup.policy", _SUBTRACT, "compact"),
        ("cleanup.policy", _DELETE, None),
        ("cleanup.policy", 9, "compact"),
        ("leader.replication.throttled.replicas", _APPEND, "0:1"),
    ):
        duel.ask(_changing((_TOPIC, name, [change])))
        _describe(duel, _TOPIC, name, [change[0], "cleanup.policy", "no.such.key"])
    duel.ask(_replacing((_TOPIC, name, [("flush.ms", _SET, "9000")])))
    _describe(duel, _TOPIC, name)


@story
def resources(duel):
    name = topics.create(duel).name
    targets = [(_TOPIC, each) for each in (name, name, duel.name("missing"), "not legal", "")]
    targets += [(_BROKER, "2"), (_BROKER, "one"), (99, name)]
    change = [("retention.ms", _SET, "5")]
    mixtures = [duel.some(targets, 4, least=0) for _ in range(15)]
    for chosen in [[each] for each in targets] + [targets[:2], *mixtures]:
        keys = duel.pick(None, [], ["retention.ms"], ["flush.ms", "flush.ms", "no.such.key"])
        asked = [describe_configs.DescribeConfigsResource(*target, keys) for target in chosen]
        duel.ask(describe_configs.Request(asked))
        duel.ask(_changing(*((*target, change) for target in chosen), validate_only=True))
        distinct = dict.fromkeys(chosen)  # Kafka never answers an AlterConfigs with a repeat.
        duel.ask(_replacing(*((*target, change) for target in distinct), validate_only=True))


@story
def broker_settings(duel):
    # Kafka cleans at once when message.max.bytes is altered, and the records are old.
    topic = topics.create(duel, configs={"retention.ms": "-1"})
    keys = ["message.max.bytes", "log.cleanup.policy", "log.retention.ms"]

    def observe():
        _describe(duel, _BROKER, "1", _BROKER_KEYS)
        _describe(duel, _BROKER, "", keys)
        _describe(duel, _TOPIC, topic.name)
        duel.ask(create_topics.Request([topics.creatable(duel.name("dry"))], validate_only=True), 7)
        for key, size in ((None, 5), (b"key", 3000)):
            logs.write(duel, topic, Batch([Record(key, bytes(size))]))

    observe()
    try:
        for name, change in (
            ("", ("message.max.bytes", _SET, "2000")),
            ("1", ("message.max.bytes", _SET, "4000")),
            ("", ("log.retention.ms", _SET, "700000000")),
            ("1", ("log.cleanup.policy", _APPEND, "compact")),
            ("", ("message.max.bytes", _SET, "big")),
            ("1", ("message.max.bytes", _SET, "-5")),
            ("1", ("auto.create.topics.enable", _SET, "false")),
            ("1", ("min.insync.replicas", _SET, "2")),
            ("1", ("min.insync.replicas", _DELETE, None)),
            ("", ("min.insync.replicas", _DELETE, None)),
            ("", ("log.dirs", _SET, "elsewhere")),
            ("1", ("message.max.bytes", _DELETE, None)),
        ):
            duel.ask(_changing((_BROKER, name, [change])))
            observe()
    finally:
        undo = [(key, _DELETE, None) for key in keys]
        duel.ask(_changing((_BROKER, "", undo), (_BROKER, "1", undo)))
    observe()


@story
def thread_counts(duel):
    """One change may at most halve or double each."""
    per_listener = "listener.name.plaintext.num.network.threads"
    described = _describe(duel, _BROKER, "1", _THREAD_COUNTS)
    for name, now in [(per_listener, 3), *((each.name, int(each.value)) for each in described)]:
        for count in (0, now // 2 - 1, now // 2, now * 2, now * 2 + 1):
            change = (_BROKER, duel.pick("", "1"), [(name, _SET, str(count))])
            duel.ask(_changing(change, validate_only=True))
    for broker, operation, count in (
        ("", _SET, "20"),
        ("1", _SET, "41"),
        ("1", _SET, "40"),
        ("", _SET, "1"),  # The broker's own value hides it.
        ("1", _DELETE, None),
        ("", _DELETE, None),
        ("1", _DELETE, None),
        ("1", _SET, "20"),
        ("1", _DELETE, None),
    ):
        duel.ask(_changing((_BROKER, broker, [("background.threads", operation, count)])))


@story
def walk(duel):
    pair = [topics.create(duel), topics.create(duel)]
    for _ in range(30):
        chosen = duel.some(pair, 2)
        resources = [(_TOPIC, topic.name, _random_changes(duel)) for topic in chosen]
        build = duel.pick(_changing, _changing, _replacing)
        duel.ask(build(*resources, validate_only=duel.chance(0.4)))
        _describe(duel, _TOPIC, chosen[0].name, list(_GOOD_VALUES))
        record = Record(duel.pick(None, b"key"), bytes(duel.pick(5, 2000)))
        logs.write(duel, chosen[0], Batch([record]))
