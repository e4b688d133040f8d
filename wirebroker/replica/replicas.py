"""The partitions that this broker holds, kept in step with the metadata image."""

import logging
from collections.abc import Callable, Iterator, Sequence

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

logger = logging.getLogger("wirebroker.replica")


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

    def __iter__(self) -> Iterator[Replica]:
        return iter(list(self._replicas.values()))

    def get(self, topic: str, partition: int) -> Replica | None:
        return self._replicas.get((topic, partition))

    def leader(self, topic: str, partition: int, epoch: int = NO_LEADER_EPOCH) -> Replica:
        """Ask again after any await: the partition may have moved, or been made anew."""
        replica = self._replicas.get((topic, partition))
        if replica is None:
            name = TopicPartition(topic, partition)
            if self._node_id in self._image.partition(topic, partition).replicas:
                message = f"The log directory that holds {name} is missing."
                raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{name} is not led here.")
        replica.check_leader(epoch)
        return replica

    def follow(self, image: Image) -> None:
        before, self._image = self._image, image
        for topic in before.topics.values():
            if topic.id not in image.topic_names:
                self._delete(topic)
        for name, topic in image.topics.items():
            overrides = image.overrides(TOPIC_RESOURCE, name)
            was = before.topics.get(name), before.overrides(TOPIC_RESOURCE, name)
            if topic is not was[0] or overrides != was[1]:
                settings = self._settings.for_topic(overrides)
                for state in topic.partitions:
                    if self._node_id in state.replicas:
                        self._update(topic, state, settings)

    def _update(self, topic: Topic, state: PartitionState, settings: TopicSettings) -> None:
        partition = TopicPartition(topic.name, state.partition)
        if replica := self._replicas.get(partition):
            replica.update(state, settings)
            return
        directory_id = state.directories[state.replicas.index(self._node_id)]
        directory = next((each for each in self.directories if each.id == directory_id), None)
        if directory is None:
            logger.error("%s is offline: its log directory is not among log.dirs", partition)
            return
        log = Log(directory, partition, topic.id, settings)
        self._leftovers.restore(log)
        self._replicas[partition] = Replica(self._node_id, log, state, self.request_sync)

    def _delete(self, topic: Topic) -> None:
        for state in topic.partitions:
            if replica := self._replicas.pop((topic.name, state.partition), None):
                replica.close()
                replica.log.directory.doom(replica.log.partition)
        self.deleted.fire()
