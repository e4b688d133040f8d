"""State batches: persisted offset ranges, each with one record state and delivery count."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, Protocol

_first, _last = attrgetter("first"), attrgetter("last")


class RecordState(IntEnum):
    """The values are Kafka's."""

    AVAILABLE = 0
    ACQUIRED = 1  # Never persisted: an acquisition lock does not survive a leader change.
    ACKNOWLEDGED = 2
    ARCHIVING = 3  # Being written to the dead-letter topic.
    ARCHIVED = 4


class StateBatch(NamedTuple):
    first: int
    last: int
    state: int
    delivery_count: int


class _WireStateBatch(Protocol):
    """The fields common to the state batch structs of the messages and records."""

    first_offset: int
    last_offset: int
    delivery_state: int
    delivery_count: int


def read_state_batches(batches: Iterable[_WireStateBatch]) -> list[StateBatch]:
    return [
        StateBatch(b.first_offset, b.last_offset, b.delivery_state, b.delivery_count)
        for b in batches
    ]


def combine(batches: Iterable[StateBatch], start_offset: int) -> list[StateBatch]:
    """Merge into the fewest sorted, equivalent batches from `start_offset` on.

    Where two overlap, the higher delivery count wins, then the higher state, so a duplicate or late
    write is harmless. This is Kafka's PersisterStateBatchCombiner.
    """
    waiting = sorted((batch for batch in batches if batch.last >= start_offset), reverse=True)
    edges = {max(edge, start_offset) for batch in waiting for edge in (batch.first, batch.last + 1)}
    active: list[tuple[int, int, int]] = []  # A heap, with the winning batch on top.
    combined: list[StateBatch] = []
    for first, end in pairwise(sorted(edges)):
        while waiting and waiting[-1].first <= first:
            batch = waiting.pop()
            heapq.heappush(active, (-batch.delivery_count, -batch.state, batch.last))
        while active and active[0][2] < first:
            heapq.heappop(active)
        if active:
            state, delivery_count = -active[0][1], -active[0][0]
            if combined and combined[-1][1:] == (first - 1, state, delivery_count):
                first = combined.pop().first
            combined.append(StateBatch(first, end - 1, state, delivery_count))
    return combined


def combine_into(
    combined: Sequence[StateBatch], more: Iterable[StateBatch], start_offset: int
) -> list[StateBatch]:
    """Equivalent to `combine` of both, but visits only batches that `more` overlaps or adjoins."""
    taken = bisect_left(combined, start_offset, key=_last) + 1
    amended = combine(combined[taken - 1 : taken], start_offset)
    for batch in combine(more, start_offset):
        begin = bisect_left(combined, batch.first - 1, taken, key=_last)
        end = bisect_right(combined, batch.last + 1, begin, key=_first)
        amended += combined[taken:begin]
        touched = [batch, *combined[begin:end]]
        while amended and amended[-1].last >= batch.first - 1:
            touched.append(amended.pop())
        amended += combine(touched, start_offset)
        taken = end
    amended += combined[taken:]
    return amended
