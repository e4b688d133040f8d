"""A consumer group: what its records say, and who may use its offsets.

Three epochs chase one another. The group's rises whenever the members, their subscriptions or
their topics change. The target's follows once partitions have been assigned for it. Each member's
follows that, once the member has given up what is no longer meant for it.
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
    FIRST_COMMIT_WITH_EPOCH,
    FIRST_EPOCH,
    OffsetCommit,
)
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition

KeyT = TypeVar("KeyT")


class ConsumerGroupState(Enum):
    """By the names that clients are shown."""

    EMPTY = "Empty"
    ASSIGNING = "Assigning"  # The target is behind the group's epoch.
    RECONCILING = "Reconciling"  # Some member is behind the target.
    STABLE = "Stable"


class ConsumerGroup:
    TYPE: ClassVar[str] = "consumer"
    protocol_type = CONSUMER_PROTOCOL_TYPE

    def __init__(self, group_id: str) -> None:
        self.id = group_id
        self.epoch = self.target_epoch = FIRST_EPOCH
        self.topics_hash = 0  # Of its topics, as they were when the epoch began.
        self.target_made_ms = NEVER_MS
        self.members: dict[str, MemberMetadata] = {}
        self.targets: dict[str, frozenset[TopicIdPartition]] = {}
        self.progress: dict[str, CurrentAssignment] = {}
        self.matches: dict[str, frozenset[str]] = {}  # The topics of each pattern, once known.
        # Soft state: the version of the last image that was found to agree with `topics_hash`.
        self.checked_image = -1
        self.size_gate = AssignmentSizeCheck(group_id)  # Soft state too. Copies share it.
        # The rest follows from the above.
        self.instances: dict[str, str] = {}
        self.subscribers: Counter[Subscription] = Counter()
        # A count, because a compacted log may show a partition's new holder before its old one.
        self.holders: Counter[TopicIdPartition] = Counter()
        self.size_bytes = 0
        self.partition_entries = 0  # In targets, and held.
        self._votes: Counter[str] = Counter()
        self._shared: dict[Subscription, Subscription] = {}

    def copy(self) -> Self:
        twin = copy(self)
        vars(twin).update({name: t.copy() for name, t in vars(self).items() if isinstance(t, dict)})
        return twin

    def apply(self, record: CoordinatorRecord) -> None:
        key, value, _ = record
        if isinstance(value, records.EpochValue):
            self.epoch, self.topics_hash = value.epoch, value.metadata_hash
            self.checked_image = -1
        elif isinstance(value, records.TargetEpochValue):
            self.target_epoch = value.assignment_epoch
            self.target_made_ms = value.assignment_timestamp
        elif isinstance(key, records.MemberMetadataKey):
            self._remove_profile(key.member_id)
            if isinstance(value, records.MemberMetadataValue):
                self._add_profile(key.member_id, records.restored_profile(value))
        elif isinstance(key, records.TargetKey):
            self.partition_entries -= len(self.targets.pop(key.member_id, ()))
            if isinstance(value, records.TargetValue):
                self.targets[key.member_id] = target = records.restored_target(value)
                self.partition_entries += len(target)
        elif isinstance(key, records.CurrentAssignmentKey):
            self._count_holdings(self.progress.pop(key.member_id, CurrentAssignment()), -1)
            if isinstance(value, records.CurrentAssignmentValue):
                self.progress[key.member_id] = progress = records.restored_progress(value)
                self._count_holdings(progress, 1)
        elif isinstance(key, records.PatternKey):
            self.size_bytes -= matches_bytes(self.matches.pop(key.regular_expression, ()))
            if isinstance(value, records.PatternValue):
                self.matches[key.regular_expression] = topics = frozenset(value.topics)
                self.size_bytes += matches_bytes(topics)

    def _add_profile(self, member_id: str, profile: MemberMetadata) -> None:
        if profile.subscription not in self._shared:
            self._shared[profile.subscription] = profile.subscription
            self.size_bytes += profile.subscription.size_bytes
        subscription = self._shared[profile.subscription]
        self.members[member_id] = profile._replace(subscription=subscription)
        self.subscribers[subscription] += 1
        self.size_bytes += profile.size_bytes(member_id)
        if profile.assignor:
            self._votes[profile.assignor] += 1
        if profile.instance_id is not None:
            self.instances[profile.instance_id] = member_id

    def _remove_profile(self, member_id: str) -> None:
        profile = self.members.pop(member_id, None)
        if profile is None:
            return
        self.size_bytes -= profile.size_bytes(member_id)
        if not _tally(self.subscribers, profile.subscription, -1):
            self.size_bytes -= self._shared.pop(profile.subscription).size_bytes
        if profile.assignor:
            _tally(self._votes, profile.assignor, -1)
        if profile.instance_id is not None and self.instances.get(profile.instance_id) == member_id:
            del self.instances[profile.instance_id]

    def _count_holdings(self, progress: CurrentAssignment, change: int) -> None:
        for partition in progress.held:
            _tally(self.holders, partition, change)
            self.partition_entries += change

    @property
    def state(self) -> ConsumerGroupState:
        if not self.members:
            return ConsumerGroupState.EMPTY
        if self.target_epoch < self.epoch:
            return ConsumerGroupState.ASSIGNING
        is_settled = all(self.progress_of(m).has_reached(self.target_epoch) for m in self.members)
        return ConsumerGroupState.STABLE if is_settled else ConsumerGroupState.RECONCILING

    def identify(self, member_id: str, instance_id: str | None = None) -> MemberMetadata:
        if instance_id is not None:
            if instance_id not in self.instances:
                message = f"No member of group {self.id!r} has the instance id {instance_id!r}."
                raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
            if self.instances[instance_id] != member_id:
                message = f"Another member has taken over the instance id {instance_id!r}."
                raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
        if member_id not in self.members:
            message = f"Group {self.id!r} has no member {member_id!r}."
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.members[member_id]

    def holder_of(self, instance_id: str | None) -> str | None:
        return None if instance_id is None else self.instances.get(instance_id)

    def progress_of(self, member_id: str) -> CurrentAssignment:
        return self.progress.get(member_id) or CurrentAssignment()

    def target_of(self, member_id: str) -> frozenset[TopicIdPartition]:
        return self.targets.get(member_id, frozenset())

    def assignor(self, offered: Sequence[str]) -> str:
        """The one that most members ask for. In a tie, the first that the broker offers."""
        return max(offered, key=self._votes.__getitem__)

    @property
    def patterns(self) -> list[str]:
        return list(dict.fromkeys(each.pattern for each in self.subscribers if each.pattern))

    def topics_of(self, subscription: Subscription) -> frozenset[str]:
        """They need not exist."""
        names, matched = subscription.names, self.matches.get(subscription.pattern)
        return names | matched if names and matched else matched or names

    def is_subscribed_to(self, topic: str) -> bool:
        return any(
            topic in names or topic in self.matches.get(pattern, ())
            for names, pattern in self.subscribers
        )

    @property
    def is_vacant(self) -> bool:
        return not self.members

    def check_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        keys = [
            *(records.PatternKey(self.id, pattern) for pattern in self.matches),
            records.TargetEpochKey(self.id),
            records.EpochKey(self.id),  # Last: it removes the group.
        ]
        of_members = [r for each in self.members for r in records.member_tombstones(self.id, each)]
        return of_members + [CoordinatorRecord(key, None) for key in keys]

    def accept_commit(self, commit: OffsetCommit) -> None:
        member_id, _, epoch = commit.sender
        # Before KIP-447 a producer did not say for which member it committed.
        is_anonymous = commit.is_transactional and commit.sender == ANONYMOUS
        if is_anonymous or (epoch < 0 and not self.members):
            return
        profile, progress = self.identify(member_id), self.progress_of(member_id)
        is_too_old = not commit.is_transactional and commit.version < FIRST_COMMIT_WITH_EPOCH
        if is_too_old and not profile.classic:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, "Use OffsetCommit v9 or later.")
        if epoch > progress.epoch:
            raise _wrong_epoch(profile, progress)
        if epoch < progress.epoch:
            # A commit may cross a heartbeat. It holds for what has been the member's ever since
            # the epoch that it gives (KIP-1251).
            for (_, index), topic_id in commit.partitions:
                partition = (topic_id, index)
                since = progress.assigned.get(partition, progress.revoking.get(partition))
                if since is None or epoch < since:
                    raise _wrong_epoch(profile, progress)

    def check_offset_reader(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            profile, progress = self.identify(member_id or ""), self.progress_of(member_id or "")
            if member_epoch != progress.epoch:
                raise _wrong_epoch(profile, progress)

    def check_offsets_deletable(self) -> None:
        """Always: the broker knows which topics are in use."""

    def unused_since(self, topic: str, committed_ms: int) -> int | None:
        return None if self.is_subscribed_to(topic) else committed_ms


def matches_bytes(topics: Iterable[str]) -> int:
    return sum(len(name) + NAME_OVERHEAD_BYTES for name in topics)


def _tally(counts: Counter[KeyT], key: KeyT, change: int) -> int:
    count = counts[key] = counts.get(key, 0) + change
    if not count:
        counts.pop(key)
    return count


def _wrong_epoch(profile: MemberMetadata, progress: CurrentAssignment) -> ApiError:
    code = ErrorCode.ILLEGAL_GENERATION if profile.classic else ErrorCode.STALE_MEMBER_EPOCH
    return ApiError(code, f"The member's epoch is {progress.epoch}.")
