"""A streams group's session timeouts, rebalance timeouts and initial rebalance delay.

Member timeouts follow record replay, so they are set only for state that has been written.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import AWAY
from wirebroker.coordinator.groups.member_timeouts import MemberTimeout, TimeoutKind
from wirebroker.coordinator.groups.streams import target_assignment
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import MemberState
from wirebroker.coordinator.groups.streams.membership import removal
from wirebroker.coordinator.groups.streams.memory_usage import sizes_of
from wirebroker.protocol.errors import ApiError


class _StreamsMemberTimeout(MemberTimeout):
    def evict(self, undo: Callable[[], None]) -> bool:
        group = self.context.groups.get(self.group_id)
        if not (isinstance(group, StreamsGroup) and self.member_id in group.roster):
            return False
        self.context.outbox.store(*removal(group, self.member_id), undo=undo)
        return True


@dataclass(frozen=True, slots=True)
class _InitialRebalanceTask:
    """Ends the initial rebalance delay. Instances compare by value, so any one can cancel it."""

    context: GroupContext
    group_id: str

    def __call__(self) -> None:
        group = self.context.groups.get(self.group_id)
        if isinstance(group, StreamsGroup):
            _assign(group)


def renew_session(group: StreamsGroup, member_id: str, timeout_ms: int) -> None:
    _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.HEARTBEAT).set(timeout_ms)


def follow_member(group: StreamsGroup, member_id: str) -> None:
    """Set or cancel a member's timeouts to match its stored state."""
    session = _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.HEARTBEAT)
    revocation = _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.REVOKE)
    revocation.cancel()
    if member_id not in group.roster:
        session.cancel()
        return
    session.set_if_absent(group.settings.streams_session_timeout_ms)
    _, metadata, current, _ = group.roster[member_id]
    if current.phase is MemberState.REVOKING and current.epoch != AWAY:
        revocation.set(metadata.rebalance_timeout_ms)


def is_gathering(group: StreamsGroup) -> bool:
    """Whether the first assignment is being delayed so that more members can join."""
    return _InitialRebalanceTask(group.context, group.id) in group.context.alarms


def start_gathering(group: StreamsGroup, delay_ms: int) -> None:
    group.context.call_in(delay_ms, _InitialRebalanceTask(group.context, group.id))


def stop_gathering(group: StreamsGroup) -> None:
    group.context.alarms.cancel(_InitialRebalanceTask(group.context, group.id))


def _assign(group: StreamsGroup) -> None:
    """Write the first target assignment. On failure the next heartbeat retries, or reports why."""
    if group.roster and group.topology and group.layout:
        new = target_assignment.compute_targets(
            group.roster, group.topology, group.layout, group.basis
        )
        records = target_assignment.target_records(group, group.epoch, group.targets, new)
        with suppress(ApiError):
            group.footprint.check(sizes_of(records))
            if group.size_gate.admits(group.context, group.epoch, records):
                group.context.outbox.store(*records)
