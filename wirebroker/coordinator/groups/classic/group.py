"""A classic group: its rounds, its timers, and what its members may do in each state.

All of it is soft state. The log gets a snapshot whenever the group settles, as Stable or Empty.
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
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, sync_group
from wirebroker.protocol.messages.group_records import GroupMetadataValue

logger = logging.getLogger("wirebroker.coordinator")

_UNKNOWN_TIME = -1
_MIN_EXTENSION_MS = 100  # A rebalance time-out of 0 must not make a round spin.


class ClassicGroup:
    TYPE: ClassVar[str] = "classic"

    def __init__(self, group_id: str, context: GroupContext) -> None:
        self.id = group_id
        self.context = context
        self.state = ClassicGroupState.EMPTY
        self.generation = 0
        self.protocol_type = ""  # Empty if it has never had a member, and only keeps offsets.
        self.protocol: str | None = None
        self.roster = ClassicMembers(context)
        self._state_since_ms = _UNKNOWN_TIME
        self._subscriptions: SubscribedTopics | None = None
        # A first round stays open for as long as newcomers keep coming, but not past this.
        self._gathering_until_ms: int | None = None
        self._has_newcomer = False
        self._owes_round = False

    @classmethod
    def restored(cls, group_id: str, stored: GroupMetadataValue, context: GroupContext) -> Self:
        group = cls(group_id, context)
        group.state = ClassicGroupState.STABLE if stored.members else ClassicGroupState.EMPTY
        group.generation, group._state_since_ms = stored.generation, stored.current_state_timestamp
        group.protocol_type, group.protocol = stored.protocol_type, stored.protocol
        for each in stored.members:
            group.roster.add(records.restored_member(each, group.protocol or "", group.on_silence))
        group.roster.leader = group.roster.get(stored.leader or "") or group.roster.leader
        group._owes_round = bool(stored.members) and stored.leader is None
        group._note_subscriptions()
        return group

    def resume(self) -> None:
        """After loading, every member has a whole session in which to find its coordinator."""
        for member in self.roster:
            self.keep_alive(member)
        if self._owes_round or len(self.roster) > self.context.settings.group_max_size:
            self.rebalance()

    def adopt(self, generation: int, protocol: str) -> None:
        """The roster has been filled from a consumer group."""
        self.state, self._state_since_ms = ClassicGroupState.STABLE, self.context.clock.wall_ms()
        self.generation, self.protocol = generation, protocol
        self.protocol_type = CONSUMER_PROTOCOL_TYPE
        self._note_subscriptions()
        self.resume()

    def succeed(self, predecessor: Group, undo: Callable[[], None] | None = None) -> None:
        """Takes over the id and the offsets of a group of another kind, if the write succeeds."""

        def abdicate() -> None:
            del self.context.heirs[self.id]
            self.dissolve()
            if undo:
                undo()

        if predecessor.is_vacant:  # A first round leaves no trace until it has an assignment.
            snapshot = GroupMetadataValue("", 0, None, None, self.context.clock.wall_ms())
        else:
            snapshot = self._snapshot()
            if self.state is not ClassicGroupState.STABLE:
                snapshot.leader = None  # So that whoever loads it opens the round again.
        self.context.heirs[self.id] = self
        record = records.group_record(self.id, snapshot)
        self.context.outbox.store(*predecessor.tombstones(), record, undo=abdicate)

    def dismiss_waiters(self) -> None:
        """The group is about to become a consumer group, which they must ask anew."""
        for member in self.roster:
            self.turn_away(member, ErrorCode.REBALANCE_IN_PROGRESS, member.id)
            self.keep_alive(member)

    def dissolve(self) -> None:
        for alarm in (self._gather, self._close_round, self._evict_unsynced):
            self.context.alarms.cancel(alarm)
        for member in list(self.roster):
            self.roster.remove(member)
        for member_id in list(self.roster.promised):
            self.roster.withdraw_promise(member_id)

    def store(self, undo: Callable[[], None] | None = None) -> None:
        self.context.outbox.store(records.group_record(self.id, self._snapshot()), undo=undo)

    def _snapshot(self) -> GroupMetadataValue:
        leader = self.roster.leader
        return GroupMetadataValue(
            self.protocol_type,
            self.generation,
            self.protocol,
            leader.id if leader else None,
            self._state_since_ms,
            [records.stored_member(member, self.protocol or "") for member in self.roster],
        )

    def _move(self, event: ClassicGroupEvent) -> None:
        self.state = TRANSITIONS[self.state, event]
        self._state_since_ms = self.context.clock.wall_ms()

    def rebalance(self) -> None:
        """The members or their terms have changed: open a round, or see if the open one is full."""
        if self.state is ClassicGroupState.EMPTY:
            self._open_first_round()
            return
        if self.state is ClassicGroupState.COMPLETING_REBALANCE:
            self._clear_assignments()
        if self.state is not ClassicGroupState.PREPARING_REBALANCE:
            self._move(ClassicGroupEvent.REBALANCE_STARTED)
            self.context.alarms.cancel(self._evict_unsynced)
            self.context.call_in(self.roster.rebalance_timeout_ms, self._close_round)
            for member in self.roster:
                self._answer_sync(member, _sync_refusal(ErrorCode.REBALANCE_IN_PROGRESS))
        self.close_round_if_full()

    def _open_first_round(self) -> None:
        self._move(ClassicGroupEvent.REBALANCE_STARTED)
        delay_ms = self.context.settings.group_initial_rebalance_delay_ms
        if delay_ms > 0:
            now_ms = self.context.clock.monotonic_ms()
            self._gathering_until_ms = now_ms + self.roster.rebalance_timeout_ms
            self._has_newcomer = False
            self.context.call_in(delay_ms, self._gather)
        else:
            self._close_round()

    def _gather(self) -> None:
        left_ms = (self._gathering_until_ms or 0) - self.context.clock.monotonic_ms()
        if self._has_newcomer and left_ms > 0:
            self._has_newcomer = False
            delay_ms = self.context.settings.group_initial_rebalance_delay_ms
            self.context.call_in(min(delay_ms, left_ms), self._gather)
        else:
            self._gathering_until_ms = None
            self._close_round()

    def close_round_if_full(self) -> None:
        is_open = (
            self.state is ClassicGroupState.PREPARING_REBALANCE and self._gathering_until_ms is None
        )
        if is_open and self.roster.has_everyone_joined:
            self._close_round()

    def _close_round(self) -> None:
        roster = self.roster
        self.context.alarms.cancel(self._close_round)
        for member in list(roster):
            if member not in roster.joined and member.instance_id is None:
                self.evict(member, "it did not join within the rebalance time-out")
        if not roster:
            self._begin_generation(ClassicGroupEvent.JOIN_COMPLETED_EMPTY, None)
            self.store()
        elif not roster.joined:  # Only static members, who stay until their sessions end.
            extension_ms = max(roster.rebalance_timeout_ms, _MIN_EXTENSION_MS)
            self.context.call_in(extension_ms, self._close_round)
        else:
            if roster.leader not in roster.joined:
                roster.leader = next(iter(roster.joined))
            self._begin_generation(ClassicGroupEvent.JOIN_COMPLETED, roster.vote(self.protocol))
            for member in roster:
                if answer := roster.joined.pop(member, None):
                    answer.give(self.join_reply(member))
                member.is_new, member.owes_sync = False, True
                self.keep_alive(member)
            self.context.call_in(roster.rebalance_timeout_ms, self._evict_unsynced)

    def _begin_generation(self, event: ClassicGroupEvent, protocol: str | None) -> None:
        self._move(event)
        self.generation += 1
        self.protocol = protocol
        self._note_subscriptions()

    def join_reply(self, member: ClassicMember) -> join_group.Response:
        leader, protocol = self.roster.leader, self.protocol
        assert leader is not None
        assert protocol is not None
        return join_group.Response(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=protocol,
            leader=leader.id,
            member_id=member.id,
            members=[
                join_group.JoinGroupResponseMember(m.id, m.instance_id, m.terms.protocols[protocol])
                for m in (self.roster if member is leader else ())
            ],
        )

    def admit(self, member: ClassicMember) -> None:
        self.roster.add(member)
        member.is_new = self._has_newcomer = True

    def assign(self, assignments: dict[str, bytes]) -> None:
        self._move(ClassicGroupEvent.ASSIGNED)
        for member in self.roster:
            member.assignment = assignments.get(member.id, b"")
            self._answer_sync(member, self.sync_reply(member))
        self.store(undo=self._rebalance_unassigned)

    def _rebalance_unassigned(self) -> None:
        self._clear_assignments()
        self.rebalance()

    def _clear_assignments(self) -> None:
        for member in self.roster:
            member.assignment = b""

    def sync_reply(self, member: ClassicMember) -> sync_group.Response:
        return sync_group.Response(
            protocol_type=self.protocol_type,
            protocol_name=self.protocol,
            assignment=member.assignment,
        )

    def _answer_sync(self, member: ClassicMember, reply: sync_group.Response) -> None:
        if member.sync:
            member.sync.give(reply)
            member.sync = None
            self.keep_alive(member)

    def _evict_unsynced(self) -> None:
        if late := [member for member in self.roster if member.owes_sync]:
            for member in late:
                self.evict(member, "it did not sync within the rebalance time-out")
            self.rebalance()

    def heartbeat(self, sender: RequestingMember) -> ErrorCode:
        self.keep_alive(self.authenticate(sender))
        is_open = self.state is ClassicGroupState.PREPARING_REBALANCE
        return ErrorCode.REBALANCE_IN_PROGRESS if is_open else ErrorCode.NONE

    def keep_alive(self, member: ClassicMember) -> None:
        self.context.call_in(member.terms.session_timeout_ms, member.session)

    def on_silence(self, member: ClassicMember) -> None:
        """One that waits for us cannot heartbeat. Its session begins anew with our answer."""
        if member.is_new or not (member.sync or member in self.roster.joined):
            self.evict(member, "its session timed out")
            self.rebalance()

    def evict(self, member: ClassicMember, reason: str | None = None) -> None:
        if reason:
            logger.info("Removed %r from group %r: %s.", member.id, self.id, reason)
        self.turn_away(member, ErrorCode.UNKNOWN_MEMBER_ID)
        self.roster.remove(member)

    def turn_away(self, member: ClassicMember, code: ErrorCode, member_id: str = "") -> None:
        """Refuse whatever it is waiting in."""
        if answer := self.roster.joined.pop(member, None):
            answer.give(join_group.Response(error_code=code, member_id=member_id))
        self._answer_sync(member, _sync_refusal(code))

    def authenticate(self, sender: RequestingMember) -> ClassicMember:
        member = self.roster.identify(sender.member_id, sender.instance_id)
        if sender.generation != self.generation:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION, f"The generation is {self.generation}.")
        return member

    def accept_commit(self, commit: OffsetCommit) -> None:
        sender, is_transactional = commit.sender, commit.is_transactional
        if sender.generation < 0:
            # Before KIP-447 a producer did not say for which member it committed.
            is_anonymous = not sender.member_id and sender.instance_id is None
            if self.state is ClassicGroupState.EMPTY or (is_transactional and is_anonymous):
                return
        member = self.authenticate(sender)
        if not is_transactional:
            if self.state is ClassicGroupState.COMPLETING_REBALANCE:
                raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "The assignment is not yet known.")
            self.keep_alive(member)

    def check_offset_reader(self, member_id: str | None, member_epoch: int) -> None:
        """Anyone may read a classic group's offsets."""

    def check_offsets_deletable(self) -> None:
        if not self.is_of_consumers:  # Nobody can tell what other members use.
            self.check_empty()

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        return [records.group_tombstone(self.id)]

    def check_empty(self) -> None:
        if self.state is not ClassicGroupState.EMPTY:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    @property
    def is_vacant(self) -> bool:
        return self.state is ClassicGroupState.EMPTY and not self.roster.promised

    @property
    def is_of_consumers(self) -> bool:
        return self.protocol_type == CONSUMER_PROTOCOL_TYPE

    def _note_subscriptions(self) -> None:
        metadata = [member.terms.protocols[self.protocol or ""] for member in self.roster]
        self._subscriptions = SubscribedTopics(metadata) if self.is_of_consumers else None

    def is_subscribed_to(self, topic: str) -> bool:
        if self._subscriptions is None:
            return self.is_of_consumers
        return self._subscriptions.may_include(topic)

    def unused_since(self, topic: str, committed_ms: int) -> int | None:
        if self.state is ClassicGroupState.EMPTY:
            had_members = self.protocol_type and self._state_since_ms != _UNKNOWN_TIME
            return self._state_since_ms if had_members else committed_ms
        is_known = self.state is ClassicGroupState.STABLE and self.is_of_consumers
        return committed_ms if is_known and not self.is_subscribed_to(topic) else None


def _sync_refusal(code: ErrorCode) -> sync_group.Response:
    return sync_group.Response(error_code=code)
