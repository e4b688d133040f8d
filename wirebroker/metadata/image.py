"""The metadata image: an immutable snapshot of the cluster, and the records that change it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from wirebroker.config.broker_values import BrokerOverrides
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.views import Endpoint, TopicSettings
from wirebroker.metadata.persistent_map import updated
from wirebroker.protocol.errors import ApiError, ErrorCode

NO_LEADER = -1
TOPIC_RESOURCE = 2  # Kafka's config resource type for topics.
ALL_BROKERS = ""  # The broker resource name that holds the cluster-wide defaults.


class ClusterIdentity(NamedTuple):
    cluster_id: str


class BrokerRegistration(NamedTuple):
    """A registered broker."""

    id: int
    epoch: int
    endpoints: tuple[Endpoint, ...]
    rack: str | None
    directories: tuple[str, ...]  # The ids of its online log directories.
    cordoned: tuple[str, ...] = ()  # The directories that accept no new replicas.
    has_failed_directory: bool = False  # If False, an unlisted directory is gone for good.
    is_stopping: bool = False  # It has requested a controlled shutdown.
    is_fenced: bool = False  # A broker is fenced when its session ends.

    @property
    def is_active(self) -> bool:
        return not (self.is_fenced or self.is_stopping)

    @property
    def uncordoned_directories(self) -> list[str]:
        return [directory for directory in self.directories if directory not in self.cordoned]

    def endpoint(self, listener: str) -> Endpoint | None:
        return next((each for each in self.endpoints if each.listener == listener), None)


class BrokerUnregistered(NamedTuple):
    """Removes a broker. Partitions may still list it as a replica, but never in the ISR."""

    id: int


class BrokerAddress(NamedTuple):
    node_id: int
    host: str
    port: int
    rack: str | None


class PartitionState(NamedTuple):
    """A partition's replicas, leader and ISR (Kafka's PartitionRegistration)."""

    topic: str
    partition: int
    replicas: tuple[int, ...]
    directories: tuple[str, ...]  # The id of each replica's log directory.
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int = 0
    partition_epoch: int = 0
    # Eligible leader replicas (KIP-966): outside the ISR, but they have every committed record.
    elr: tuple[int, ...] = ()
    last_known_elr: tuple[int, ...] = ()  # Were eligible until an unclean shutdown.
    # During a reassignment, `replicas` lists the target replicas, then the ones being removed.
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()

    @property
    def is_reassigning(self) -> bool:
        return bool(self.adding or self.removing)

    def directory_of(self, node_id: int) -> str:
        return self.directories[self.replicas.index(node_id)]

    def with_directory(self, node_id: int, directory: str) -> "PartitionState":
        pairs = zip(self.replicas, self.directories, strict=True)
        return self._replace(directories=tuple(directory if n == node_id else d for n, d in pairs))

    def min_isr(self, settings: TopicSettings) -> int:
        return min(settings.min_insync_replicas, len(self.replicas))


class TopicAdded(NamedTuple):
    name: str
    id: bytes


class TopicRemoved(NamedTuple):
    """Removes a topic, with its partitions and configs."""

    name: str


class DynamicConfig(NamedTuple):
    """The complete set of dynamic configs of one topic, broker or group."""

    resource_type: int
    resource_name: str
    values: Mapping[str, str]


class ProducerIdsAllocated(NamedTuple):
    next_id: int


class DeletedTopics(NamedTuple):
    """The ids of recently deleted topics, so that a broker that was down can delete their logs."""

    topic_ids: tuple[str, ...]


class Table(StrEnum):
    ACLS = "acls"
    CREDENTIALS = "credentials"
    QUOTAS = "quotas"
    TOKENS = "tokens"


Rows = Mapping[str, Mapping[str, Any]]
_NO_ROWS: Rows = {}


class Row(NamedTuple):
    """One row of a `Table`. That table's module defines the fields."""

    table: str
    key: str
    fields: Mapping[str, Any] | None  # None removes the row.

    @property
    def storage_key(self) -> str:
        """A name that is valid in every store, whatever characters the key has."""
        from hashlib import sha256

        return f"{self.table}-{sha256(self.key.encode(errors='surrogatepass')).hexdigest()}"


MetadataRecord = (
    ClusterIdentity
    | BrokerRegistration
    | BrokerUnregistered
    | TopicAdded
    | TopicRemoved
    | PartitionState
    | DynamicConfig
    | ProducerIdsAllocated
    | DeletedTopics
    | Row
)


Assignment = tuple[tuple[int, ...], tuple[str, ...]]


class TopicImage(NamedTuple):
    name: str
    id: bytes
    partitions: tuple[PartitionState, ...]


