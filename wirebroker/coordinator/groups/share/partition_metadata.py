"""State partition metadata: the partitions for which a share group has share coordinator state."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from wirebroker.coordinator.groups.share.assignor import Assignment, assignment_of, partitions_in
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages import share_group_records as stored
from wirebroker.protocol.topics import TopicIdPartition


class InitializationPlan(NamedTuple):
    """The share partitions to initialize or reset, with their start offsets."""

    state_epoch: int
    offsets: Mapping[TopicIdPartition, int]


class StatePartitionMetadata(NamedTuple):
    initializing: Assignment  # These may or may not have state.
    initialized: Assignment  # Only these are assigned to members.
    deleting: Collection[bytes]  # Topics whose state may not be deleted yet.

    @staticmethod
    def of(value: stored.ShareGroupStatePartitionMetadataValue) -> "StatePartitionMetadata":
        return StatePartitionMetadata(
            {topic.topic_id: sorted(topic.partitions) for topic in value.initializing_topics},
            {topic.topic_id: sorted(topic.partitions) for topic in value.initialized_topics},
            [topic.topic_id for topic in value.deleting_topics],
        )

    @property
    def topic_ids(self) -> dict[bytes, None]:
        return dict.fromkeys([*self.initializing, *self.initialized, *self.deleting])

    @property
    def partition_entries(self) -> int:
        """A partition being reset counts once, so that a reset works in a shard at capacity."""
        partition_ids = {*partitions_in(self.initializing), *partitions_in(self.initialized)}
        return len(partition_ids) + len(self.deleting)

    def with_initializing(
        self, partition_ids: Collection[TopicIdPartition]
    ) -> "StatePartitionMetadata":
        initializing = assignment_of([*partitions_in(self.initializing), *partition_ids])
        return self._replace(initializing=initializing)

    def with_initialized(
        self, partition_ids: Collection[TopicIdPartition]
    ) -> "StatePartitionMetadata":
        initialized = assignment_of([*partitions_in(self.initialized), *partition_ids])
        return StatePartitionMetadata(
            assignment_of(set(partitions_in(self.initializing)).difference(partition_ids)),
            initialized,
            [topic_id for topic_id in self.deleting if topic_id not in initialized],
        )

    def without(self, topic_ids: Collection[bytes]) -> "StatePartitionMetadata":
        gone = set(topic_ids)
        return StatePartitionMetadata(
            {
                topic_id: each
                for topic_id, each in self.initializing.items()
                if topic_id not in gone
            },
            {topic_id: each for topic_id, each in self.initialized.items() if topic_id not in gone},
            [topic_id for topic_id in self.deleting if topic_id not in gone],
        )

    def with_deleting(self, topic_ids: Collection[bytes]) -> "StatePartitionMetadata":
        rest = self.without(topic_ids)
        return rest._replace(deleting=[*rest.deleting, *topic_ids])

    def record(self, group_id: str, image: MetadataImage) -> CoordinatorRecord:
        """Omits deleted topics, whose state the share coordinators delete on their own."""
        names = image.topic_names
        initializing, initialized = (
            [stored.TopicPartitionsInfo(t, names[t], ns) for t, ns in topics.items() if t in names]
            for topics in (self.initializing, self.initialized)
        )
        deleting = [stored.TopicInfo(each, names[each]) for each in self.deleting if each in names]
        return CoordinatorRecord(
            stored.ShareGroupStatePartitionMetadataKey(group_id),
            stored.ShareGroupStatePartitionMetadataValue(initializing, initialized, deleting),
        )
