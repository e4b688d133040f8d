"""Manages a shard's streams groups."""

from collections.abc import Mapping
from typing import ClassVar

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.states import ClassicGroupState as ClassicState
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import JOIN_EPOCH
from wirebroker.coordinator.groups.streams import membership, records, timers
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.heartbeat import HeartbeatHandler, StreamsHeartbeatResult
from wirebroker.coordinator.groups.streams.requests import Heartbeat
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult
from wirebroker.protocol.schema import Message


class StreamsGroupManager:
    RECORDS: ClassVar[Mapping[type[Message], type[Message]]] = records.VALUE_CLASSES

    def __init__(self, context: GroupContext) -> None:
        self._context = context
        self._groups = context.groups

    def group(self, group_id: str) -> StreamsGroup:
        return self._context.find(StreamsGroup, group_id)

    def heartbeat(self, heartbeat: Heartbeat) -> CoordinatorResult[StreamsHeartbeatResult]:
        request = heartbeat.request
        if request.member_epoch < JOIN_EPOCH:
            outcome = StreamsHeartbeatResult(
                membership.leave(self.group(request.group_id), request)
            )
        else:
            outcome = self._handler_for(heartbeat).run()
        return self._context.result_builder.build(outcome)

    def _handler_for(self, heartbeat: Heartbeat) -> HeartbeatHandler:
        group_id = heartbeat.request.group_id
        found = self._groups.get(group_id)
        if heartbeat.is_joining and found is None:
            self._context.capacity.check_groups(len(self._groups) + 1)
            return HeartbeatHandler(StreamsGroup(group_id, self._context), heartbeat)
        is_unused = isinstance(found, ClassicGroup) and found.state is ClassicState.EMPTY
        if heartbeat.is_joining and found and is_unused:
            # A stopped application may restart with this protocol and keep its offsets.
            return HeartbeatHandler(
                StreamsGroup(group_id, self._context), heartbeat, found.tombstones()
            )
        return HeartbeatHandler(self.group(group_id), heartbeat)

    def replay(self, record: CoordinatorRecord) -> None:
        key = record.key
        assert isinstance(key, records.GroupKey | records.MemberKey)
        group = self._groups.get(key.group_id)
        if not isinstance(group, StreamsGroup):
            if record.value is None:
                return
            # Replaces any classic group that was created by replaying earlier offset commits.
            group = self._groups[key.group_id] = StreamsGroup(key.group_id, self._context)
        if isinstance(key, records.EpochKey) and record.value is None:
            del self._groups[group.id]
            group.memory_usage.release()
            timers.cancel_initial_delay(group)
            return
        group.replay(record)
        is_removal = isinstance(key, records.MemberMetadataKey) and record.value is None
        if not self._context.is_loading and (
            is_removal or isinstance(key, records.CurrentAssignmentKey)
        ):
            assert isinstance(key, records.MemberKey)
            timers.update_member_timeouts(group, key.member_id)

    def on_loaded(self) -> None:
        for group in self._context.groups_of_type(StreamsGroup):
            group.members.drop_orphan_assignments()
            for member in group.members:
                timers.update_member_timeouts(group, member.id)

    def on_metadata_update(self) -> None:
        """Nothing to do: a group checks its topics on its next heartbeat."""
