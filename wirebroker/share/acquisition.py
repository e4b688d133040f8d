"""Record acquisition: which records a fetch acquires from a share partition, in offset order."""

from itertools import pairwise
from typing import NamedTuple

from wirebroker.share.batch_reader import BatchReader
from wirebroker.share.in_flight_batches import InFlightBatch
from wirebroker.share.in_flight_records import InFlightRecords
from wirebroker.share.state_batches import RecordState

# Completing a record batch may exceed the limits by this much. The state must fit one record.
MAX_OVERSHOOT = 6000


class FetchLimits(NamedTuple):
    member_id: str
    max_records: int
    batch_size: int  # New records are grouped in about this many, ending on a batch boundary.
    is_record_limit: bool  # `record_limit` mode. In `batch_optimized` mode, batches are not split.


class AcquiredRecords(NamedTuple):
    first: int
    last: int
    delivery_count: int


def acquire(
    in_flight: InFlightRecords, reader: BatchReader, limits: FetchLimits, now_ms: int
) -> list[AcquiredRecords]:
    """Select records and take their acquisition locks. `reader` starts at the next fetch offset."""
    batches = _Selection(in_flight, reader, limits).batches
    for batch in batches:
        in_flight.acquire(batch, limits.member_id, now_ms)
    acquired: list[AcquiredRecords] = []
    delivery_range = None
    for batch in _without_aborted(in_flight, reader, batches):
        first = batch.first
        if batch.delivery_range == delivery_range and acquired[-1][1:] == (
            first - 1,
            batch.delivery_count,
        ):
            first = acquired.pop().first
        acquired.append(AcquiredRecords(first, batch.last, batch.delivery_count))
        delivery_range = batch.delivery_range
    return acquired


class _Selection:
    """Selects batches without locking them, so that a failed read raises no delivery count."""

    def __init__(
        self, in_flight: InFlightRecords, reader: BatchReader, limits: FetchLimits
    ) -> None:
        self._in_flight = in_flight
        self._reader = reader
        self._limits = limits
        self.batches: list[InFlightBatch] = []
        offset = in_flight.next_fetch_offset()
        assert offset is not None
        is_full, end = in_flight.remaining_capacity <= 0, in_flight.end_offset
        self._remaining = min(
            limits.max_records, end - offset if is_full else in_flight.remaining_capacity
        )
        self._archive_gap(offset, reader.first_offset - 1)
        offset = max(offset, reader.first_offset, in_flight.start_offset)
        while (
            self._remaining > 0
            and reader.clip(offset) == offset
            and not (is_full and offset >= end)
        ):
            batch = next(in_flight.batches.from_offset(offset), None)
            if batch is None or batch.first > offset:
                offset = self._select_new(offset, batch.first if batch else None)
            elif batch.is_available:
                offset = self._select_redeliveries(offset, batch.delivery_range)
            else:
                offset = batch.last + 1

    def _archive_gap(self, first: int, last: int) -> None:
        """Archive offsets that compaction has removed."""
        in_flight = self._in_flight
        while (first := max(first, in_flight.start_offset)) <= last:
            batch = next(in_flight.batches.from_offset(first), None)
            if batch is None or batch.first > first:
                until = min(last, batch.first - 1) if batch else last
                batch = in_flight.batches.add(InFlightBatch(first, until, RecordState.AVAILABLE))
            if batch.is_available:
                batch = in_flight.batches.split_out(batch, first, last)
                in_flight.archive_in_memory(batch)
            first = batch.last + 1

    def _select(self, batch: InFlightBatch, max_records: int | None = None) -> InFlightBatch:
        if max_records is not None:
            batch = self._in_flight.batches.split_out(
                batch, batch.first, batch.first + max_records - 1
            )
        self.batches.append(batch)
        self._remaining -= batch.size
        return batch

    def _select_new(self, first: int, next_in_flight: int | None) -> int:
        """Select records that were never delivered. Returns the offset to continue from."""
        batches, enough = self._in_flight.batches, first + self._remaining - 1
        last = min(self._reader.round_up(enough), enough + MAX_OVERSHOOT)
        if next_in_flight is not None:
            last = min(last, next_in_flight - 1)
        if self._limits.is_record_limit:
            self._select(
                batches.add(InFlightBatch(first, last, RecordState.AVAILABLE)), self._remaining
            )
            return last + 1
        edges = [first]
        for base_offset in self._reader.base_offsets(first, last):
            if base_offset - edges[-1] >= self._limits.batch_size:
                edges.append(base_offset)
        for start, end in pairwise([*edges, last + 1]):
            self._select(batches.add(InFlightBatch(start, end - 1, RecordState.AVAILABLE)))
        return last + 1

    def _select_redeliveries(self, first: int, delivery_range: range) -> int:
        """Select the available records of one earlier delivery. Returns the next offset."""
        batches, last = self._in_flight.batches, self._reader.clip(delivery_range[-1])
        available = [
            batches.split_out(s, first, last)
            for s in batches.overlapping(first, last)
            if s.is_available
        ]
        limit = self._in_flight.settings.share_delivery_count_limit
        throttle_from = max(2, (limit + 1) // 2)
        if any(batch.delivery_count >= throttle_from for batch in available):
            if not self.batches:
                self._select_throttled(available, delivery_range, throttle_from, limit)
            self._remaining = 0
        else:
            for batch in available:
                if not self._limits.is_record_limit:
                    self._select(batch)
                elif self._remaining:
                    self._select(batch, self._remaining)
        return last + 1

    def _select_throttled(
        self, available: list[InFlightBatch], delivery_range: range, throttle_from: int, limit: int
    ) -> None:
        """Throttle redelivery, since one bad record may be failing all that are delivered with it.

        The number of records is halved for each delivery past half the delivery count limit, and a
        record's last attempt is made alone.
        """
        size = delivery_range.stop - delivery_range.start
        left, is_halved = self._remaining if self._limits.is_record_limit else size, False
        for batch in available:
            if batch.delivery_count == limit - 1 and limit > 2:
                if not self.batches:
                    self._select(batch, 1)
                return
            if batch.delivery_count >= throttle_from and not is_halved:
                quota = max(size >> (batch.delivery_count - throttle_from + 1), 1)
                quota -= sum(taken.size for taken in self.batches)
                left, is_halved = min(left, quota) if quota > 0 else left, True
            left -= self._select(batch, left).size
            if not left:
                return


def _without_aborted(
    in_flight: InFlightRecords, reader: BatchReader, locked: list[InFlightBatch]
) -> list[InFlightBatch]:
    aborted = list(reader.aborted(locked[-1].last)) if locked else []
    if not aborted:
        return locked
    ranges, member_id = [(batch.first, batch.last) for batch in locked], locked[0].member_id
    for header in aborted:
        first, last = header.base_offset, header.last_offset
        for batch in in_flight.batches.overlapping(first, last):
            if batch.member_id == member_id:
                in_flight.archive_in_memory(in_flight.batches.split_out(batch, first, last))
    return [
        batch
        for each in ranges
        for batch in in_flight.batches.overlapping(*each)
        if batch.member_id
    ]
