"""The records of one operation, and the consumer group as it will be after their replay."""

from collections.abc import Iterable

from wirebroker.coordinator.groups.assignment_checks import NEVER_MS
from wirebroker.coordinator.groups.consumer import records
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.members import CurrentAssignment, MemberMetadata
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicIdPartition


class GroupDelta:
    """Each step sees the previous ones, and an error or a failed write leaves nothing to undo."""

    def __init__(self, group: ConsumerGroup, *first: CoordinatorRecord) -> None:
        self.original = self._group = group
        self.records = list(first)
        self._applied = 0

    @property
    def group(self) -> ConsumerGroup:
        """The updated group. Copied lazily: most heartbeats write nothing, or only at the end."""
        while self._applied < len(self.records):
            if self._group is self.original:
                self._group = self.original.copy()
            self._group.apply(self.records[self._applied])
            self._applied += 1
        return self._group

    def set_epoch(self, epoch: int, metadata_hash: int) -> None:
        self._write(records.EpochKey(self.original.id), records.EpochValue(epoch, metadata_hash))

    def set_assignment_epoch(self, epoch: int, timestamp_ms: int = NEVER_MS) -> None:
        key = records.AssignmentEpochKey(self.original.id)
        self._write(key, records.AssignmentEpochValue(epoch, timestamp_ms))

    def set_member_metadata(self, member_id: str, metadata: MemberMetadata) -> None:
        key = records.MemberMetadataKey(self.original.id, member_id)
        self._write(key, records.member_metadata_value(metadata))

    def set_target_assignment(self, member_id: str, partitions: Iterable[TopicIdPartition]) -> None:
        key = records.TargetAssignmentKey(self.original.id, member_id)
        self._write(key, records.target_assignment_value(partitions))

    def set_current_assignment(self, member_id: str, current: CurrentAssignment) -> None:
        key = records.CurrentAssignmentKey(self.original.id, member_id)
        self._write(key, records.current_assignment_value(current))

    def set_resolved_pattern(
        self, pattern: str, topics: Iterable[str], version: int, now_ms: int
    ) -> None:
        key = records.PatternKey(self.original.id, pattern)
        self._write(key, records.PatternValue(sorted(topics), version, now_ms))

    def remove_member(self, member_id: str) -> None:
        self.records += records.member_tombstones(self.original.id, member_id)

    def remove_unused_patterns(self) -> None:
        group = self.group
        for pattern in sorted(group.resolved_patterns.keys() - group.patterns):
            self._write(records.PatternKey(group.id, pattern), None)

    def _write(self, key: Message, value: Message | None) -> None:
        self.records.append(CoordinatorRecord(key, value))