class MetadataImage:
    """Immutable, so it can be held across an await and compared by identity."""

    def __init__(self) -> None:
        self.version = 0
        self.cluster_id = ""
        self.next_producer_id = 0
        self.deleted_topics = DeletedTopics(())
        self.nodes: Mapping[int, BrokerRegistration] = {}
        self.topics: Mapping[str, TopicImage] = {}
        self.topic_names: Mapping[bytes, str] = {}
        self.partition_count = 0
        # How many partitions have each combination of replicas and log directories.
        self.assignment_counts: Mapping[Assignment, int] = {}
        self.names_by_collision_key: Mapping[str, str] = {}  # Topic names, by `collision_key`.
        self._under_replicated: Mapping[str, TopicImage] = {}  # Topics with such a partition.
        # The version that this image was built from, and what has changed since.
        self._base_version = 0
        self._changed_topics: Collection[str] = ()
        self._changed_rows: Mapping[str, Collection[str]] = {}  # The keys, by table.
        self._overrides: Mapping[tuple[int, str], Mapping[str, str]] = {}
        self._tables: Mapping[str, Rows] = {}

    def topic(self, name: str) -> TopicImage:
        topic = self.topics.get(name)
        if topic is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name!r}.")
        return topic

    def topic_name(self, topic_id: bytes) -> str:
        name = self.topic_names.get(topic_id)
        if name is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID, "No topic has that id.")
        return name

    def partition(self, topic: str, partition: int) -> PartitionState:
        partitions = self.topic(topic).partitions
        if not 0 <= partition < len(partitions):
            raise ApiError(
                ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
                f"Topic {topic!r} has no partition {partition}; it has {len(partitions)}.",
            )
        return partitions[partition]

    def has_partition(self, topic: str, partition: int) -> bool:
        return topic in self.topics and 0 <= partition < len(self.topics[topic].partitions)

    def overrides(self, resource_type: int, name: str) -> Mapping[str, str]:
        return self._overrides.get((resource_type, name), {})

    def rows(self, table: Table) -> Rows:
        """The table's rows. Successive images return the same object until a row changes."""
        return self._tables.get(table, _NO_ROWS)

    def broker_overrides(self, node_id: int) -> BrokerOverrides:
        own = self.overrides(ConfigResourceType.BROKER, str(node_id))
        return BrokerOverrides(
            own, cluster_wide=self.overrides(ConfigResourceType.BROKER, ALL_BROKERS)
        )

    def names_with_overrides(self, resource_type: int) -> list[str]:
        return [name for kind, name in self._overrides if kind == resource_type]

    def addresses(self, listener: str) -> list[BrokerAddress]:
        """The addresses of the unfenced brokers on that listener."""
        return [
            BrokerAddress(node.id, endpoint.host, endpoint.port, node.rack)
            for node in self.nodes.values()
            if not node.is_fenced and (endpoint := node.endpoint(listener))
        ]

    def offline_replicas(self, state: PartitionState) -> list[int]:
        return [node_id for node_id in state.replicas if not self.is_online(state, node_id)]

    def is_online(self, state: PartitionState, node_id: int) -> bool:
        node = self.nodes.get(node_id)
        return bool(node and not node.is_fenced and state.directory_of(node_id) in node.directories)

    def is_active(self, state: PartitionState, node_id: int) -> bool:
        """Whether that replica may become the leader or join the ISR."""
        return self.is_online(state, node_id) and not self.nodes[node_id].is_stopping

    def is_directory_lost(self, state: PartitionState, node_id: int) -> bool:
        """Whether the broker is live, has no failed directory, and lacks the replica's one."""
        node = self.nodes.get(node_id)
        if node is None or node.is_fenced or node.has_failed_directory:
            return False
        return state.directory_of(node_id) not in node.directories

    def partitions(self) -> Iterator[PartitionState]:
        for topic in self.topics.values():
            yield from topic.partitions

    def under_replicated_partitions(self) -> Iterator[PartitionState]:
        for topic in self._under_replicated.values():
            yield from filter(_is_under_replicated, topic.partitions)

    def configured_resources(self) -> Collection[tuple[int, str]]:
        """The type and name of each resource that has overrides."""
        return self._overrides.keys()

    def snapshot(self) -> Iterator[MetadataRecord]:
        """The records that rebuild this image from an empty one."""
        yield ClusterIdentity(self.cluster_id)
        yield ProducerIdsAllocated(self.next_producer_id)
        yield self.deleted_topics
        yield from self.nodes.values()
        for topic in self.topics.values():
            yield TopicAdded(topic.name, topic.id)
            yield from topic.partitions
        for (resource_type, name), values in self._overrides.items():
            yield DynamicConfig(resource_type, name, values)
        for table, rows in self._tables.items():
            yield from (Row(table, key, fields) for key, fields in rows.items())

    def topics_changed_since(self, earlier: "MetadataImage") -> Collection[str]:
        """At least every topic that was added, removed, or changed in partitions or configs."""
        if earlier.version == self._base_version:
            return self._changed_topics
        return {**earlier.topics, **self.topics}

    def rows_changed_since(self, earlier: "MetadataImage", table: Table) -> Collection[str]:
        """At least the key of every row of the table that was added, removed or changed."""
        if earlier.version == self._base_version:
            return self._changed_rows.get(table, ())
        if earlier.rows(table) is self.rows(table):
            return ()
        return {**earlier.rows(table), **self.rows(table)}

    def apply(self, changes: Iterable[MetadataRecord], version: int) -> "MetadataImage":
        """Build the next image. An unchanged topic is the same object in both."""
        image = MetadataImage()
        image.version = version
        image.cluster_id, image.next_producer_id = self.cluster_id, self.next_producer_id
        image.deleted_topics = self.deleted_topics
        image.nodes = nodes = dict(self.nodes)
        # What changes in each table. None removes an entry.
        topics: dict[str, TopicImage | None] = {}
        names: dict[bytes, str | None] = {}
        by_collision_key: dict[str, str | None] = {}
        overrides: dict[tuple[int, str], Mapping[str, str] | None] = {}
        partitions: dict[str, dict[int, PartitionState]] = {}
        tables: dict[str, dict[str, Mapping[str, Any] | None]] = {}
        changed: dict[str, None] = {}

        def latest(name: str) -> TopicImage:
            if (topic := topics[name] if name in topics else self.topics[name]) is None:
                raise KeyError(name)
            return topic

        for change in changes:
            if changed_name := _topic_of(change):
                changed[changed_name] = None
            match change:
                case PartitionState(topic=name):
                    if name not in partitions:
                        partitions[name] = dict(enumerate(latest(name).partitions))
                    partitions[name][change.partition] = change
                case TopicAdded(name, topic_id):
                    topics[name], names[topic_id] = TopicImage(name, topic_id, ()), name
                    by_collision_key[collision_key(name)] = name
                case TopicRemoved(name):
                    names[latest(name).id] = None
                    topics[name] = by_collision_key[collision_key(name)] = None
                    overrides[TOPIC_RESOURCE, name] = None
                    partitions.pop(name, None)
                case DynamicConfig(resource_type, name, values):
                    overrides[resource_type, name] = values or None
                case BrokerRegistration():
                    nodes[change.id] = change
                case BrokerUnregistered(node_id):
                    nodes.pop(node_id, None)
                case ClusterIdentity(cluster_id):
                    image.cluster_id = cluster_id
                case ProducerIdsAllocated(next_id):
                    image.next_producer_id = next_id
                case DeletedTopics():
                    image.deleted_topics = change
                case Row(table, key, fields):
                    tables.setdefault(table, {})[key] = fields
        for name, states in partitions.items():
            in_order = tuple(states[index] for index in range(len(states)))
            topics[name] = latest(name)._replace(partitions=in_order)
        image.topics = updated(self.topics, topics)
        image.topic_names = updated(self.topic_names, names)
        image.names_by_collision_key = updated(self.names_by_collision_key, by_collision_key)
        image._under_replicated = updated(
            self._under_replicated,
            {
                name: topic if topic and any(map(_is_under_replicated, topic.partitions)) else None
                for name, topic in topics.items()
            },
        )
        image._overrides = updated(self._overrides, overrides)
        image._tables = dict(self._tables) | {
            table: updated(self._tables.get(table, _NO_ROWS), rows)
            for table, rows in tables.items()
        }
        image._base_version, image._changed_topics = self.version, changed
        image._changed_rows = tables
        counts = Counter(self.assignment_counts)
        counts.update(image._assignments_of(changed))
        counts.subtract(Counter(self._assignments_of(changed)))
        image.assignment_counts, image.partition_count = +counts, counts.total()
        return image

    def _assignments_of(self, names: Iterable[str]) -> list[Assignment]:
        topics = (self.topics[name] for name in names if name in self.topics)
        return [(each.replicas, each.directories) for topic in topics for each in topic.partitions]


def collision_key(name: str) -> str:
    """Kafka's metrics cannot tell '.' from '_', so topic names must differ in more than those."""
    return name.replace(".", "_")


def _is_under_replicated(state: PartitionState) -> bool:
    return len(state.isr) < len(state.replicas)


def _topic_of(change: MetadataRecord) -> str | None:
    match change:
        case PartitionState(topic=name) | TopicAdded(name) | TopicRemoved(name):
            return name
        case DynamicConfig(resource_type, name) if resource_type == TOPIC_RESOURCE:
            return name
    return None
