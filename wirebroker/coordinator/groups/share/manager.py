"""Manages a shard's share groups."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import ClassVar, NamedTuple

from wirebroker.config.share_views import ShareMembershipSettings, ShareSettings
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import JOIN_EPOCH, LEAVE_EPOCH
from wirebroker.coordinator.groups.member_timeouts import MemberTimeout, TimeoutKind
from wirebroker.coordinator.groups.share import heartbeat
from wirebroker.coordinator.groups.share.assignor import partitions_in
from wirebroker.coordinator.groups.share.group import MemberMetadata, ShareGroup, ShareMember
from wirebroker.coordinator.groups.share.partition_metadata import (
    InitializationPlan,
    StatePartitionMetadata,
)
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import share_group_describe
from wirebroker.protocol.messages import share_group_heartbeat as wire
from wirebroker.protocol.messages import share_group_records as stored
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicIdPartition

_RETRY_MS = 1000

_MemberKey = (
    stored.ShareGroupMemberMetadataKey
    | stored.ShareGroupTargetAssignmentMemberKey
    | stored.ShareGroupCurrentMemberAssignmentKey
)
_GroupKey = (
    stored.ShareGroupMetadataKey
    | stored.ShareGroupTargetAssignmentMetadataKey
    | stored.ShareGroupStatePartitionMetadataKey
)


class ShareHeartbeatResult(NamedTuple):
    response: wire.Response
    needs_state: bool = False


class _SessionTimeout(MemberTimeout):
    def fence_member(self, undo: Callable[[], None]) -> bool:
        context, group = self.context, self.context.groups.get(self.group_id)
        if not (isinstance(group, ShareGroup) and self.member_id in group.members):
            return False
        records = heartbeat.leave(group, group.members[self.member_id], context.image)
        context.result_builder.add_records(*records, undo=undo)
        return True


class ShareGroupManager:
    RECORDS: ClassVar[Mapping[type[Message], type[Message]]] = {
        stored.ShareGroupMetadataKey: stored.ShareGroupMetadataValue,
        stored.ShareGroupMemberMetadataKey: stored.ShareGroupMemberMetadataValue,
        stored.ShareGroupTargetAssignmentMetadataKey: (
            stored.ShareGroupTargetAssignmentMetadataValue
        ),
        stored.ShareGroupTargetAssignmentMemberKey: stored.ShareGroupTargetAssignmentMemberValue,
        stored.ShareGroupCurrentMemberAssignmentKey: stored.ShareGroupCurrentMemberAssignmentValue,
        stored.ShareGroupStatePartitionMetadataKey: stored.ShareGroupStatePartitionMetadataValue,
    }

    def __init__(self, context: GroupContext) -> None:
        self._context = context
        self._groups: dict[str, ShareGroup] = {}
        self._groups_to_clean: list[str] = []

    def heartbeat(
        self, request: wire.Request, client_id: str, host: str
    ) -> CoordinatorResult[ShareHeartbeatResult]:
        context, member_id, epoch = self._context, request.member_id, request.member_epoch
        is_joining = epoch == JOIN_EPOCH
        group = (
            self._existing_or_new(request.group_id) if is_joining else self._get(request.group_id)
        )
        if epoch == LEAVE_EPOCH:
            records = heartbeat.leave(group, _member_of(group, member_id), context.image)
            return CoordinatorResult(
                ShareHeartbeatResult(wire.Response(member_id=member_id, member_epoch=epoch)),
                records,
            )
        member = self._validate_member(group, member_id, epoch)
        topics, before = request.subscribed_topic_names, member.metadata
        metadata = MemberMetadata(
            request.rack_id or before.rack_id,
            client_id,
            host,
            before.topics if topics is None else sorted(set(topics)),
        )
        if metadata != before:
            held_bytes = before.size_bytes if member_id in group.members else 0
            context.capacity.check_member_bytes(metadata.size_bytes - held_bytes)
        settings = context.group_settings(ShareMembershipSettings, group.id)
        interval_ms = settings.share_assignment_interval_ms
        outcome = heartbeat.compute_changes(context, group, member, metadata, interval_ms)
        if member_id in group.members:
            self._session_timeout(group, member).set(settings.share_session_timeout_ms)
        response = wire.Response(
            member_id=member_id,
            member_epoch=outcome.member_epoch,
            heartbeat_interval_ms=settings.share_heartbeat_interval_ms,
        )
        # A member with an old epoch missed a response, and so its assignment.
        if topics is not None or outcome.assigned != member.assigned or epoch != member.epoch:
            assigned = [wire.TopicPartitions(*each) for each in outcome.assigned.items()]
            response.assignment = wire.Assignment(assigned)
        return CoordinatorResult(
            ShareHeartbeatResult(response, outcome.needs_state), outcome.records
        )

    def _validate_member(self, group: ShareGroup, member_id: str, epoch: int) -> ShareMember:
        max_size = self._context.broker_settings.view(ShareSettings).group_share_max_size
        if member_id not in group.members and len(group.members) >= max_size:
            message = f"The share group has group.share.max.size ({max_size}) members."
            raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
        if epoch == JOIN_EPOCH:
            return group.members.get(member_id) or ShareMember(member_id)
        member = _member_of(group, member_id)
        if epoch not in (member.epoch, member.previous_epoch):
            message = f"The member is at epoch {member.epoch}, not {epoch}. It must rejoin."
            raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)
        return member

    def _session_timeout(self, group: ShareGroup, member: ShareMember) -> _SessionTimeout:
        return _SessionTimeout(self._context, group.id, member.id, TimeoutKind.SESSION)

    def _start_session(self, group: ShareGroup, member: ShareMember) -> None:
        settings = self._context.group_settings(ShareMembershipSettings, group.id)
        self._session_timeout(group, member).set(settings.share_session_timeout_ms)

    def _get(self, group_id: str) -> ShareGroup:
        return self._context.find(ShareGroup, group_id)

    def _existing_or_new(self, group_id: str) -> ShareGroup:
        if group_id in self._context.groups:
            return self._get(group_id)
        self._context.capacity.check_groups(len(self._context.groups) + 1)
        return ShareGroup(group_id)

    def describe(self, group_id: str) -> share_group_describe.DescribedGroup:
        return self._get(group_id).describe(self._context.image)

    def has_state(self, group_id: str) -> bool:
        return group_id in self._groups and bool(self._groups[group_id].state_partitions.topic_ids)

    def initialized(self, group_id: str) -> list[TopicIdPartition]:
        group = self._groups.get(group_id)
        return partitions_in(group.state_partitions.initialized) if group else []

    def plan_initialization(self, group_id: str) -> CoordinatorResult[InitializationPlan]:
        group = self._get(group_id)
        subscriptions = heartbeat.TopicSubscribers(
            heartbeat.metadata_by_member(group), self._context.image
        )
        offsets = subscriptions.uninitialized(group)
        records = self._state_partition_records(
            group, group.state_partitions.with_initializing(offsets)
        )
        return CoordinatorResult(InitializationPlan(group.epoch, offsets), records)

    def plan_reset(
        self, group_id: str, offsets: Mapping[TopicIdPartition, int]
    ) -> CoordinatorResult[InitializationPlan]:
        """Bumps the group epoch, which is the state epoch, to fence writes of the old state."""
        group = self._existing_or_new(group_id)
        group.check_empty()
        records = self._state_partition_records(
            group, group.state_partitions.with_initializing(offsets)
        )
        if group.state_partitions.topic_ids.keys().isdisjoint(topic_id for topic_id, _ in offsets):
            return CoordinatorResult(InitializationPlan(group.epoch, offsets), records)
        records.append(group.epoch_record(group.metadata_hash))
        return CoordinatorResult(InitializationPlan(group.epoch + 1, offsets), records)

    def complete_initialization(
        self, group_id: str, partition_ids: Collection[TopicIdPartition], *, is_fenced: bool
    ) -> CoordinatorResult[None]:
        group = self._get(group_id)
        records = self._state_partition_records(
            group, group.state_partitions.with_initialized(partition_ids)
        )
        if is_fenced:  # By state left by a deleted group with this id. Bumps will pass its epoch.
            records.append(group.epoch_record(group.metadata_hash))
        return CoordinatorResult(None, records)

    def plan_deletion(
        self, group_id: str, topic_ids: Collection[bytes] | None
    ) -> CoordinatorResult[list[TopicIdPartition]]:
        """Mark those topics, or all if None, as being deleted. Returns their partitions."""
        group, image = self._get(group_id), self._context.image
        group.check_empty()
        known = group.state_partitions.topic_ids
        to_delete = dict.fromkeys(
            t for t in (known if topic_ids is None else topic_ids) if t in known
        )
        topics = [image.topics[image.topic_names[t]] for t in to_delete if t in image.topic_names]
        partition_ids = [
            (topic.id, index) for topic in topics for index in range(len(topic.partitions))
        ]
        state_partitions = group.state_partitions.with_deleting(to_delete)
        return CoordinatorResult(
            partition_ids, [state_partitions.record(group_id, image)] if to_delete else ()
        )

    def complete_deletion(
        self, group_id: str, topic_ids: Collection[bytes]
    ) -> CoordinatorResult[None]:
        group = self._get(group_id)
        done = set(topic_ids).intersection(group.state_partitions.deleting)
        return CoordinatorResult(
            None, self._state_partition_records(group, group.state_partitions.without(done))
        )

    def _state_partition_records(
        self, group: ShareGroup, state_partitions: StatePartitionMetadata
    ) -> list[CoordinatorRecord]:
        if state_partitions == group.state_partitions:
            return []
        growth = state_partitions.partition_entries - group.state_partitions.partition_entries
        self._context.capacity.check_assigned(growth)
        return [state_partitions.record(group.id, self._context.image)]

    def replay(self, record: CoordinatorRecord) -> None:
        key, value, _ = record
        assert isinstance(key, _MemberKey | _GroupKey)
        group = self._groups.get(key.group_id)
        if group is None:
            if value is None:
                return
            group = ShareGroup(key.group_id)
            self._groups[group.id] = self._context.groups[group.id] = group
        group.checked_image_version = None
        if isinstance(key, _MemberKey):
            self._replay_member(group, key, value)
        elif isinstance(value, stored.ShareGroupMetadataValue):
            group.epoch, group.metadata_hash = value.epoch, value.metadata_hash
        elif isinstance(value, stored.ShareGroupTargetAssignmentMetadataValue):
            group.assignment_epoch = value.assignment_epoch
            group.assignment_timestamp_ms = value.assignment_timestamp
        elif isinstance(value, stored.ShareGroupStatePartitionMetadataValue):
            before, group.state_partitions = (
                group.state_partitions,
                StatePartitionMetadata.of(value),
            )
            growth = group.state_partitions.partition_entries - before.partition_entries
            self._context.capacity.assigned += growth
        elif isinstance(key, stored.ShareGroupMetadataKey):  # The group's last tombstone.
            self._drop(group)

    def _replay_member(self, group: ShareGroup, key: _MemberKey, value: Message | None) -> None:
        member, capacity = group.members.get(key.member_id), self._context.capacity
        if value is None:
            # Its last tombstone.
            if member and isinstance(key, stored.ShareGroupMemberMetadataKey):
                self._drop_member(group, member)
            return
        if member is None:
            member = group.members[key.member_id] = ShareMember(key.member_id)
            capacity.member_bytes += member.metadata.size_bytes
            if not self._context.is_loading:
                self._start_session(group, member)
        capacity.assigned -= member.partition_entries
        if isinstance(value, stored.ShareGroupMemberMetadataValue):
            topics = sorted(value.subscribed_topic_names)
            metadata = MemberMetadata(value.rack_id, value.client_id, value.client_host, topics)
            capacity.member_bytes += metadata.size_bytes - member.metadata.size_bytes
            member.metadata = metadata
        elif isinstance(value, stored.ShareGroupTargetAssignmentMemberValue):
            member.target = {t.topic_id: sorted(t.partitions) for t in value.topic_partitions}
        elif isinstance(value, stored.ShareGroupCurrentMemberAssignmentValue):
            member.epoch, member.previous_epoch = value.member_epoch, value.previous_member_epoch
            member.assigned = {t.topic_id: sorted(t.partitions) for t in value.assigned_partitions}
        capacity.assigned += member.partition_entries

    def _drop_member(self, group: ShareGroup, member: ShareMember) -> None:
        del group.members[member.id]
        self._context.capacity.member_bytes -= member.metadata.size_bytes
        self._context.capacity.assigned -= member.partition_entries
        self._session_timeout(group, member).cancel()

    def _drop(self, group: ShareGroup) -> None:
        for member in list(group.members.values()):
            self._drop_member(group, member)
        self._context.capacity.assigned -= group.state_partitions.partition_entries
        del self._groups[group.id]
        if self._context.groups.get(group.id) is group:
            del self._context.groups[group.id]

    def on_loaded(self) -> None:
        for group in self._groups.values():
            for member in group.members.values():
                self._start_session(group, member)

    def on_metadata_update(self) -> None:
        names = self._context.image.topic_names
        self._groups_to_clean = [
            group.id
            for group in self._groups.values()
            if any(topic_id not in names for topic_id in group.state_partitions.topic_ids)
        ]
        if self._groups_to_clean:
            self._context.schedule(0, self._forget_deleted_topics)

    def _forget_deleted_topics(self) -> None:
        """Handles one group per call, to keep the batch small."""
        context = self._context
        if self._groups_to_clean and (group := self._groups.get(self._groups_to_clean.pop())):
            record = group.state_partitions.record(group.id, context.image)
            context.result_builder.add_records(
                record, undo=partial(context.schedule, _RETRY_MS, self.on_metadata_update)
            )
        if self._groups_to_clean:
            context.schedule(0, self._forget_deleted_topics)


def _member_of(group: ShareGroup, member_id: str) -> ShareMember:
    member = group.members.get(member_id)
    if member is None:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, f"The group has no member {member_id!r}.")
    return member
