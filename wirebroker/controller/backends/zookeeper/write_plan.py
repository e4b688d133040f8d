"""Turns a commit into ZooKeeper writes, ordered so that any prefix leaves a consistent tree.

New partitions are written before the topic's znode lists them. A deleted topic's znode is first set
to list no partitions, and only then is its subtree deleted.
"""

from collections.abc import Iterator, Sequence, Set

from wirebroker.controller.backends.zookeeper import znodes
from wirebroker.controller.backends.zookeeper.connection import Op, OpType
from wirebroker.metadata.image import (
    TOPIC_RESOURCE,
    BrokerRegistration,
    BrokerUnregistered,
    ClusterIdentity,
    DeletedTopics,
    DynamicConfig,
    MetadataImage,
    MetadataRecord,
    PartitionState,
    ProducerIdsAllocated,
    Row,
    TopicAdded,
    TopicImage,
    TopicRemoved,
)
from wirebroker.protocol.errors import ApiError, ErrorCode

# ZooKeeper drops a connection that sends more than jute.maxbuffer: 1 MiB minus one byte.
MAX_WRITE_BYTES = 1_000_000
_MULTI_BYTES = 500_000
_FRAMING_BYTES = 64  # An operation's header, lengths and ACL.


class WritePlan:
    def __init__(self, before: MetadataImage, paths: Set[str], controller_epoch: int) -> None:
        """`paths` are the existing znodes, outside the topics' subtrees."""
        self.operations: list[Op] = []
        self.paths = set(paths)
        self._before = before
        self._controller_epoch = controller_epoch
        # Each topic's id and partition count, as of the operations planned so far.
        self._written: dict[str, tuple[bytes, int]] = {}
        self._subtree_deletions: dict[str, list[str]] = {}

    def add(self, after: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        last_to_assign = {
            change.topic: position
            for position, change in enumerate(changes)
            if isinstance(change, PartitionState) and self._alters_assignment(after, change)
        }
        due = {position: name for name, position in last_to_assign.items() if name in after.topics}
        for position, change in enumerate(changes):
            self._add(change)
            if position in due:
                self.operations.append(set_topic_znode(after.topics[due[position]]))

    @property
    def cleanup(self) -> list[Op]:
        """Deletes the znodes of deleted topics. If this fails, the next load removes the rest."""
        return [Op(OpType.DELETE, p) for paths in self._subtree_deletions.values() for p in paths]

    def _alters_assignment(self, after: MetadataImage, state: PartitionState) -> bool:
        old, new = self._before.topics.get(state.topic), after.topics.get(state.topic)
        if not (old and new and old.id == new.id and state.partition < len(old.partitions)):
            return True
        was = old.partitions[state.partition]
        return _assignment(was) != _assignment(state)

    def _add(self, change: MetadataRecord) -> None:
        match change:
            case PartitionState():
                self._add_state(change)
            case TopicAdded(name, topic_id):
                self._delete(self._subtree_deletions.pop(name, []))
                self._written[name] = topic_id, 0
                self._create(
                    znodes.topic_path(name), znodes.encode_topic(TopicImage(name, topic_id, ()))
                )
                self._create(znodes.partitions_path(name))
            case TopicRemoved(name):
                self._remove_topic(name)
            case DynamicConfig(kind, name, values) if values or kind == TOPIC_RESOURCE:
                self._put(znodes.config_path(kind, name), znodes.encode_config(values))
            case DynamicConfig(kind, name):
                self._delete(self._untrack(znodes.config_path(kind, name)))
            case BrokerRegistration():
                self._put(f"{znodes.REGISTRATIONS}/{change.id}", znodes.encode_change(change))
            case BrokerUnregistered(node_id):
                self._delete(self._untrack(f"{znodes.REGISTRATIONS}/{node_id}"))
            case Row(fields=None):
                self._delete(self._untrack(f"{znodes.ROWS}/{change.storage_key}"))
            case Row():
                self._put(f"{znodes.ROWS}/{change.storage_key}", znodes.encode_change(change))
            case DeletedTopics():
                self._put(znodes.DELETED_TOPICS, znodes.encode_change(change))
            case ClusterIdentity(cluster_id):
                self._put(znodes.CLUSTER_ID, znodes.encode_cluster_id(cluster_id))
            case ProducerIdsAllocated(next_id):
                block = range(self._before.next_producer_id, next_id)
                self._put(znodes.PRODUCER_IDS, znodes.encode_producer_ids(block))

    def _add_state(self, state: PartitionState) -> None:
        path = znodes.state_path(state.topic, state.partition)
        data = znodes.encode_state(state, self._controller_epoch)
        topic_id, count = self._as_written(state.topic)
        if state.partition < count:
            self.operations.append(Op(OpType.SET, path, data))
        else:
            self._create(znodes.partition_path(state.topic, state.partition))
            self._create(path, data)
            self._written[state.topic] = topic_id, state.partition + 1

    def _remove_topic(self, name: str) -> None:
        topic_id, count = self._as_written(name)
        self.operations.append(set_topic_znode(TopicImage(name, topic_id, ())))
        paths = self._untrack(znodes.config_path(TOPIC_RESOURCE, name))
        for index in range(count):
            paths += [znodes.state_path(name, index), znodes.partition_path(name, index)]
        self._subtree_deletions[name] = [
            *paths,
            znodes.partitions_path(name),
            znodes.topic_path(name),
        ]

    def _as_written(self, name: str) -> tuple[bytes, int]:
        if name in self._written:
            return self._written[name]
        topic = self._before.topics[name]
        return topic.id, len(topic.partitions)

    def _put(self, path: str, data: bytes) -> None:
        op_type = OpType.SET if path in self.paths else OpType.CREATE
        self.operations.append(Op(op_type, path, data))
        self.paths.add(path)

    def _create(self, path: str, data: bytes = b"") -> None:
        self.operations.append(Op(OpType.CREATE, path, data))

    def _delete(self, paths: Sequence[str]) -> None:
        self.operations += [Op(OpType.DELETE, path) for path in paths]

    def _untrack(self, path: str) -> list[str]:
        """Stop tracking the path. Returns it in a list if the znode exists."""
        found = [path] if path in self.paths else []
        self.paths.discard(path)
        return found


def _assignment(state: PartitionState) -> tuple[tuple[int, ...], ...]:
    return state.replicas, state.adding, state.removing


def set_topic_znode(topic: TopicImage) -> Op:
    return Op(OpType.SET, znodes.topic_path(topic.name), znodes.encode_topic(topic))


def size_of(operation: Op, chroot: str) -> int:
    return len((chroot + operation.path).encode()) + len(operation.data) + _FRAMING_BYTES


def check_sizes(operations: Sequence[Op], chroot: str) -> None:
    for operation in operations:
        if (size := size_of(operation, chroot)) > MAX_WRITE_BYTES:
            raise ApiError(
                ErrorCode.POLICY_VIOLATION,
                f"{operation.path[:300]} would take {size} bytes in ZooKeeper, "
                f"where a node holds at most {MAX_WRITE_BYTES}.",
            )


def split_into_multis(operations: Sequence[Op], chroot: str) -> Iterator[list[Op]]:
    """Split the operations by size. Always yields at least one multi, which may be empty."""
    multi: list[Op] = []
    total = 0
    for operation in operations:
        size = size_of(operation, chroot)
        if multi and total + size > _MULTI_BYTES:
            yield multi
            multi, total = [], 0
        multi.append(operation)
        total += size
    yield multi
