"""A classic group: its rebalances, generations and timers, and what each state allows.

A rebalance has a join phase (JoinGroup), which ends by starting the next generation, and a sync
phase (SyncGroup), which distributes the leader's assignment. All of this is soft state. A snapshot
is written to the log whenever the group becomes Stable or Empty.
"""

import logging
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

from wirebroker.coordinator.groups.classic import records
from wirebroker.coordinator.groups.classic.members import ClassicMember, ClassicMembers
from wirebroker.coordinator.groups.classic.states import (
    TRANSITIONS,
    ClassicGroupEvent,
    ClassicGroupState,
)
from wirebroker.coordinator.groups.classic.subscriptions import (
    CONSUMER_PROTOCOL_TYPE,
    SubscribedTopics,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import Group, OffsetCommit, RequestingMember
from wirebroker.coordinator.groups.member_timeouts import TimeoutKind
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, sync_group
from wirebroker.protocol.messages.group_records import GroupMetadataValue

logger = logging.getLogger("wirebroker.coordinator")

_UNKNOWN_TIME = -1
_MIN_EXTENSION_MS = 100  # A rebalance timeout of 0 must not cause a busy loop.


class ClassicGroup:
    TYPE: ClassVar[str] = "classic"

    def __init__(self, group_id: str, context: GroupContext) -> None:
        self.id = group_id
        self.context = context
        self.state = ClassicGroupState.EMPTY
        self.generation = 0
        self.protocol_type = ""  # Empty if the group only stores offsets and never had a member.
        self.protocol: str | None = None
        self.members = ClassicMembers(context)
        self._state_since_ms = _UNKNOWN_TIME
        self._subscriptions: SubscribedTopics | None = None
        # New members extend the initial rebalance delay, but not past this time.
        self._initial_delay_until_ms: int | None = None
        self._new_member_added = False
        self._needs_rebalance = False

    @classmethod
    def from_snapshot(
        cls, group_id: str, stored: GroupMetadataValue, context: GroupContext
    ) -> Self:
        group = cls(group_id, context)
        group.state = ClassicGroupState.STABLE if stored.members else ClassicGroupState.EMPTY
        group.generation, group._state_since_ms = stored.generation, stored.current_state_timestamp
        group.protocol_type, group.protocol = stored.protocol_type, stored.protocol
        for each in stored.members:
            group.members.add(
                records.read_member(each, group.protocol or "", group.on_session_timeout)
            )
        group.members.leader = group.members.get(stored.leader or "") or group.members.leader
        group._needs_rebalance = bool(stored.members) and stored.leader is None
        group._update_subscriptions()
        return group

    def resume(self) -> None:
        """After loading, give each member a full session timeout to find the new coordinator."""
        for member in self.members:
            self.renew_session(member)
        if self._needs_rebalance or len(self.members) > self.context.settings.group_max_size:
            self.rebalance()

    def init_downgraded(self, generation: int, protocol: str) -> None:
        """Become Stable, with the members already copied from a downgraded consumer group."""
        self.state, self._state_since_ms = ClassicGroupState.STABLE, self.context.clock.wall_ms()
        self.generation, self.protocol = generation, protocol
        self.protocol_type = CONSUMER_PROTOCOL_TYPE
        self._update_subscriptions()
        self.resume()

    def replace_group(self, old_group: Group, undo: Callable[[], None] | None = None) -> None:
        """Take over the id and offsets of a group of another type, if the write succeeds."""

        def roll_back() -> None:
            del self.context.pending_conversions[self.id]
            self.tear_down()
            if undo:
                undo()

        if old_group.is_removable:  # A first rebalance is not stored until it has an assignment.
            snapshot = GroupMetadataValue("", 0, None, None, self.context.clock.wall_ms())
        else:
            snapshot = self._snapshot()
            if self.state is not ClassicGroupState.STABLE:
                # Makes the next coordinator restart the rebalance on loading.
                snapshot.leader = None
        self.context.pending_conversions[self.id] = self
        record = records.group_record(self.id, snapshot)
        self.context.result_builder.add_records(*old_group.tombstones(), record, undo=roll_back)

    def fail_waiting_requests(self) -> None:
        """Make waiting members retry, because the group is being upgraded to a consumer group."""
        for member in self.members:
            self.fail_request_of(member, ErrorCode.REBALANCE_IN_PROGRESS, member.id)
            self.renew_session(member)

    def tear_down(self) -> None:
        """Cancel the group's timers and release its members' share of the shard's capacity."""
        for task in (self._on_initial_delay, self._complete_join, self._expire_pending_sync):
            self.context.timers.cancel(task)
        for member in list(self.members):
            self.members.remove(member)
        for member_id in list(self.members.pending):
            self.members.remove_pending(member_id)

    def write_snapshot(self, undo: Callable[[], None] | None = None) -> None:
        self.context.result_builder.add_records(
            records.group_record(self.id, self._snapshot()), undo=undo
        )

    def _snapshot(self) -> GroupMetadataValue:
        leader = self.members.leader
        return GroupMetadataValue(
            self.protocol_type,
            self.generation,
            self.protocol,
            leader.id if leader else None,
            self._state_since_ms,
            [records.member_value(member, self.protocol or "") for member in self.members],
        )

    def _transition(self, event: ClassicGroupEvent) -> None:
        self.state = TRANSITIONS[self.state, event]
        self._state_since_ms = self.context.clock.wall_ms()

    def rebalance(self) -> None:
        """After a membership or metadata change: start a rebalance, or try to complete its join."""
        if self.state is ClassicGroupState.EMPTY:
            self._prepare_initial_rebalance()
            return
        if self.state is ClassicGroupState.COMPLETING_REBALANCE:
            self._clear_assignments()
        if self.state is not ClassicGroupState.PREPARING_REBALANCE:
            self._transition(ClassicGroupEvent.REBALANCE_STARTED)
            self.context.timers.cancel(self._expire_pending_sync)
            self.context.schedule(self.members.rebalance_timeout_ms, self._complete_join)
            for member in self.members:
                self._complete_sync(member, _sync_error(ErrorCode.REBALANCE_IN_PROGRESS))
        self.maybe_complete_join()

    def _prepare_initial_rebalance(self) -> None:
        self._transition(ClassicGroupEvent.REBALANCE_STARTED)
        delay_ms = self.context.settings.group_initial_rebalance_delay_ms
        if delay_ms > 0:
            now_ms = self.context.clock.monotonic_ms()
            self._initial_delay_until_ms = now_ms + self.members.rebalance_timeout_ms
            self._new_member_added = False
            self.context.schedule(delay_ms, self._on_initial_delay)
        else:
            self._complete_join()

    def _on_initial_delay(self) -> None:
        left_ms = (self._initial_delay_until_ms or 0) - self.context.clock.monotonic_ms()
        if self._new_member_added and left_ms > 0:
            self._new_member_added = False
            delay_ms = self.context.settings.group_initial_rebalance_delay_ms
            self.context.schedule(min(delay_ms, left_ms), self._on_initial_delay)
        else:
            self._initial_delay_until_ms = None
            self._complete_join()

    def maybe_complete_join(self) -> None:
        in_join_phase = (
            self.state is ClassicGroupState.PREPARING_REBALANCE
            and self._initial_delay_until_ms is None
        )
        if in_join_phase and self.members.all_joined:
            self._complete_join()

    def _complete_join(self) -> None:
        """End the join phase: remove dynamic members that did not rejoin, start a generation."""
        members = self.members
        self.context.timers.cancel(self._complete_join)
        for member in list(members):
            if member not in members.awaiting_join and member.instance_id is None:
                self.remove_member(member, Reason.REBALANCE_TIMEOUT, TimeoutKind.JOIN.value)
        if not members:
            self._start_next_generation(ClassicGroupEvent.JOIN_COMPLETED_EMPTY, None)
            self.write_snapshot()
            self._note_stable()
        elif (
            not members.awaiting_join
        ):  # Only static members remain, until their session timeouts expire.
            extension_ms = max(members.rebalance_timeout_ms, _MIN_EXTENSION_MS)
            self.context.schedule(extension_ms, self._complete_join)
        else:
            if members.leader not in members.awaiting_join:
                members.leader = next(iter(members.awaiting_join))
            self._start_next_generation(
                ClassicGroupEvent.JOIN_COMPLETED, members.select_protocol(self.protocol)
            )
            for member in members:
                if response := members.awaiting_join.pop(member, None):
                    response.complete(self.join_response(member))
                member.is_new, member.is_pending_sync = False, True
                self.renew_session(member)
            self.context.schedule(members.rebalance_timeout_ms, self._expire_pending_sync)

    def _start_next_generation(self, event: ClassicGroupEvent, protocol: str | None) -> None:
        self._transition(event)
        self.generation += 1
        self.protocol = protocol
        self._update_subscriptions()

    def join_response(self, member: ClassicMember) -> join_group.Response:
        leader, protocol = self.members.leader, self.protocol
        assert leader is not None
        assert protocol is not None
        return join_group.Response(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=protocol,
            leader=leader.id,
            member_id=member.id,
            members=[
                join_group.JoinGroupResponseMember(
                    m.id, m.instance_id, m.parameters.protocols[protocol]
                )
                for m in (self.members if member is leader else ())
            ],
        )

    def add_member(self, member: ClassicMember) -> None:
        self.members.add(member)
        member.is_new = self._new_member_added = True

    def assign(self, assignments: dict[str, bytes]) -> None:
        self._transition(ClassicGroupEvent.ASSIGNED)
        for member in self.members:
            member.assignment = assignments.get(member.id, b"")
            self._complete_sync(member, self.sync_response(member))
        self.write_snapshot(undo=self._rebalance_unassigned)
        self._note_stable()

    def _rebalance_unassigned(self) -> None:
        self._clear_assignments()
        self.rebalance()

    def _clear_assignments(self) -> None:
        for member in self.members:
            member.assignment = b""

    def sync_response(self, member: ClassicMember) -> sync_group.Response:
        return sync_group.Response(
            protocol_type=self.protocol_type,
            protocol_name=self.protocol,
            assignment=member.assignment,
        )

    def _complete_sync(self, member: ClassicMember, reply: sync_group.Response) -> None:
        if member.awaiting_sync:
            member.awaiting_sync.complete(reply)
            member.awaiting_sync = None
            self.renew_session(member)

    def _expire_pending_sync(self) -> None:
        if late := [member for member in self.members if member.is_pending_sync]:
            for member in late:
                self.remove_member(member, Reason.REBALANCE_TIMEOUT, TimeoutKind.SYNC.value)
            self.rebalance()

    def heartbeat(self, sender: RequestingMember) -> ErrorCode:
        self.renew_session(self.validate_member(sender))
        in_join_phase = self.state is ClassicGroupState.PREPARING_REBALANCE
        return ErrorCode.REBALANCE_IN_PROGRESS if in_join_phase else ErrorCode.NONE

    def renew_session(self, member: ClassicMember) -> None:
        self.context.schedule(member.parameters.session_timeout_ms, member.session_timer)

    def on_session_timeout(self, member: ClassicMember) -> None:
        """Remove the member, unless it is an existing member waiting for a response.

        A waiting member cannot heartbeat. Its session timeout restarts with the response.
        """
        if member.is_new or not (member.awaiting_sync or member in self.members.awaiting_join):
            self.remove_member(member, Reason.SESSION_EXPIRED)
            self.rebalance()

    def note_cause(self, cause: Cause) -> None:
        self.context.rebalances.note(self, self.generation + 1, cause)

    def _note_stable(self) -> None:
        context = self.context
        context.rebalances.complete(self, self.generation, len(self.members), context.image)

    def remove_member(
        self, member: ClassicMember, reason: Reason, detail: str | None = None
    ) -> None:
        if reason is not Reason.LEFT:
            usual = (
                TimeoutKind.SESSION.value if reason is Reason.SESSION_EXPIRED else "it was evicted"
            )
            logger.info("Removed %r from group %r: %s.", member.id, self.id, detail or usual)
        self.note_cause(Cause(reason, member.client.id, member.id, detail))
        self.fail_request_of(member, ErrorCode.UNKNOWN_MEMBER_ID)
        self.members.remove(member)

    def fail_request_of(self, member: ClassicMember, code: ErrorCode, member_id: str = "") -> None:
        """Fail the member's waiting JoinGroup or SyncGroup."""
        if response := self.members.awaiting_join.pop(member, None):
            response.complete(join_group.Response(error_code=code, member_id=member_id))
        self._complete_sync(member, _sync_error(code))

    def validate_member(self, sender: RequestingMember) -> ClassicMember:
        member = self.members.validate(sender.member_id, sender.instance_id)
        if sender.generation != self.generation:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION, f"The generation is {self.generation}.")
        return member

    def validate_offset_commit(self, commit: OffsetCommit) -> None:
        sender, is_transactional = commit.sender, commit.is_transactional
        if sender.generation < 0:
            # Before KIP-447, a transactional commit did not name the member.
            is_anonymous = not sender.member_id and sender.instance_id is None
            if self.state is ClassicGroupState.EMPTY or (is_transactional and is_anonymous):
                return
        member = self.validate_member(sender)
        if not is_transactional:
            if self.state is ClassicGroupState.COMPLETING_REBALANCE:
                raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "The assignment is not yet known.")
            self.renew_session(member)

    def validate_offset_fetch(self, member_id: str | None, member_epoch: int) -> None:
        """Anyone may read a classic group's offsets."""

    def validate_offset_delete(self) -> None:
        if (
            not self.uses_consumer_protocol
        ):  # The subscriptions of other protocol types are unknown.
            self.check_empty()

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        return [records.group_tombstone(self.id)]

    def check_empty(self) -> None:
        if self.state is not ClassicGroupState.EMPTY:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    @property
    def is_removable(self) -> bool:
        return self.state is ClassicGroupState.EMPTY and not self.members.pending

    @property
    def uses_consumer_protocol(self) -> bool:
        return self.protocol_type == CONSUMER_PROTOCOL_TYPE

    def _update_subscriptions(self) -> None:
        metadata = [member.parameters.protocols[self.protocol or ""] for member in self.members]
        self._subscriptions = SubscribedTopics(metadata) if self.uses_consumer_protocol else None

    def is_subscribed_to(self, topic: str) -> bool:
        if self._subscriptions is None:
            return self.uses_consumer_protocol
        return self._subscriptions.may_include(topic)

    def retention_start_ms(self, topic: str, committed_ms: int) -> int | None:
        if self.state is ClassicGroupState.EMPTY:
            had_members = self.protocol_type and self._state_since_ms != _UNKNOWN_TIME
            return self._state_since_ms if had_members else committed_ms
        is_known = self.state is ClassicGroupState.STABLE and self.uses_consumer_protocol
        return committed_ms if is_known and not self.is_subscribed_to(topic) else None


def _sync_error(code: ErrorCode) -> sync_group.Response:
    return sync_group.Response(error_code=code)
