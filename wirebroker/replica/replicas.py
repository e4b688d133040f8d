"""The partitions that this broker holds, kept in step with the metadata image."""

import errno
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from wirebroker.cluster.image import TOPIC_RESOURCE, Image, PartitionState, Topic
from wirebroker.config.settings import Settings
from wirebroker.config.views import TopicSettings
from wirebroker.host.signal import Signal
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_LEADER_EPOCH
from wirebroker.replica.leftovers import Leftovers
from wirebroker.replica.replica import Replica


class Replicas:
    def __init__(
        self,
        node_id: int,
        settings: Settings,
        directories: Sequence[LogDirectory],
        leftovers: Leftovers,
    ) -> None:
        self.directories = directories
        self.deleted = Signal()  # Some partition's directory is waiting to be removed.
        self.request_sync: Callable[[Replica], None]  # Set once there is a flusher.
        self._node_id = node_id
        self._settings = settings
        self._leftovers = leftovers
        self._image = Image()
        self._replicas: dict[tuple[str, int], Replica] = {}
        self._by_id = {directory.id: directory for directory in directories}
        for directory in directories:
            directory.failed.connect(partial(self._close_all_in, directory))

    def __iter__(self) -> Iterator[Replica]:
        return iter(list(self._replicas.values()))

    def get(self, topic: str, partition: int) -> Replica | None:
        return self._replicas.get((topic, partition))

    def has_partition_of(self, log: Log) -> bool:
        """In whichever directory. False once its topic has been deleted."""
        replica = self._replicas.get(log.partition)
        return replica is not None and replica.log.topic_id == log.topic_id

    def leader(self, topic: str, partition: int, epoch: int = NO_LEADER_EPOCH) -> Replica:
        """Ask again after any await: the partition may have moved, or been made anew."""
        replica = self._replicas.get((topic, partition)) or self.held(topic, partition)
        replica.check_leader(epoch)
        return replica

    def held(self, topic: str, partition: int) -> Replica:
        """As leader or as follower, in a directory that works."""
        name, state = TopicPartition(topic, partition), self._image.partition(topic, partition)
        if self._node_id not in state.replicas:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{name} is not held here.")
        directory = self._by_id.get(state.directory_of(self._node_id))
        if directory is None or directory.failure:
            message = f"The log directory that holds {name} is offline."
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)
        return self._replicas[name]

    def follow(self, image: Image) -> None:
        before, self._image = self._image, image
        for name in image.topics_changed_since(before):
            if name in before.topics and before.topics[name].id not in image.topic_names:
                self._delete(before.topics[name])
            if topic := image.topics.get(name):
                settings = self._settings.for_topic(image.overrides(TOPIC_RESOURCE, name))
                for state in topic.partitions:
                    if self._node_id in state.replicas:
                        self._update(topic, state, settings)

    def _update(self, topic: Topic, state: PartitionState, settings: TopicSettings) -> None:
        partition = TopicPartition(topic.name, state.partition)
        directory = self._by_id.get(state.directory_of(self._node_id))
        replica = self._replicas.get(partition)
        is_working = directory is not None and directory.failure is None
        if replica and (replica.log.directory is directory or not is_working):
            replica.update(state, settings)
        elif directory and is_working:
            log = self._open(Log(directory, partition, topic.id, settings))
            if replica:
                self._hand_over(replica.log, log)
            if directory.failure is None:
                opened = Replica(self._node_id, log, state, self.request_sync)
                self._replicas[partition] = opened
                if replica:
                    opened.high_watermark = max(opened.high_watermark, replica.high_watermark)
                    opened.settle()

    def _open(self, log: Log) -> Log:
        try:
            if log.directory.adopt(log.partition, log.topic_id):
                self._leftovers.expect(log)
        except OSError as error:
            log.directory.fail(error)
        self._leftovers.restore(log)
        return log

    def _hand_over(self, old: Log, new: Log) -> None:
        """The end of a move. The old files stay for as long as the new ones are in doubt."""
        if new.end_offset != old.end_offset:
            cause = f"{new.path} ends at offset {new.end_offset}, not {old.end_offset}"
            new.directory.fail(OSError(errno.EIO, cause))
        if new.directory.failure is None:
            new.producers = old.producers  # The same, but for the guards of writes under way.
            new.advance_start(old.start_offset)
            old.close()
            old.directory.doom(old.partition)
            self.deleted.fire()

    def _close_all_in(self, directory: LogDirectory) -> None:
        for replica in self:
            if replica.log.directory is directory:
                replica.close()

    def _delete(self, topic: Topic) -> None:
        for state in topic.partitions:
            if replica := self._replicas.pop((topic.name, state.partition), None):
                replica.close()
                replica.log.directory.doom(replica.log.partition)
        self.deleted.fire()
