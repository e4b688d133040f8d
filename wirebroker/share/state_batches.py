"""What is stored of records in flight: runs of offsets, each with one state and delivery count."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, Protocol

_first, _last = attrgetter("first"), attrgetter("last")


class RecordState(IntEnum):
    """Kafka's numbers."""

    AVAILABLE = 0
    ACQUIRED = 1  # Never stored: a lock does not outlive its leader.
    ACKNOWLEDGED = 2
    ARCHIVING = 3  # Given up on, and on its way to the dead-letter topic.
    ARCHIVED = 4


class StateBatch(NamedTuple):
    first: int
    last: int
    state: int
    deliveries: int


class _WireStateBatch(Protocol):
    """Each message has a class of its own for a run."""

    first_offset: int
    last_offset: int
    delivery_state: int
    delivery_count: int


def runs_in(batches: Iterable[_WireStateBatch]) -> list[StateBatch]:
    return [
        StateBatch(b.first_offset, b.last_offset, b.delivery_state, b.delivery_count)
        for b in batches
    ]


def combine(runs: Iterable[StateBatch], start_offset: int) -> list[StateBatch]:
    """The fewest runs that say the same from `start_offset` on, in order.

    Where two overlap, the later delivery wins, and then the later state. So a write that arrives
    twice, or late, does no harm.
    """
    waiting = sorted((run for run in runs if run.last >= start_offset), reverse=True)
    edges = {max(edge, start_offset) for run in waiting for edge in (run.first, run.last + 1)}
    begun: list[tuple[int, int, int]] = []  # A heap, with the winner on top.
    combined: list[StateBatch] = []
    for first, end in pairwise(sorted(edges)):
        while waiting and waiting[-1].first <= first:
            run = waiting.pop()
            heapq.heappush(begun, (-run.deliveries, -run.state, run.last))
        while begun and begun[0][2] < first:
            heapq.heappop(begun)
        if begun:
            state, deliveries = -begun[0][1], -begun[0][0]
            if combined and combined[-1][1:] == (first - 1, state, deliveries):
                first = combined.pop().first
            combined.append(StateBatch(first, end - 1, state, deliveries))
    return combined


def amend(
    combined: Sequence[StateBatch], more: Iterable[StateBatch], start_offset: int
) -> list[StateBatch]:
    """As `combine` of both, but it works only on the runs that `more` overlaps or adjoins."""
    taken = bisect_left(combined, start_offset, key=_last) + 1
    amended = combine(combined[taken - 1 : taken], start_offset)
    for run in combine(more, start_offset):
        begin = bisect_left(combined, run.first - 1, taken, key=_last)
        end = bisect_right(combined, run.last + 1, begin, key=_first)
        amended += combined[taken:begin]
        touched = [run, *combined[begin:end]]
        while amended and amended[-1].last >= run.first - 1:
            touched.append(amended.pop())
        amended += combine(touched, start_offset)
        taken = end
    amended += combined[taken:]
    return amended
