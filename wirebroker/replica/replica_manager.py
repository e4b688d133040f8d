"""The replica manager: the partitions hosted on this broker, updated from the metadata image."""

import errno
from collections.abc import Iterator, Sequence
from functools import partial

from wirebroker.config.settings import Settings
from wirebroker.config.views import TopicSettings
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.signal import Signal
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.metadata.image import TOPIC_RESOURCE, MetadataImage, PartitionState, TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_LEADER_EPOCH
from wirebroker.replica.leader_state import LeaderState
from wirebroker.replica.log_loader import LogLoader
from wirebroker.replica.partition import Partition, PartitionContext


class ReplicaManager:
    def __init__(
        self,
        context: PartitionContext,
        settings: Settings,
        directories: Sequence[LogDirectory],
        loader: LogLoader,
    ) -> None:
        self.directories = directories
        self.deleted = Signal()  # Fires when a partition directory is marked for deletion.
        self._context = context
        self._node_id = context.node_id
        self._settings = settings
        self._topic_defaults = settings.for_topic({})
        self._loader = loader
        self._replicas: dict[tuple[str, int], Partition] = {}
        self._directories_by_id = {directory.id: directory for directory in directories}
        for directory in directories:
            directory.failed.connect(partial(self._close_all_in, directory))

    def __iter__(self) -> Iterator[Partition]:
        return iter(list(self._replicas.values()))

    def compacted(self) -> list[Partition]:
        return list(self._context.compacted)

    def get(self, topic: str, partition: int) -> Partition | None:
        return self._replicas.get((topic, partition))

    def has_partition_of(self, log: Log) -> bool:
        """Whether the log's partition is hosted here, in any directory, with the same topic id."""
        replica = self._replicas.get(log.partition)
        return replica is not None and replica.log.topic_id == log.topic_id

    def leader(self, topic: str, partition: int, epoch: int = NO_LEADER_EPOCH) -> Partition:
        """Return the leader replica. Call again after any await: it may be moved or recreated."""
        replica = self._replicas.get((topic, partition)) or self.local_partition(topic, partition)
        replica.check_leader(epoch)
        return replica

    def local_partition(self, topic: str, partition: int) -> Partition:
        """Return the local replica, leader or follower. Raises if it is absent or offline."""
        replica = self._replicas.get((topic, partition))
        if replica and not replica.log.is_closed:
            return replica
        name = TopicPartition(topic, partition)
        state = self._context.image.partition(topic, partition)
        if self._node_id not in state.replicas:
            raise ApiError(
                ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker has no replica of {name}."
            )
        directory = self._directories_by_id.get(state.directory_of(self._node_id))
        if directory is None or directory.failure:
            message = f"The log directory that holds {name} is offline."
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)
        return self._replicas[name]

    def on_metadata_update(self, image: MetadataImage) -> None:
        """Apply a metadata image: create, update and remove local replicas."""
        previous_image, self._context.image = self._context.image, image
        defaults, self._topic_defaults = self._topic_defaults, self._settings.for_topic({})
        changed = image.topics_changed_since(previous_image)
        for name in (
            changed
            if defaults is self._topic_defaults
            else {**previous_image.topics, **image.topics}
        ):
            # Other topics must still be updated.
            with isolate_errors("metadata update", f"topic {name}"):
                self._apply_topic(previous_image.topics.get(name), image.topics.get(name))
        # Broker changes affect ISR eligibility.
        if previous_image.nodes and image.nodes != previous_image.nodes:
            for replica in self:
                if replica.leader_state and replica.leader_state.followers:
                    replica.update(replica.state, replica.log.settings)

    def _apply_topic(self, previous: TopicImage | None, topic: TopicImage | None) -> None:
        image = self._context.image
        if previous and previous.id not in image.topic_names:
            for state in previous.partitions:
                self._remove_partition(state)
        if topic:
            settings = self._settings.for_topic(image.overrides(TOPIC_RESOURCE, topic.name))
            for state in topic.partitions:
                if self._node_id in state.replicas:
                    self._update(topic, state, settings)
                else:
                    self._remove_partition(state)

    def _update(self, topic: TopicImage, state: PartitionState, settings: TopicSettings) -> None:
        partition = TopicPartition(topic.name, state.partition)
        directory = self._directories_by_id.get(state.directory_of(self._node_id))
        replica = self._replicas.get(partition)
        is_online = directory is not None and directory.failure is None
        if replica and (replica.log.directory is directory or not is_online):
            known = replica.log.settings  # An update wakes each fetch session that has the replica.
            if state is not replica.state or (
                settings is not known and vars(settings) != vars(known)
            ):
                previous = replica.state
                replica.update(state, settings)
                if state.leader_epoch != previous.leader_epoch:
                    self._context.on_role_change(replica)
        elif directory and is_online:
            self._open(Log(directory, partition, topic.id, settings), state, replica)

    def _open(self, log: Log, state: PartitionState, old: Partition | None) -> None:
        has_moved = False
        try:
            if has_moved := log.directory.promote_future_log(log.partition, log.topic_id):
                self._loader.add_moved_log(log)
        except OSError as error:
            log.directory.fail(error)
        high_watermark = self._loader.load(log, self._context.image)
        # An empty log moves without files. If a non-empty one has no future log, the replica was
        # reassigned away and back between two images, and starts empty.
        if old and old.log.segments and not has_moved:
            old = None
        if old:
            _transfer_state(old.log, log)
        if log.directory.failure is None:
            leader_state = old.leader_state if old else None
            self._remove_partition(state)
            high_watermark = old.high_watermark if old else high_watermark
            self._add_partition(log, state, high_watermark, leader_state)

    def _add_partition(
        self, log: Log, state: PartitionState, high_watermark: int, leader_state: LeaderState | None
    ) -> Partition:
        replica = Partition(self._context, log, state, high_watermark, leader_state)
        self._replicas[log.partition] = replica
        self._context.on_role_change(replica)
        return replica

    def truncate_fully_and_start_at(self, replica: Partition, offset: int) -> Partition:
        """Replace a follower's log with an empty one that starts at `offset`."""
        old, now_ms = replica.log, self._context.clock.wall_ms()
        directory = old.directory
        self._remove_partition(replica.state)
        log = Log(directory, old.partition, old.topic_id, old.settings)
        try:
            directory.check_online()
            log.start_at(offset, now_ms)
        except (OSError, ApiError) as error:
            directory.delete_partition(old.partition)
            log = Log(directory, old.partition, old.topic_id, old.settings)
            api_error = directory.storage_error(error) if isinstance(error, OSError) else error
            log.is_closed = directory.failure is not None
            self._add_partition(log, replica.state, 0, None)
            raise api_error from None
        return self._add_partition(log, replica.state, offset, None)

    def _close_all_in(self, directory: LogDirectory) -> None:
        for replica in self:
            if replica.log.directory is directory:
                replica.close()

    def _remove_partition(self, state: PartitionState) -> None:
        if replica := self._replicas.pop((state.topic, state.partition), None):
            replica.stop()
            replica.log.directory.delete_partition(replica.log.partition)
            replica.log.directory.names.release(replica.log.partition)
            self.deleted.fire()


def _transfer_state(old: Log, new: Log) -> None:
    """Finish a move between log directories. The old files stay if the new log is incomplete."""
    if new.end_offset != old.end_offset:
        cause = f"{new.path} ends at offset {new.end_offset}, not {old.end_offset}"
        new.directory.fail(OSError(errno.EIO, cause))
    else:
        new.producers = old.producers  # Same state, plus the guards of in-flight writes.
        new.purge_count = old.purge_count
        new.advance_start_offset(old.start_offset)
