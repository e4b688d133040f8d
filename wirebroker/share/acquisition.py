"""Which records one fetch takes from one share partition: lowest offsets first, old or new."""

from itertools import pairwise
from typing import NamedTuple

from wirebroker.share.batch_reader import BatchReader
from wirebroker.share.in_flight_batches import InFlightBatch
from wirebroker.share.in_flight_records import InFlightRecords
from wirebroker.share.state_batches import RecordState

# Finishing a batch may pass the limits, but not by more than this: the state must fit one record.
MAX_OVERSHOOT = 6000


class FetchLimits(NamedTuple):
    member_id: str
    max_records: int
    lot_size: int  # New records go out in lots of about this many, which end with a batch.
    is_exact: bool  # `record_limit`. In `batch_optimized` a batch or a lot is not cut short.


class AcquiredRecords(NamedTuple):
    first: int
    last: int
    deliveries: int


def acquire(
    window: InFlightRecords, shelf: BatchReader, appetite: FetchLimits, now_ms: int
) -> list[AcquiredRecords]:
    """The shelf begins at the window's next offset."""
    spans = _Choice(window, shelf, appetite).spans
    for span in spans:
        window.lock(span, appetite.member_id, now_ms)
    acquired: list[AcquiredRecords] = []
    lot = None
    for span in _without_aborted(window, shelf, spans):
        first = span.first
        if span.lot == lot and acquired[-1][1:] == (first - 1, span.deliveries):
            first = acquired.pop().first
        acquired.append(AcquiredRecords(first, span.last, span.deliveries))
        lot = span.lot
    return acquired


class _Choice:
    """It locks nothing, so a read that fails half way costs no record a delivery."""

    def __init__(self, window: InFlightRecords, shelf: BatchReader, appetite: FetchLimits) -> None:
        self._window = window
        self._shelf = shelf
        self._appetite = appetite
        self.spans: list[InFlightBatch] = []
        offset = window.next_offset()
        assert offset is not None
        is_full, end = window.room <= 0, window.end
        self._wanted = min(appetite.max_records, end - offset if is_full else window.room)
        self._pass_gap(offset, shelf.first_offset - 1)
        offset = max(offset, shelf.first_offset, window.start)
        while self._wanted > 0 and shelf.clip(offset) == offset and not (is_full and offset >= end):
            span = next(window.spans.reaching(offset), None)
            if span is None or span.first > offset:
                offset = self._take_new(offset, span.first if span else None)
            elif span.is_free:
                offset = self._take_again(offset, span.lot)
            else:
                offset = span.last + 1

    def _pass_gap(self, first: int, last: int) -> None:
        """Compaction has taken those offsets."""
        window = self._window
        while (first := max(first, window.start)) <= last:
            span = next(window.spans.reaching(first), None)
            if span is None or span.first > first:
                until = min(last, span.first - 1) if span else last
                span = window.spans.add(InFlightBatch(first, until, RecordState.AVAILABLE))
            if span.is_free:
                span = window.spans.part(span, first, last)
                window.pass_over(span)
            first = span.last + 1

    def _take(self, span: InFlightBatch, most: int | None = None) -> InFlightBatch:
        if most is not None:
            span = self._window.spans.part(span, span.first, span.first + most - 1)
        self.spans.append(span)
        self._wanted -= span.size
        return span

    def _take_new(self, first: int, next_in_flight: int | None) -> int:
        """Gives the offset to go on from."""
        spans, enough = self._window.spans, first + self._wanted - 1
        last = min(self._shelf.round_up(enough), enough + MAX_OVERSHOOT)
        if next_in_flight is not None:
            last = min(last, next_in_flight - 1)
        if self._appetite.is_exact:
            self._take(spans.add(InFlightBatch(first, last, RecordState.AVAILABLE)), self._wanted)
            return last + 1
        edges = [first]
        for base_offset in self._shelf.base_offsets(first, last):
            if base_offset - edges[-1] >= self._appetite.lot_size:
                edges.append(base_offset)
        for start, end in pairwise([*edges, last + 1]):
            self._take(spans.add(InFlightBatch(start, end - 1, RecordState.AVAILABLE)))
        return last + 1

    def _take_again(self, first: int, lot: range) -> int:
        """What is free of one lot. Gives the offset to go on from."""
        spans, last = self._window.spans, self._shelf.clip(lot[-1])
        free = [spans.part(s, first, last) for s in spans.overlapping(first, last) if s.is_free]
        limit = self._window.settings.share_delivery_count_limit
        suspect_from = max(2, (limit + 1) // 2)
        if any(span.deliveries >= suspect_from for span in free):
            if not self.spans:
                self._take_suspects(free, lot, suspect_from, limit)
            self._wanted = 0
        else:
            for span in free:
                if not self._appetite.is_exact:
                    self._take(span)
                elif self._wanted:
                    self._take(span, self._wanted)
        return last + 1

    def _take_suspects(
        self, free: list[InFlightBatch], lot: range, suspect_from: int, limit: int
    ) -> None:
        """One bad record may be failing its whole lot. So the lot is halved for each delivery
        past half the limit, and a record makes its last attempt alone.
        """
        size = lot.stop - lot.start
        left, is_halved = self._wanted if self._appetite.is_exact else size, False
        for span in free:
            if span.deliveries == limit - 1 and limit > 2:
                if not self.spans:
                    self._take(span, 1)
                return
            if span.deliveries >= suspect_from and not is_halved:
                share = max(size >> (span.deliveries - suspect_from + 1), 1)
                share -= sum(taken.size for taken in self.spans)
                left, is_halved = min(left, share) if share > 0 else left, True
            left -= self._take(span, left).size
            if not left:
                return


def _without_aborted(
    window: InFlightRecords, shelf: BatchReader, locked: list[InFlightBatch]
) -> list[InFlightBatch]:
    aborted = list(shelf.aborted(locked[-1].last)) if locked else []
    if not aborted:
        return locked
    ranges, holder = [(span.first, span.last) for span in locked], locked[0].holder
    for header in aborted:
        first, last = header.base_offset, header.last_offset
        for span in window.spans.overlapping(first, last):
            if span.holder == holder:
                window.pass_over(window.spans.part(span, first, last))
    return [span for each in ranges for span in window.spans.overlapping(*each) if span.holder]
