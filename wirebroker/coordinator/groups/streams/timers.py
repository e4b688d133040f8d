"""A streams group's timers. They follow the log, so one is set only for what has been stored."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from wirebroker.coordinator.groups.context import Context
from wirebroker.coordinator.groups.streams import targets
from wirebroker.coordinator.groups.streams.footprint import sizes_of
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import LEAVING_FOR_NOW, Phase
from wirebroker.coordinator.groups.streams.membership import removal
from wirebroker.protocol.errors import ApiError

_RETRY_MS = 1000


@dataclass(frozen=True, slots=True)
class _Timer:
    """Equal to any other with the same fields, so nobody has to keep it to move or cancel it."""

    action: Callable[[StreamsGroup, "_Timer"], None]
    context: Context
    group_id: str
    member_id: str = ""
    purpose: str = ""

    def __call__(self) -> None:
        group = self.context.groups.get(self.group_id)
        if isinstance(group, StreamsGroup):
            self.action(group, self)


def _session(group: StreamsGroup, member_id: str) -> _Timer:
    return _Timer(_evict, group.context, group.id, member_id, "session")


def _revocation(group: StreamsGroup, member_id: str) -> _Timer:
    return _Timer(_evict, group.context, group.id, member_id, "revocation")


def _first_assignment(group: StreamsGroup) -> _Timer:
    return _Timer(_assign, group.context, group.id)


def renew_session(group: StreamsGroup, member_id: str, timeout_ms: int) -> None:
    group.context.call_in(timeout_ms, _session(group, member_id))


def follow_member(group: StreamsGroup, member_id: str) -> None:
    """Brings a member's timers into line with what is stored of it."""
    context = group.context
    session, revocation = _session(group, member_id), _revocation(group, member_id)
    context.alarms.cancel(revocation)
    if member_id not in group.roster:
        context.alarms.cancel(session)
        return
    if session not in context.alarms:
        context.call_in(group.settings.streams_session_timeout_ms, session)
    _, profile, progress, _ = group.roster[member_id]
    if progress.phase is Phase.REVOKING and progress.epoch != LEAVING_FOR_NOW:
        context.call_in(profile.rebalance_timeout_ms, revocation)


def is_gathering(group: StreamsGroup) -> bool:
    """Whether the first assignment is being held back for more members to join."""
    return _first_assignment(group) in group.context.alarms


def start_gathering(group: StreamsGroup, delay_ms: int) -> None:
    group.context.call_in(delay_ms, _first_assignment(group))


def stop_gathering(group: StreamsGroup) -> None:
    group.context.alarms.cancel(_first_assignment(group))


def _evict(group: StreamsGroup, timer: _Timer) -> None:
    context = group.context
    context.outbox.store(
        *removal(group, timer.member_id), undo=lambda: context.call_in(_RETRY_MS, timer)
    )


def _assign(group: StreamsGroup, _timer: _Timer) -> None:
    """If this cannot be done, the next heartbeat does it, or is told why not."""
    if group.roster and group.topology and group.layout:
        new = targets.compute_targets(group.roster, group.topology, group.layout, group.basis)
        records = targets.target_records(group, group.epoch, group.targets, new)
        with suppress(ApiError):
            group.footprint.check(sizes_of(records))
            group.context.outbox.store(*records)
