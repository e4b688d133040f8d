"""Reads a closed segment in chunks for compaction. The log may change between chunks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.log import Log
from wirebroker.log.scan import CorruptBatch, scan_batches
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps
from wirebroker.records.batch import Batch
from wirebroker.records.walk import MalformedRecord

# The log's lock is held for a whole chunk, so these bound how long other work waits.
_CHUNK_BYTES = 128 * 1024
_CHUNK_BATCHES = 256


class CleaningAborted(Exception):
    """The log changed during compaction, so the unfinished work must be discarded."""


def check_unchanged(log: Log, group: Sequence[Segment]) -> None:
    """Abort if the segments were removed, as by retention, or the topic is no longer compacted."""
    are_present = all(log.segment_at(segment.base_offset) is segment for segment in group)
    is_closed = are_present and group[-1] is not log.segments[-1]
    if not is_closed or "compact" not in log.settings.cleanup_policy:
        raise CleaningAborted


class ScannedBatch(NamedTuple):
    batch: Batch
    is_aborted: bool  # Also true for an aborted transaction's marker.


class SegmentReader:
    def __init__(self, log: Log, segment: Segment, from_offset: int = 0) -> None:
        self._log = log
        self._segment = segment
        self._from_offset = from_offset
        self._batches: Iterator[Batch] | None = None
        self._position = 0
        self._next_offset = segment.base_offset

    @property
    def has_more(self) -> bool:
        return self._position < self._segment.size

    def visit_chunk(
        self, visit: Callable[[ScannedBatch], Steps[None]], budget: WorkBudget
    ) -> Steps[None]:
        check_unchanged(self._log, [self._segment])
        chunk = yield from self._read_chunk(budget)
        position = self._position - sum(len(batch.data) for batch in chunk)
        aborted = self._aborted_first_offsets(chunk)
        for batch in chunk:
            header = batch.header
            starts = aborted.get(header.producer_id) if header.is_transactional else None
            is_aborted = False
            if starts and starts[0] <= header.base_offset:
                is_aborted = True
                if header.is_control:
                    starts.popleft()
            try:
                yield from visit(ScannedBatch(batch, is_aborted))
            except MalformedRecord as error:
                raise CorruptBatch(self._segment.path, position, str(error)) from None
            position += header.size
            if budget.should_yield_after(header.size):
                yield None

    def _read_chunk(self, budget: WorkBudget) -> Steps[list[Batch]]:
        segment = self._segment
        if self._batches is None:
            if self._from_offset > segment.base_offset:
                self._position = segment.position_before(self._from_offset)
            self._batches = scan_batches(segment.file, segment.path, self._position, segment.size)
        chunk: list[Batch] = []
        chunk_end = self._position + _CHUNK_BYTES
        for batch in self._batches:
            self._advance(batch)
            chunk.append(batch)
            if self._position >= chunk_end or len(chunk) == _CHUNK_BATCHES:
                break
            if budget.should_yield_after(0):
                yield None
        return chunk

    def _advance(self, batch: Batch) -> None:
        """Check the offsets: the CRC omits them, and a wrong one could supersede valid records."""
        header, segment = batch.header, self._segment
        end = header.last_offset + 1
        is_last = self._position + header.size == segment.size
        if not self._next_offset <= header.base_offset < end <= segment.next_offset or (
            is_last and end != segment.next_offset
        ):
            reason = f"offset {header.base_offset} is out of order"
            raise CorruptBatch(segment.path, self._position, reason)
        self._position, self._next_offset = self._position + header.size, end

    def _aborted_first_offsets(self, chunk: Sequence[Batch]) -> dict[int, deque[int]]:
        """By producer id, the first offsets of aborted transactions that overlap the chunk."""
        starts: dict[int, deque[int]] = {}
        if any(batch.header.is_transactional for batch in chunk):
            for aborted in self._log.collect_aborted_transactions(
                chunk[0].header.base_offset, self._next_offset
            ):
                starts.setdefault(aborted.producer_id, deque()).append(aborted.first_offset)
        return starts
