"""The groups and offsets that one partition of the offsets topic holds."""

from collections.abc import Iterator, Sequence
from random import Random

from wirebroker.config.settings import Settings
from wirebroker.coordinator.groups import forced_rebalance
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.classic import membership
from wirebroker.coordinator.groups.classic import membership as joining
from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import JoinRequest
from wirebroker.coordinator.groups.consumer import classic_members
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.manager import ConsumerGroupManager
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.expiration import OffsetExpiration, Step, next_batch
from wirebroker.coordinator.groups.group import Group, GroupManager, OffsetCommit, RequestingMember
from wirebroker.coordinator.groups.offsets import offset_record
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.coordinator.groups.share.manager import ShareGroupManager
from wirebroker.coordinator.groups.streams.manager import StreamsGroupManager
from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult, ReplyT
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, leave_group, sync_group
from wirebroker.protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    OffsetCommitKey,
    OffsetCommitValue,
)
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_PRODUCER

FORMATS = RecordSerde(
    {
        OffsetCommitKey: OffsetCommitValue,
        GroupMetadataKey: GroupMetadataValue,
        **ConsumerGroupManager.RECORDS,
        **ShareGroupManager.RECORDS,
        **StreamsGroupManager.RECORDS,
    }
)

_YIELD_WHEN_EMPTY = ("consumer", "streams")  # To a classic member. The offsets stay.

Commits = Sequence[tuple[TopicPartition, OffsetCommitValue]]


