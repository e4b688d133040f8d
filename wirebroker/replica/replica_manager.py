"""The partitions that this broker holds, kept in step with the metadata image."""

import errno
from collections.abc import Iterator, Sequence
from functools import partial

from wirebroker.config.settings import Settings
from wirebroker.config.views import TopicSettings
from wirebroker.host.bugs import contained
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
        around: PartitionContext,
        settings: Settings,
        directories: Sequence[LogDirectory],
        leftovers: LogLoader,
    ) -> None:
        self.directories = directories
        self.deleted = Signal()  # Some partition's directory is waiting to be removed.
        self._around = around
        self._node_id = around.node_id
        self._settings = settings
        self._inherited = settings.for_topic({})
        self._leftovers = leftovers
        self._replicas: dict[tuple[str, int], Partition] = {}
        self._by_id = {directory.id: directory for directory in directories}
        for directory in directories:
            directory.failed.connect(partial(self._close_all_in, directory))

    def __iter__(self) -> Iterator[Partition]:
        return iter(list(self._replicas.values()))

    def get(self, topic: str, partition: int) -> Partition | None:
        return self._replicas.get((topic, partition))

    def has_partition_of(self, log: Log) -> bool:
        """In whichever directory. False once its topic has been deleted."""
        replica = self._replicas.get(log.partition)
        return replica is not None and replica.log.topic_id == log.topic_id

    def leader(self, topic: str, partition: int, epoch: int = NO_LEADER_EPOCH) -> Partition:
        """Ask again after any await: the partition may have moved, or been made anew."""
        replica = self._replicas.get((topic, partition)) or self.held(topic, partition)
        replica.check_leader(epoch)
        return replica

    def held(self, topic: str, partition: int) -> Partition:
        """As leader or as follower, in a directory that works."""
        replica = self._replicas.get((topic, partition))
        if replica and not replica.log.is_closed:
            return replica
        name = TopicPartition(topic, partition)
        state = self._around.image.partition(topic, partition)
        if self._node_id not in state.replicas:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{name} is not held here.")
        directory = self._by_id.get(state.directory_of(self._node_id))
        if directory is None or directory.failure:
            message = f"The log directory that holds {name} is offline."
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)
        return self._replicas[name]

    def follow(self, image: MetadataImage) -> None:
        before, self._around.image = self._around.image, image
        inherited, self._inherited = self._inherited, self._settings.for_topic({})
        changed = image.topics_changed_since(before)
        for name in changed if inherited is self._inherited else {**before.topics, **image.topics}:
            with contained("upkeep", f"topic {name}"):  # The other topics must still follow.
                self._follow_topic(before.topics.get(name), image.topics.get(name))
        if before.nodes and image.nodes != before.nodes:  # That bears on who a leader waits for.
            for replica in self:
                if replica.leadership and replica.leadership.followers:
                    replica.update(replica.state, replica.log.settings)

    def _follow_topic(self, earlier: TopicImage | None, topic: TopicImage | None) -> None:
        image = self._around.image
        if earlier and earlier.id not in image.topic_names:
            for state in earlier.partitions:
                self._drop(state)
        if topic:
            settings = self._settings.for_topic(image.overrides(TOPIC_RESOURCE, topic.name))
            for state in topic.partitions:
                if self._node_id in state.replicas:
                    self._update(topic, state, settings)
                else:
                    self._drop(state)

    def _update(self, topic: TopicImage, state: PartitionState, settings: TopicSettings) -> None:
        partition = TopicPartition(topic.name, state.partition)
        directory = self._by_id.get(state.directory_of(self._node_id))
        replica = self._replicas.get(partition)
        is_working = directory is not None and directory.failure is None
        if replica and (replica.log.directory is directory or not is_working):
            if state is not replica.state or settings is not replica.log.settings:
                earlier = replica.state
                replica.update(state, settings)
                if state.leader_epoch != earlier.leader_epoch:
                    self._around.note_role(replica)
        elif directory and is_working:
            self._open(Log(directory, partition, topic.id, settings), state, replica)

    def _open(self, log: Log, state: PartitionState, old: Partition | None) -> None:
        has_moved = False
        try:
            if has_moved := log.directory.adopt(log.partition, log.topic_id):
                self._leftovers.expect(log)
        except OSError as error:
            log.directory.fail(error)
        high_watermark = self._leftovers.restore(log, self._around.image)
        # A log that was never written moves without files. Otherwise, with none, it was taken from
        # this broker and given back between two of its images, and starts afresh.
        if old and old.log.segments and not has_moved:
            old = None
        if old:
            _carry_over(old.log, log)
        if log.directory.failure is None:
            leadership = old.leadership if old else None
            self._drop(state)
            high_watermark = old.high_watermark if old else high_watermark
            self._take_up(log, state, high_watermark, leadership)

    def _take_up(
        self, log: Log, state: PartitionState, high_watermark: int, leadership: LeaderState | None
    ) -> Partition:
        replica = Partition(self._around, log, state, high_watermark, leadership)
        self._replicas[log.partition] = replica
        self._around.note_role(replica)
        return replica

    def begin_anew(self, replica: Partition, offset: int) -> Partition:
        """For a follower: an empty log that starts at `offset` takes the place of its log."""
        old, now_ms = replica.log, self._around.clock.wall_ms()
        directory = old.directory
        self._drop(replica.state)
        log = Log(directory, old.partition, old.topic_id, old.settings)
        try:
            directory.check_online()
            log.begin_at(offset, now_ms)
        except (OSError, ApiError) as error:
            directory.doom(old.partition)
            log = Log(directory, old.partition, old.topic_id, old.settings)
            refusal = directory.refusal(error) if isinstance(error, OSError) else error
            log.is_closed = directory.failure is not None
            self._take_up(log, replica.state, 0, None)
            raise refusal from None
        return self._take_up(log, replica.state, offset, None)

    def _close_all_in(self, directory: LogDirectory) -> None:
        for replica in self:
            if replica.log.directory is directory:
                replica.close()

    def _drop(self, state: PartitionState) -> None:
        if replica := self._replicas.pop((state.topic, state.partition), None):
            replica.retire()
            replica.log.directory.doom(replica.log.partition)
            replica.log.directory.names.release(replica.log.partition)
            self.deleted.fire()


def _carry_over(old: Log, new: Log) -> None:
    """The end of a move. The old files stay for as long as the new ones are in doubt."""
    if new.end_offset != old.end_offset:
        cause = f"{new.path} ends at offset {new.end_offset}, not {old.end_offset}"
        new.directory.fail(OSError(errno.EIO, cause))
    else:
        new.producers = old.producers  # The same, but for the guards of writes under way.
        new.purge_count = old.purge_count
        new.advance_start(old.start_offset)
