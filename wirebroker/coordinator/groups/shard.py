"""The group coordinator shard: the groups and offsets of one partition of __consumer_offsets."""

from collections.abc import Iterator, Sequence
from random import Random

from wirebroker.config.settings import Settings
from wirebroker.coordinator.groups import forced_rebalance
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.classic import membership
from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import JoinRequest
from wirebroker.coordinator.groups.consumer import classic_members
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.manager import ConsumerGroupManager
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.epoch_changes import EpochChanges
from wirebroker.coordinator.groups.expiration import DeletionStep, OffsetExpiration, next_batch
from wirebroker.coordinator.groups.group import Group, GroupManager, OffsetCommit, RequestingMember
from wirebroker.coordinator.groups.offsets import offset_record
from wirebroker.coordinator.groups.rebalances import GroupListener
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

SERDE = RecordSerde(
    {
        OffsetCommitKey: OffsetCommitValue,
        GroupMetadataKey: GroupMetadataValue,
        **ConsumerGroupManager.RECORDS,
        **ShareGroupManager.RECORDS,
        **StreamsGroupManager.RECORDS,
    }
)

_REPLACEABLE_WHEN_EMPTY = ("consumer", "streams")  # By a classic group, which keeps the offsets.

Commits = Sequence[tuple[TopicPartition, OffsetCommitValue]]


