"""The records of one decision, and the group as it will be once they have been replayed."""

from collections.abc import Iterable

from wirebroker.coordinator.groups.assignment_checks import NEVER_MS
from wirebroker.coordinator.groups.consumer import records
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.members import CurrentAssignment, MemberMetadata
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicIdPartition


class GroupDelta:
    """Each step can build on the last, and a refusal or a failed write leaves nothing to undo."""

    def __init__(self, group: ConsumerGroup, *first: CoordinatorRecord) -> None:
        self.original = self._group = group
        self.records = list(first)
        self._applied = 0

    @property
    def group(self) -> ConsumerGroup:
        """Most heartbeats write nothing, or only as their last step, and so make no copy."""
        while self._applied < len(self.records):
            if self._group is self.original:
                self._group = self.original.copy()
            self._group.apply(self.records[self._applied])
            self._applied += 1
        return self._group

    def set_epoch(self, epoch: int, topics_hash: int) -> None:
        self._write(records.EpochKey(self.original.id), records.EpochValue(epoch, topics_hash))

    def set_target_epoch(self, epoch: int, made_ms: int = NEVER_MS) -> None:
        key = records.TargetEpochKey(self.original.id)
        self._write(key, records.TargetEpochValue(epoch, made_ms))

    def set_profile(self, member_id: str, profile: MemberMetadata) -> None:
        key = records.MemberMetadataKey(self.original.id, member_id)
        self._write(key, records.stored_profile(profile))

    def set_target(self, member_id: str, partitions: Iterable[TopicIdPartition]) -> None:
        key = records.TargetKey(self.original.id, member_id)
        self._write(key, records.stored_target(partitions))

    def set_progress(self, member_id: str, progress: CurrentAssignment) -> None:
        key = records.CurrentAssignmentKey(self.original.id, member_id)
        self._write(key, records.stored_progress(progress))

    def set_matches(self, pattern: str, topics: Iterable[str], version: int, now_ms: int) -> None:
        key = records.PatternKey(self.original.id, pattern)
        self._write(key, records.PatternValue(sorted(topics), version, now_ms))

    def remove_member(self, member_id: str) -> None:
        self.records += records.member_tombstones(self.original.id, member_id)

    def remove_unused_patterns(self) -> None:
        group = self.group
        for pattern in sorted(group.matches.keys() - group.patterns):
            self._write(records.PatternKey(group.id, pattern), None)

    def _write(self, key: Message, value: Message | None) -> None:
        self.records.append(CoordinatorRecord(key, value))
