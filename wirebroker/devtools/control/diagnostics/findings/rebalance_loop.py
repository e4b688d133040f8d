"""A group's members keep leaving and coming back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from wirebroker.coordinator.groups.rebalances import Reason
from wirebroker.devtools.control.coordinators import BY_A_FAULT
from wirebroker.devtools.control.diagnostics.findings.finding import Evidence
from wirebroker.devtools.control.diagnostics.group_history import GroupEvent
from wirebroker.devtools.control.diagnostics.observations import Rejoin

_EventT = TypeVar("_EventT", GroupEvent, Rejoin)

_WINDOW_MS = 15 * 60_000  # Three times the default max.poll.interval.ms.
_RETURNS, _TIMEOUTS_IN_A_LOOP = 5, 3
_TIMEOUTS = (Reason.SESSION_EXPIRED, Reason.REBALANCE_TIMEOUT)
_DEPARTURES = (*_TIMEOUTS, Reason.LEFT, Reason.EVICTED)


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for group, record in evidence.seen.groups.records.items():
        # A rolling restart has each member leave and return once.
        usual = max(_RETURNS, 2 * max((each.members or 0 for each in record.events), default=0) + 1)
        returns = list(_returns(record.events))
        timeouts = [each for each in returns if each.reason in _TIMEOUTS]
        if rejoins := _densest(list(evidence.seen.rejoins.get(group, ())), _TIMEOUTS_IN_A_LOOP):
            message = (
                f"Group {group!r} rebalanced over and over: a running consumer left it and joined "
                f"again {len(rejoins)} times, as one does that has not polled within "
                "max.poll.interval.ms. Raise that or process less in each poll, and do not "
                "unsubscribe to pause."
            )
            yield rejoins[-1].client_id, message
        elif loop := _densest(timeouts, _TIMEOUTS_IN_A_LOOP) or _densest(returns, usual):
            last, seconds = loop[-1], (loop[-1].time_ms - loop[0].time_ms) / 1000
            detail = f" ({last.detail!r})" if last.detail else ""
            message = (
                f"Group {group!r} rebalanced over and over: {len(loop)} times in {seconds:.0f} s, "
                f"the last with the reason {last.reason!r}{detail}. It reads little meanwhile. "
                "Keep each consumer open and subscribed, poll within max.poll.interval.ms, and "
                "raise session.timeout.ms or set group.instance.id if members restart."
            )
            yield last.client_id or "", message


def _returns(events: Iterable[GroupEvent]) -> Iterator[GroupEvent]:
    """Each departure that a join follows, and each change of a subscription."""
    departure = None
    for event in events:
        if event.detail == BY_A_FAULT:
            continue
        if event.reason in _DEPARTURES:
            departure = event
        elif event.reason == Reason.JOINED and departure:
            yield departure
            departure = None
        elif event.reason == Reason.SUBSCRIPTION_CHANGED:
            yield event


def _densest(events: Sequence[_EventT], least: int) -> Sequence[_EventT]:
    windows = (
        [each for each in events[start:] if each.time_ms - first.time_ms <= _WINDOW_MS]
        for start, first in enumerate(events)
    )
    longest = max(windows, key=len, default=[])
    return longest if len(longest) >= least else []
