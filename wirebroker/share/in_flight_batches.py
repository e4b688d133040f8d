"""Records in flight, held as ranges of offsets that are split only when their fates part."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from operator import attrgetter

from wirebroker.share.state_batches import RecordState

_last = attrgetter("last")


class InFlightBatch:
    """Neighbouring offsets that are alike in every way."""

    __slots__ = (
        "deadline_ms",
        "deliveries",
        "first",
        "holder",
        "is_saved",
        "last",
        "lot",
        "state",
        "was_rejected",
    )

    def __init__(self, first: int, last: int, state: RecordState, deliveries: int = 0) -> None:
        self.first = first
        self.last = last
        self.state = state
        self.deliveries = deliveries
        self.lot = range(first, last + 1)  # Those that first went out together. They do so again.
        self.holder = ""  # The member that has the lock,
        self.deadline_ms = 0  # and until when.
        self.is_saved = True  # Until its state is durable, nothing may build on it.
        self.was_rejected = False

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def is_free(self) -> bool:
        return self.state is RecordState.AVAILABLE and self.is_saved

    @property
    def is_complete(self) -> bool:
        return self.state is RecordState.ACKNOWLEDGED or self.state is RecordState.ARCHIVED


class InFlightBatches:
    """In order, and without overlap. An offset that lies between two has never been delivered."""

    def __init__(self) -> None:
        self._spans: list[InFlightBatch] = []

    def __iter__(self) -> Iterator[InFlightBatch]:
        return iter(self._spans)

    @property
    def end(self) -> int | None:
        return self._spans[-1].last + 1 if self._spans else None

    def reaching(self, offset: int) -> Iterator[InFlightBatch]:
        """The span that holds `offset`, if one does, and all that follow."""
        spans = self._spans
        return map(spans.__getitem__, range(self._index(offset), len(spans)))

    def overlapping(self, first: int, last: int) -> list[InFlightBatch]:
        spans = self._spans[self._index(first) : self._index(last) + 1]
        return spans[:-1] if spans and spans[-1].first > last else spans

    def add(self, span: InFlightBatch) -> InFlightBatch:
        self._spans.insert(self._index(span.first), span)
        return span

    def part(self, span: InFlightBatch, first: int, last: int) -> InFlightBatch:
        """As much of it as lies within those offsets, made a span of its own."""
        if span.first < first:
            span = self._split(span, first)
        if span.last > last:
            self._split(span, last + 1)
        return span

    def drop_below(self, offset: int) -> None:
        del self._spans[: self._index(offset)]
        if self._spans:
            self._spans[0].first = max(self._spans[0].first, offset)

    def _split(self, span: InFlightBatch, offset: int) -> InFlightBatch:
        rest = copy(span)
        span.last, rest.first = offset - 1, offset
        return self.add(rest)

    def _index(self, offset: int) -> int:
        return bisect_left(self._spans, offset, key=_last)