class GroupShard:
    def __init__(
        self, settings: Settings, clock: Clock, random: Random, limits: GroupLimits
    ) -> None:
        self._context = context = GroupContext(settings, clock, random, limits)
        self.groups, self.offsets = context.groups, context.offsets
        self.consumers = ConsumerGroupManager(context)
        self.shares = ShareGroupManager(context)
        self.streams = StreamsGroupManager(context)
        self._kinds: Sequence[GroupManager] = (self.consumers, self.shares, self.streams)
        self._outbox = self._context.outbox
        self._sweeper = OffsetExpiration(context)
        self._has_resumed = False

    def join(
        self, group_id: str, applicant: JoinRequest
    ) -> CoordinatorResult[PendingResponse[join_group.Response]]:
        other = self.groups.get(group_id)
        if other is None or isinstance(other, ClassicGroup):
            if not applicant.member_id:
                self._admit_group(group_id)
            return self._outbox.decide(joining.join(self._classic(group_id), applicant))
        if other.TYPE in _YIELD_WHEN_EMPTY and other.is_vacant:
            heir = ClassicGroup(group_id, self._context)
            answer = joining.join(heir, applicant)
            heir.succeed(other)
            return self._outbox.decide(answer)
        reply = join_group.Response(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if isinstance(other, ConsumerGroup):
            try:
                reply = classic_members.join(self._context, other, applicant)
            except ApiError as error:  # Unlike a classic group's refusal, it echoes no member id.
                reply.error_code = error.code
        return self._answer(reply)

    def sync(
        self, request: sync_group.Request
    ) -> CoordinatorResult[PendingResponse[sync_group.Response]]:
        if isinstance(group := self.groups.get(request.group_id), ConsumerGroup):
            return self._answer(classic_members.sync(self._context, group, request))
        return self._outbox.decide(membership.sync(self._classic(request.group_id), request))

    def heartbeat(self, group_id: str, sender: RequestingMember) -> CoordinatorResult[ErrorCode]:
        if isinstance(group := self.groups.get(group_id), ConsumerGroup):
            return self._outbox.decide(classic_members.heartbeat(self._context, group, sender))
        return CoordinatorResult(self._classic(group_id).heartbeat(sender))

    def leave(
        self, group_id: str, leavers: Sequence[leave_group.MemberIdentity]
    ) -> CoordinatorResult[list[ErrorCode]]:
        group = self.groups.get(group_id)
        if isinstance(group, ConsumerGroup):
            return self._outbox.decide(classic_members.leave(self._context, group, leavers))
        if isinstance(group, ClassicGroup):
            return self._outbox.decide(membership.leave(group, leavers))
        return CoordinatorResult([ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers))

    def _answer(self, reply: ReplyT) -> CoordinatorResult[PendingResponse[ReplyT]]:
        return self._outbox.decide(PendingResponse[ReplyT](self._outbox).give(reply))

    def commit(
        self,
        group_id: str,
        sender: RequestingMember,
        commits: Commits,
        version: int,
        producer_id: int = NO_PRODUCER,
        if_absent: ErrorCode = ErrorCode.GROUP_ID_NOT_FOUND,
    ) -> CoordinatorResult[list[ErrorCode]]:
        if sender.generation < 0:
            self._admit_group(group_id)
        limit = self._context.settings.offset_metadata_max_bytes
        codes, partitions, records = [], [], []
        for partition, value in commits:
            if value.metadata and _java_length(value.metadata) > limit:
                codes.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
            else:
                codes.append(ErrorCode.NONE)
                partitions.append((partition, value.topic_id))
                records.append(offset_record(group_id, partition, value))
        self._group(group_id, if_absent).accept_commit(
            OffsetCommit(sender, partitions, producer_id != NO_PRODUCER, version)
        )
        capacity, offsets = self._context.capacity, self.offsets
        if not capacity.holds_offsets(offsets.count + len(commits)):
            new = {each for each, _ in commits if not offsets.has(group_id, each, producer_id)}
            if new:
                capacity.check_offsets(offsets.count + len(new))
        return CoordinatorResult(codes, records)

    def delete_offsets(
        self, group_id: str, partitions: Sequence[TopicPartition]
    ) -> CoordinatorResult[list[ErrorCode]]:
        group = self._group(group_id)
        group.check_offsets_deletable()
        codes, records = [], []
        for partition in partitions:
            is_in_use = group.is_subscribed_to(partition.topic)
            codes.append(ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if is_in_use else ErrorCode.NONE)
            if not is_in_use and self.offsets.has(group_id, partition):
                records.append(offset_record(group_id, partition, None))
        return CoordinatorResult(codes, records)

    def delete_group(self, group_id: str) -> CoordinatorResult[bool]:
        """Whether it is gone. One with many offsets takes several calls."""
        group = self._group(group_id)
        group.check_empty()
        steps: Iterator[Step] = (
            (group_id, [offset_record(group_id, partition, None)])
            for partition in self.offsets.partitions(group_id)
        )
        records, is_done = next_batch(steps)
        if is_done:
            records += group.tombstones()
        return CoordinatorResult(is_done, records)

    def rebalance(self, group_id: str) -> CoordinatorResult[None]:
        """With no member asking for it."""
        forced_rebalance.rebalance(self._context, self._group(group_id))
        return self._outbox.decide(None)

    def _group(self, group_id: str, if_absent: ErrorCode = ErrorCode.GROUP_ID_NOT_FOUND) -> Group:
        group = self.groups.get(group_id)
        if group is None:
            raise ApiError(if_absent, f"There is no group {group_id!r}.")
        return group

    def _classic(self, group_id: str) -> ClassicGroup:
        group = self._group(group_id, ErrorCode.UNKNOWN_MEMBER_ID)
        if not isinstance(group, ClassicGroup):
            raise ApiError(
                ErrorCode.UNKNOWN_MEMBER_ID, f"Group {group_id!r} is a {group.TYPE} group."
            )
        return group

    def _admit_group(self, group_id: str) -> None:
        """Nothing is stored of a new group until it has an assignment or an offset."""
        if group_id not in self.groups:
            self._context.capacity.check_groups(len(self.groups) + 1)
            self.groups[group_id] = ClassicGroup(group_id, self._context)

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        key, value, _ = record
        if isinstance(key, OffsetCommitKey):
            assert value is None or isinstance(value, OffsetCommitValue)
            if value is not None and key.group not in self.groups:
                self.groups[key.group] = ClassicGroup(key.group, self._context)
            self.offsets.replay(key, value, offset, producer_id)
        elif isinstance(key, GroupMetadataKey):
            self._replay_classic(key.group, value)
        else:
            next(kind for kind in self._kinds if type(key) in kind.RECORDS).replay(record)

    def _replay_classic(self, group_id: str, value: Message | None) -> None:
        if heir := self._context.heirs.pop(group_id, None):
            self.groups[group_id] = heir
        # A live classic group has written its own snapshot, and knows more than that says.
        elif value is None or self._context.is_loading:
            if isinstance(replaced := self.groups.get(group_id), ClassicGroup):
                del self.groups[group_id]
                replaced.dissolve()
            if isinstance(value, GroupMetadataValue):
                self.groups[group_id] = ClassicGroup.restored(group_id, value, self._context)

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        self.offsets.end_transaction(producer_id, committed)

    def start(self) -> CoordinatorResult[None]:
        self._context.is_loading = False
        for group in self.groups.values():
            if isinstance(group, ClassicGroup):
                group.resume()
        self._sweeper.start()
        return self._outbox.decide(None)

    def observe(self, image: MetadataImage) -> CoordinatorResult[None]:
        self._context.image = image
        self.offsets.observe(image)
        if not self._has_resumed:
            self._has_resumed = True
            for kind in self._kinds:
                kind.resume()
        for kind in self._kinds:
            kind.observe()
        self._sweeper.purge_deleted_topics()
        return self._outbox.decide(None)

    def stop(self) -> None:
        self._outbox.close()

    @property
    def next_deadline(self) -> int | None:
        return self._context.alarms.earliest

    def expire(self, now_ms: int) -> CoordinatorResult[None]:
        if alarm := self._context.alarms.pop_due(now_ms):
            alarm()
        return self._outbox.decide(None)


def _java_length(text: str) -> int:
    """Despite its name, Kafka holds offset.metadata.max.bytes against UTF-16 units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2
