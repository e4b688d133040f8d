"""In-flight batches: offset ranges that are split only when their records' states diverge."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from operator import attrgetter

from wirebroker.share.state_batches import RecordState

_last = attrgetter("last")


class InFlightBatch:
    """Consecutive offsets with the same state, delivery count and acquisition lock."""

    __slots__ = (
        "delivery_count",
        "delivery_range",
        "first",
        "is_saved",
        "last",
        "lock_deadline_ms",
        "member_id",
        "state",
        "was_rejected",
    )

    def __init__(self, first: int, last: int, state: RecordState, delivery_count: int = 0) -> None:
        self.first = first
        self.last = last
        self.state = state
        self.delivery_count = delivery_count
        # The offsets that were first delivered together. They are redelivered together.
        self.delivery_range = range(first, last + 1)
        self.member_id = ""  # The member that holds the acquisition lock.
        self.lock_deadline_ms = 0  # When the acquisition lock expires.
        self.is_saved = True  # No further transition is allowed until the state is durable.
        self.was_rejected = False

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def is_available(self) -> bool:
        return self.state is RecordState.AVAILABLE and self.is_saved

    @property
    def is_complete(self) -> bool:
        return self.state is RecordState.ACKNOWLEDGED or self.state is RecordState.ARCHIVED


class InFlightBatches:
    """Sorted and non-overlapping. An offset between two batches has never been delivered."""

    def __init__(self) -> None:
        self._batches: list[InFlightBatch] = []

    def __iter__(self) -> Iterator[InFlightBatch]:
        return iter(self._batches)

    @property
    def end(self) -> int | None:
        return self._batches[-1].last + 1 if self._batches else None

    def from_offset(self, offset: int) -> Iterator[InFlightBatch]:
        """The batch that contains `offset`, if any, and all later batches."""
        batches = self._batches
        return map(batches.__getitem__, range(self._index(offset), len(batches)))

    def overlapping(self, first: int, last: int) -> list[InFlightBatch]:
        batches = self._batches[self._index(first) : self._index(last) + 1]
        return batches[:-1] if batches and batches[-1].first > last else batches

    def add(self, batch: InFlightBatch) -> InFlightBatch:
        self._batches.insert(self._index(batch.first), batch)
        return batch

    def split_out(self, batch: InFlightBatch, first: int, last: int) -> InFlightBatch:
        """Split the batch at those offsets, and return the part within them."""
        if batch.first < first:
            batch = self._split(batch, first)
        if batch.last > last:
            self._split(batch, last + 1)
        return batch

    def drop_below(self, offset: int) -> None:
        del self._batches[: self._index(offset)]
        if self._batches:
            self._batches[0].first = max(self._batches[0].first, offset)

    def _split(self, batch: InFlightBatch, offset: int) -> InFlightBatch:
        rest = copy(batch)
        batch.last, rest.first = offset - 1, offset
        return self.add(rest)

    def _index(self, offset: int) -> int:
        return bisect_left(self._batches, offset, key=_last)
