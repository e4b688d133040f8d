"""A consumer group: its replayed state, and validation of offset commits and fetches.

There are three epochs. The group epoch is bumped when members, subscriptions or topics change. The
assignment epoch catches up when a target assignment is computed. Each member epoch catches up with
that once the member has revoked the partitions that are not in its target assignment.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from enum import Enum
from typing import ClassVar, Self, TypeVar

from wirebroker.coordinator.groups.assignment_checks import NEVER_MS, AssignmentSizeCheck
from wirebroker.coordinator.groups.classic.subscriptions import CONSUMER_PROTOCOL_TYPE
from wirebroker.coordinator.groups.consumer import records
from wirebroker.coordinator.groups.consumer.members import (
    NAME_OVERHEAD_BYTES,
    CurrentAssignment,
    MemberMetadata,
    Subscription,
)
from wirebroker.coordinator.groups.group import (
    ANONYMOUS,
    INITIAL_GROUP_EPOCH,
    MIN_OFFSET_COMMIT_VERSION,
    OffsetCommit,
)
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition

KeyT = TypeVar("KeyT")


class ConsumerGroupState(Enum):
    """The values are the state names that clients see."""

    EMPTY = "Empty"
    ASSIGNING = "Assigning"  # The assignment epoch is behind the group epoch.
    RECONCILING = "Reconciling"  # A member has not reached its target assignment.
    STABLE = "Stable"


class ConsumerGroup:
    TYPE: ClassVar[str] = "consumer"
    protocol_type = CONSUMER_PROTOCOL_TYPE

    def __init__(self, group_id: str) -> None:
        self.id = group_id
        self.epoch = self.assignment_epoch = INITIAL_GROUP_EPOCH
        self.metadata_hash = 0  # Of the subscribed topics, at the last group epoch bump.
        self.assignment_timestamp_ms = NEVER_MS
        self.members: dict[str, MemberMetadata] = {}
        self.target_assignments: dict[str, frozenset[TopicIdPartition]] = {}
        self.current_assignments: dict[str, CurrentAssignment] = {}
        self.resolved_patterns: dict[
            str, frozenset[str]
        ] = {}  # The topics that each pattern matches.
        # Soft state: the version of the last image known to match `metadata_hash`.
        self.checked_image_version = -1
        self.size_check = AssignmentSizeCheck(group_id)  # Soft state, shared by copies.
        # The remaining fields are derived from those above.
        self.static_members: dict[str, str] = {}
        self.subscribers: Counter[Subscription] = Counter()
        # A count, because a compacted log may replay a partition's new owner before its old one.
        self.owner_counts: Counter[TopicIdPartition] = Counter()
        self.size_bytes = 0
        self.partition_entries = 0  # In target and current assignments.
        self._assignor_counts: Counter[str] = Counter()
        self._interned: dict[Subscription, Subscription] = {}

    def copy(self) -> Self:
        clone = copy(self)
        vars(clone).update(
            {name: t.copy() for name, t in vars(self).items() if isinstance(t, dict)}
        )
        return clone

    def apply(self, record: CoordinatorRecord) -> None:
        key, value, _ = record
        if isinstance(value, records.EpochValue):
            self.epoch, self.metadata_hash = value.epoch, value.metadata_hash
            self.checked_image_version = -1
        elif isinstance(value, records.AssignmentEpochValue):
            self.assignment_epoch = value.assignment_epoch
            self.assignment_timestamp_ms = value.assignment_timestamp
        elif isinstance(key, records.MemberMetadataKey):
            self._remove_member(key.member_id)
            if isinstance(value, records.MemberMetadataValue):
                self._add_member(key.member_id, records.read_member_metadata(value))
        elif isinstance(key, records.TargetAssignmentKey):
            self.partition_entries -= len(self.target_assignments.pop(key.member_id, ()))
            if isinstance(value, records.TargetAssignmentValue):
                self.target_assignments[key.member_id] = target = records.read_target_assignment(
                    value
                )
                self.partition_entries += len(target)
        elif isinstance(key, records.CurrentAssignmentKey):
            self._count_owners(self.current_assignments.pop(key.member_id, CurrentAssignment()), -1)
            if isinstance(value, records.CurrentAssignmentValue):
                self.current_assignments[key.member_id] = current = records.read_current_assignment(
                    value
                )
                self._count_owners(current, 1)
        elif isinstance(key, records.PatternKey):
            self.size_bytes -= topic_names_bytes(
                self.resolved_patterns.pop(key.regular_expression, ())
            )
            if isinstance(value, records.PatternValue):
                self.resolved_patterns[key.regular_expression] = topics = frozenset(value.topics)
                self.size_bytes += topic_names_bytes(topics)

    def _add_member(self, member_id: str, metadata: MemberMetadata) -> None:
        if metadata.subscription not in self._interned:
            self._interned[metadata.subscription] = metadata.subscription
            self.size_bytes += metadata.subscription.size_bytes
        subscription = self._interned[metadata.subscription]
        self.members[member_id] = metadata._replace(subscription=subscription)
        self.subscribers[subscription] += 1
        self.size_bytes += metadata.size_bytes(member_id)
        if metadata.assignor:
            self._assignor_counts[metadata.assignor] += 1
        if metadata.instance_id is not None:
            self.static_members[metadata.instance_id] = member_id

    def _remove_member(self, member_id: str) -> None:
        metadata = self.members.pop(member_id, None)
        if metadata is None:
            return
        self.size_bytes -= metadata.size_bytes(member_id)
        if not _update_count(self.subscribers, metadata.subscription, -1):
            self.size_bytes -= self._interned.pop(metadata.subscription).size_bytes
        if metadata.assignor:
            _update_count(self._assignor_counts, metadata.assignor, -1)
        if (
            metadata.instance_id is not None
            and self.static_members.get(metadata.instance_id) == member_id
        ):
            del self.static_members[metadata.instance_id]

    def _count_owners(self, current: CurrentAssignment, change: int) -> None:
        for partition in current.held:
            _update_count(self.owner_counts, partition, change)
            self.partition_entries += change

    @property
    def state(self) -> ConsumerGroupState:
        if not self.members:
            return ConsumerGroupState.EMPTY
        if self.assignment_epoch < self.epoch:
            return ConsumerGroupState.ASSIGNING
        is_stable = all(
            self.current_assignment(m).is_reconciled_to(self.assignment_epoch) for m in self.members
        )
        return ConsumerGroupState.STABLE if is_stable else ConsumerGroupState.RECONCILING

    def validate_member(self, member_id: str, instance_id: str | None = None) -> MemberMetadata:
        if instance_id is not None:
            if instance_id not in self.static_members:
                message = f"No member of group {self.id!r} has the instance id {instance_id!r}."
                raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
            if self.static_members[instance_id] != member_id:
                message = f"Another member has taken over the instance id {instance_id!r}."
                raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
        if member_id not in self.members:
            message = f"Group {self.id!r} has no member {member_id!r}."
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.members[member_id]

    def static_member_id(self, instance_id: str | None) -> str | None:
        return None if instance_id is None else self.static_members.get(instance_id)

    def current_assignment(self, member_id: str) -> CurrentAssignment:
        return self.current_assignments.get(member_id) or CurrentAssignment()

    def target_assignment(self, member_id: str) -> frozenset[TopicIdPartition]:
        return self.target_assignments.get(member_id, frozenset())

    def preferred_assignor(self, offered: Sequence[str]) -> str:
        """The assignor that most members request. A tie goes to the first in `offered`."""
        return max(offered, key=self._assignor_counts.__getitem__)

    @property
    def patterns(self) -> list[str]:
        return list(dict.fromkeys(each.pattern for each in self.subscribers if each.pattern))

    def topics_of(self, subscription: Subscription) -> frozenset[str]:
        """The subscribed topic names, including topics that do not exist."""
        names, matched = subscription.names, self.resolved_patterns.get(subscription.pattern)
        return names | matched if names and matched else matched or names

    def is_subscribed_to(self, topic: str) -> bool:
        return any(
            topic in names or topic in self.resolved_patterns.get(pattern, ())
            for names, pattern in self.subscribers
        )

    @property
    def is_removable(self) -> bool:
        return not self.members

    def check_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        keys = [
            *(records.PatternKey(self.id, pattern) for pattern in self.resolved_patterns),
            records.AssignmentEpochKey(self.id),
            records.EpochKey(self.id),  # Last, because it deletes the group.
        ]
        of_members = [r for each in self.members for r in records.member_tombstones(self.id, each)]
        return of_members + [CoordinatorRecord(key, None) for key in keys]

    def validate_offset_commit(self, commit: OffsetCommit) -> None:
        member_id, _, epoch = commit.sender
        # Before KIP-447, a transactional commit did not name the member.
        is_anonymous = commit.is_transactional and commit.sender == ANONYMOUS
        if is_anonymous or (epoch < 0 and not self.members):
            return
        metadata, current = self.validate_member(member_id), self.current_assignment(member_id)
        is_too_old = not commit.is_transactional and commit.version < MIN_OFFSET_COMMIT_VERSION
        if is_too_old and not metadata.classic:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, "Use OffsetCommit v9 or later.")
        if epoch > current.epoch:
            raise _wrong_epoch(metadata, current)
        if epoch < current.epoch:
            # A commit can race with a heartbeat. It is valid for partitions that the member has
            # owned since the commit's epoch (KIP-1251).
            for (_, index), topic_id in commit.partitions:
                partition = (topic_id, index)
                since = current.assigned.get(partition, current.pending_revocation.get(partition))
                if since is None or epoch < since:
                    raise _wrong_epoch(metadata, current)

    def validate_offset_fetch(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            metadata, current = (
                self.validate_member(member_id or ""),
                self.current_assignment(member_id or ""),
            )
            if member_epoch != current.epoch:
                raise _wrong_epoch(metadata, current)

    def validate_offset_delete(self) -> None:
        """Always allowed, since the coordinator knows which topics are subscribed."""

    def retention_start_ms(self, topic: str, committed_ms: int) -> int | None:
        return None if self.is_subscribed_to(topic) else committed_ms


def topic_names_bytes(topics: Iterable[str]) -> int:
    return sum(len(name) + NAME_OVERHEAD_BYTES for name in topics)


def _update_count(counts: Counter[KeyT], key: KeyT, change: int) -> int:
    count = counts[key] = counts.get(key, 0) + change
    if not count:
        counts.pop(key)
    return count


def _wrong_epoch(metadata: MemberMetadata, current: CurrentAssignment) -> ApiError:
    code = ErrorCode.ILLEGAL_GENERATION if metadata.classic else ErrorCode.STALE_MEMBER_EPOCH
    return ApiError(code, f"The member's epoch is {current.epoch}.")
