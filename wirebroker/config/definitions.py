"""Config definitions: Kafka's, with a few defaults changed, and wirebroker's own."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Final, NamedTuple

from wirebroker.config import kafka_definitions
from wirebroker.config.kafka_definitions import Limits, Row


class ConfigResourceType(IntEnum):
    """The kinds of resource that have configs, by their wire values."""

    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


class ConfigDefinition(NamedTuple):
    name: str
    type: str  # As Kafka names it: BOOLEAN, INT, LIST and so on.
    default: str | None
    limits: Limits  # Empty, or the name of a check in values.py followed by its arguments.


OUR_SETTINGS: Final[tuple[Row, ...]] = (
    ("cluster.id", "STRING", None, ("one word",)),
    ("connection.authentication.timeout.ms", "INT", "10000", ("range", 1, None)),
    ("fetch.yield.to.queued.requests", "BOOLEAN", "true", ()),
    ("lenient.replication", "BOOLEAN", "false", ()),
    ("max.partitions", "INT", "100000", ("range", 1, None)),
    ("queued.max.response.bytes", "LONG", str(200 * 1024 * 1024), ("range", 1, None)),
    ("max.partitions.in.transactions", "INT", "1000000", ("range", 1, None)),
    ("max.transactional.ids", "INT", "100000", ("range", 1, None)),
    # Kafka's authorizer reads these itself.
    ("allow.everyone.if.no.acl.found", "BOOLEAN", "false", ()),
    ("super.users", "STRING", "", ()),
    # Kafka had these until 4.0.
    ("zookeeper.connect", "STRING", None, ()),
    ("zookeeper.connection.timeout.ms", "INT", None, ("range", 1, None)),
    ("zookeeper.session.timeout.ms", "INT", "18000", ("range", 1, None)),
)

_STRATEGIES: Final = tuple(
    f"io.confluent.kafka.serializers.subject.{each}"
    for each in ("TopicNameStrategy", "RecordNameStrategy", "TopicRecordNameStrategy")
)
# Confluent Platform's. Apache Kafka has none, so they are described only where they are set.
SCHEMA_VALIDATION: Final[tuple[Row, ...]] = (
    ("confluent.key.schema.validation", "BOOLEAN", "false", ()),
    ("confluent.key.subject.name.strategy", "STRING", _STRATEGIES[0], ("choice", *_STRATEGIES)),
    ("confluent.value.schema.validation", "BOOLEAN", "false", ()),
    ("confluent.value.subject.name.strategy", "STRING", _STRATEGIES[0], ("choice", *_STRATEGIES)),
)
TOPIC_INTERNAL: Final = (*kafka_definitions.TOPIC_INTERNAL, *(row[0] for row in SCHEMA_VALIDATION))

OUR_DEFAULTS: Final[Mapping[str, str]] = {
    "node.id": "1",
    "broker.id": "1",
    "listeners": "PLAINTEXT://localhost:9092",
    "log.dir": "./data",
    "queued.max.request.bytes": str(200 * 1024 * 1024),
    "log.cleaner.dedupe.buffer.size": str(8 * 1024 * 1024),
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.streams.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": "500",
    "group.consumer.min.heartbeat.interval.ms": "500",
    "group.share.heartbeat.interval.ms": "500",
    "group.share.min.heartbeat.interval.ms": "500",
    "group.streams.heartbeat.interval.ms": "500",
    "group.streams.min.heartbeat.interval.ms": "500",
}


def _by_name(rows: Iterable[Row]) -> dict[str, ConfigDefinition]:
    return {row[0]: ConfigDefinition._make(row) for row in rows}


def _with_our_defaults(definitions: dict[str, ConfigDefinition]) -> dict[str, ConfigDefinition]:
    ours = {name: definitions[name]._replace(default=text) for name, text in OUR_DEFAULTS.items()}
    return definitions | ours


BROKER: Final[Mapping[str, ConfigDefinition]] = _with_our_defaults(
    _by_name(kafka_definitions.BROKER + kafka_definitions.BROKER_QUOTAS + OUR_SETTINGS)
)
TOPIC: Final[Mapping[str, ConfigDefinition]] = _by_name(kafka_definitions.TOPIC + SCHEMA_VALIDATION)
GROUP: Final[Mapping[str, ConfigDefinition]] = _by_name(kafka_definitions.GROUP)
CLIENT_METRICS: Final[Mapping[str, ConfigDefinition]] = _by_name(kafka_definitions.CLIENT_METRICS)

DEFINITIONS: Final[Mapping[int, Mapping[str, ConfigDefinition]]] = {
    ConfigResourceType.TOPIC: TOPIC,
    ConfigResourceType.BROKER: BROKER,
    ConfigResourceType.CLIENT_METRICS: CLIENT_METRICS,
    ConfigResourceType.GROUP: GROUP,
}

# The broker settings that supply the default of a topic or group config, by precedence.
TOPIC_SYNONYMS: Final[Mapping[str, tuple[str, ...]]] = dict(kafka_definitions.TOPIC_SYNONYMS)
GROUP_SYNONYMS: Final[Mapping[str, tuple[str, ...]]] = dict(kafka_definitions.GROUP_SYNONYMS)

# The broker settings that can be dynamic configs. The rest are read-only.
DYNAMIC: Final = frozenset(
    kafka_definitions.DYNAMIC_CLUSTER_WIDE + kafka_definitions.DYNAMIC_PER_BROKER
)


def broker_synonyms(name: str) -> tuple[str, ...]:
    """The synonyms of a broker setting, highest precedence first."""
    for family in TOPIC_SYNONYMS.values():
        # The flush scheduler's interval is another setting's fallback, but not its synonym.
        if name in family and name != "log.flush.scheduler.interval.ms":
            return family
    base = base_name(name)
    return (name,) if base == name else (name, base)


def without_listener(name: str) -> str:
    """`listener.name.internal.max.connections` is `max.connections`, for one listener."""
    if not name.startswith("listener.name."):
        return name
    return name.removeprefix("listener.name.").partition(".")[2] or name


def base_name(name: str) -> str:
    """The name without any listener or SASL mechanism prefix."""
    base = without_listener(name)
    after_mechanism = base.partition(".")[2]
    per_mechanism = after_mechanism.startswith(("sasl.", "connections.max.reauth.ms"))
    return after_mechanism if base != name and per_mechanism else base


def suggestion(name: str, known: Iterable[str]) -> str:
    """A "Did you mean" sentence for an unknown name, or an empty string if nothing is close."""
    meant = closest_name(name, known)
    return f" Did you mean {meant}?" if meant else ""


def closest_name(name: str, known: Iterable[str]) -> str | None:
    import difflib

    longest_worth_comparing = 100
    if len(name) > longest_worth_comparing:
        return None
    return next(iter(difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)), None)