class GroupShard:
    """Kafka's GroupCoordinatorShard. Routes each request and record by group type."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        random: Random,
        limits: GroupLimits,
        listener: GroupListener | None = None,
    ) -> None:
        self._context = context = GroupContext(settings, clock, random, limits, listener)
        self.groups, self.offsets = context.groups, context.offsets
        self.consumers = ConsumerGroupManager(context)
        self.shares = ShareGroupManager(context)
        self.streams = StreamsGroupManager(context)
        self._managers: Sequence[GroupManager] = (self.consumers, self.shares, self.streams)
        self._result_builder = self._context.result_builder
        self._expiration = OffsetExpiration(context)
        self._epoch_changes = EpochChanges(context)
        self._has_first_image = False

    def join(
        self, group_id: str, request: JoinRequest
    ) -> CoordinatorResult[PendingResponse[join_group.Response]]:
        existing = self.groups.get(group_id)
        if existing is None or isinstance(existing, ClassicGroup):
            if not request.member_id:
                self._create_group_if_absent(group_id)
            return self._result_builder.build(membership.join(self._classic(group_id), request))
        if existing.TYPE in _REPLACEABLE_WHEN_EMPTY and existing.is_removable:
            replacement = ClassicGroup(group_id, self._context)
            response = membership.join(replacement, request)
            replacement.replace_group(existing)
            return self._result_builder.build(response)
        reply = join_group.Response(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if isinstance(existing, ConsumerGroup):
            try:
                reply = classic_members.join(self._context, existing, request)
            except ApiError as error:  # Unlike a classic group's error, it echoes no member id.
                reply.error_code = error.code
        return self._respond(reply)

    def sync(
        self, request: sync_group.Request
    ) -> CoordinatorResult[PendingResponse[sync_group.Response]]:
        if isinstance(group := self.groups.get(request.group_id), ConsumerGroup):
            return self._respond(classic_members.sync(self._context, group, request))
        return self._result_builder.build(membership.sync(self._classic(request.group_id), request))

    def heartbeat(self, group_id: str, sender: RequestingMember) -> CoordinatorResult[ErrorCode]:
        if isinstance(group := self.groups.get(group_id), ConsumerGroup):
            return self._result_builder.build(
                classic_members.heartbeat(self._context, group, sender)
            )
        return CoordinatorResult(self._classic(group_id).heartbeat(sender))

    def leave(
        self, group_id: str, identities: Sequence[leave_group.MemberIdentity]
    ) -> CoordinatorResult[list[ErrorCode]]:
        group = self.groups.get(group_id)
        if isinstance(group, ConsumerGroup):
            return self._result_builder.build(
                classic_members.leave(self._context, group, identities)
            )
        if isinstance(group, ClassicGroup):
            return self._result_builder.build(membership.leave(group, identities))
        return CoordinatorResult([ErrorCode.UNKNOWN_MEMBER_ID] * len(identities))

    def _respond(self, reply: ReplyT) -> CoordinatorResult[PendingResponse[ReplyT]]:
        return self._result_builder.build(
            PendingResponse[ReplyT](self._result_builder).complete(reply)
        )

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
            self._create_group_if_absent(group_id)
        limit = self._context.settings.offset_metadata_max_bytes
        codes, partitions, records = [], [], []
        for partition, value in commits:
            if value.metadata and _java_length(value.metadata) > limit:
                codes.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
            else:
                codes.append(ErrorCode.NONE)
                partitions.append((partition, value.topic_id))
                records.append(offset_record(group_id, partition, value))
        self._group(group_id, if_absent).validate_offset_commit(
            OffsetCommit(sender, partitions, producer_id != NO_PRODUCER, version)
        )
        capacity, offsets = self._context.capacity, self.offsets
        if not capacity.offsets_fit(offsets.count + len(commits)):
            new = {each for each, _ in commits if not offsets.has(group_id, each, producer_id)}
            if new:
                capacity.check_offsets(offsets.count + len(new))
        return CoordinatorResult(codes, records)

    def delete_offsets(
        self, group_id: str, partitions: Sequence[TopicPartition]
    ) -> CoordinatorResult[list[ErrorCode]]:
        group = self._group(group_id)
        group.validate_offset_delete()
        codes, records = [], []
        for partition in partitions:
            is_in_use = group.is_subscribed_to(partition.topic)
            codes.append(ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if is_in_use else ErrorCode.NONE)
            if not is_in_use and self.offsets.has(group_id, partition):
                records.append(offset_record(group_id, partition, None))
        return CoordinatorResult(codes, records)

    def delete_group(self, group_id: str) -> CoordinatorResult[bool]:
        """Returns whether the group is deleted. One with many offsets takes several calls."""
        group = self._group(group_id)
        group.check_empty()
        steps: Iterator[DeletionStep] = (
            (group_id, [offset_record(group_id, partition, None)])
            for partition in self.offsets.partitions(group_id)
        )
        records, is_done = next_batch(steps)
        if is_done:
            records += group.tombstones()
        return CoordinatorResult(is_done, records)

    def rebalance(self, group_id: str, detail: str | None = None) -> CoordinatorResult[None]:
        """Force a rebalance that no member requested."""
        forced_rebalance.rebalance(self._context, self._group(group_id), detail)
        return self._result_builder.build(None)

    def evict(
        self, group_id: str, member_id: str, detail: str | None = None
    ) -> CoordinatorResult[None]:
        forced_rebalance.evict(self._context, self._group(group_id), member_id, detail)
        return self._result_builder.build(None)

    def postpone_member_timeouts(self, by_ms: int) -> None:
        """For a clock jump that members are not to notice. Offsets still expire by it."""
        for timer in self._context.timers:
            if not self._expiration.owns(timer):
                self._context.timers.postpone(timer, by_ms)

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

    def _create_group_if_absent(self, group_id: str) -> None:
        """A new group is not written to the log until it has an assignment or an offset."""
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
            manager = next(each for each in self._managers if type(key) in each.RECORDS)
            if self._context.is_loading:
                manager.replay(record)
            else:
                self._epoch_changes.replay(record, manager.replay)

    def _replay_classic(self, group_id: str, value: Message | None) -> None:
        if replacement := self._context.pending_conversions.pop(group_id, None):
            self.groups[group_id] = replacement
        # After loading, a classic group wrote this snapshot itself and has newer state in memory.
        elif value is None or self._context.is_loading:
            if isinstance(replaced := self.groups.get(group_id), ClassicGroup):
                del self.groups[group_id]
                self._epoch_changes.upgraded_members = {each.id for each in replaced.members}
                replaced.tear_down()
            if isinstance(value, GroupMetadataValue):
                self.groups[group_id] = ClassicGroup.from_snapshot(group_id, value, self._context)

    def replay_end_transaction_marker(self, producer_id: int, committed: bool) -> None:
        self.offsets.replay_end_transaction_marker(producer_id, committed)

    def on_loaded(self) -> CoordinatorResult[None]:
        self._context.is_loading = False
        for group in self.groups.values():
            if isinstance(group, ClassicGroup):
                group.resume()
        self._expiration.start()
        self._epoch_changes.on_loaded()
        return self._result_builder.build(None)

    def on_metadata_update(self, image: MetadataImage) -> CoordinatorResult[None]:
        self._context.image = image
        self.offsets.on_metadata_update(image)
        if not self._has_first_image:
            self._has_first_image = True
            for manager in self._managers:
                manager.on_loaded()
        for manager in self._managers:
            manager.on_metadata_update()
        self._expiration.purge_deleted_topics()
        return self._result_builder.build(None)

    def on_unloaded(self) -> None:
        self._result_builder.close()

    @property
    def next_deadline(self) -> int | None:
        return self._context.timers.earliest

    def run_due_timer(self, now_ms: int) -> CoordinatorResult[None]:
        if task := self._context.timers.pop_due(now_ms):
            task()
        return self._result_builder.build(None)


def _java_length(text: str) -> int:
    """Despite its name, Kafka's offset.metadata.max.bytes counts UTF-16 code units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2
