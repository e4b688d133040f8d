"""A streams group's session timeouts, rebalance timeouts and initial rebalance delay.

Member timeouts follow record replay, so they are set only for state that has been written.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import STATIC_LEAVE_EPOCH
from wirebroker.coordinator.groups.member_timeouts import MemberTimeout, TimeoutKind
from wirebroker.coordinator.groups.streams import target_assignment
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import MemberState
from wirebroker.coordinator.groups.streams.membership import removal_records
from wirebroker.coordinator.groups.streams.memory_usage import sizes_of
from wirebroker.protocol.errors import ApiError


class _StreamsMemberTimeout(MemberTimeout):
    def fence_member(self, undo: Callable[[], None]) -> bool:
        group = self.context.groups.get(self.group_id)
        if not (isinstance(group, StreamsGroup) and self.member_id in group.members):
            return False
        self.context.result_builder.add_records(*removal_records(group, self.member_id), undo=undo)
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
    _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.SESSION).set(timeout_ms)


def update_member_timeouts(group: StreamsGroup, member_id: str) -> None:
    """Set or cancel a member's timeouts to match its stored state."""
    session = _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.SESSION)
    revocation = _StreamsMemberTimeout(group.context, group.id, member_id, TimeoutKind.REBALANCE)
    revocation.cancel()
    if member_id not in group.members:
        session.cancel()
        return
    session.set_if_absent(group.settings.streams_session_timeout_ms)
    _, metadata, current, _ = group.members[member_id]
    if current.state is MemberState.UNREVOKED_TASKS and current.epoch != STATIC_LEAVE_EPOCH:
        revocation.set(metadata.rebalance_timeout_ms)


def in_initial_delay(group: StreamsGroup) -> bool:
    """Whether the first assignment is being delayed so that more members can join."""
    return _InitialRebalanceTask(group.context, group.id) in group.context.timers


def start_initial_delay(group: StreamsGroup, delay_ms: int) -> None:
    group.context.schedule(delay_ms, _InitialRebalanceTask(group.context, group.id))


def cancel_initial_delay(group: StreamsGroup) -> None:
    group.context.timers.cancel(_InitialRebalanceTask(group.context, group.id))


def _assign(group: StreamsGroup) -> None:
    """Write the first target assignment. On failure the next heartbeat retries, or reports why."""
    if group.members and group.topology and group.configured_topology:
        new = target_assignment.compute_targets(
            group.members, group.topology, group.configured_topology, group.assignment_inputs
        )
        records = target_assignment.target_records(
            group, group.epoch, group.target_assignments, new
        )
        with suppress(ApiError):
            group.memory_usage.check(sizes_of(records))
            if group.size_check.fits(group.context, group.epoch, records):
                group.context.result_builder.add_records(*records)
