"""Reading a closed segment a portion at a time, while other work on its log goes on in between."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.log import Log
from wirebroker.log.scan import Damage, scan_batches
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps
from wirebroker.records.batch import Batch
from wirebroker.records.walk import MalformedRecord

# A portion is read in one turn on the log, so these bound how long other work waits.
_PORTION_BYTES = 128 * 1024
_PORTION_BATCHES = 256


class CleaningAborted(Exception):
    """The log has changed under the cleaning, whose unfinished work is now worthless."""


def check_unchanged(log: Log, run: Sequence[Segment]) -> None:
    """Retention may have taken those segments, or the topic may no longer be compacted."""
    are_present = all(log.segment_at(segment.base_offset) is segment for segment in run)
    is_closed = are_present and run[-1] is not log.segments[-1]
    if not is_closed or "compact" not in log.settings.cleanup_policy:
        raise CleaningAborted


class ScannedBatch(NamedTuple):
    batch: Batch
    is_aborted: bool  # True of an aborted transaction's marker too.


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

    def visit_portion(
        self, visit: Callable[[ScannedBatch], Steps[None]], pace: WorkBudget
    ) -> Steps[None]:
        check_unchanged(self._log, [self._segment])
        portion = yield from self._read_portion(pace)
        position = self._position - sum(len(batch.data) for batch in portion)
        aborted = self._aborted_starts(portion)
        for batch in portion:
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
                raise Damage(self._segment.path, position, str(error)) from None
            position += header.size
            if pace.is_due_after(header.size):
                yield None

    def _read_portion(self, pace: WorkBudget) -> Steps[list[Batch]]:
        segment = self._segment
        if self._batches is None:
            if self._from_offset > segment.base_offset:
                self._position = segment.position_before(self._from_offset)
            self._batches = scan_batches(segment.file, segment.path, self._position, segment.size)
        portion: list[Batch] = []
        enough = self._position + _PORTION_BYTES
        for batch in self._batches:
            self._step_past(batch)
            portion.append(batch)
            if self._position >= enough or len(portion) == _PORTION_BATCHES:
                break
            if pace.is_due_after(0):
                yield None
        return portion

    def _step_past(self, batch: Batch) -> None:
        """The CRC does not cover the base offset, and a wrong one would displace good records."""
        header, segment = batch.header, self._segment
        end = header.last_offset + 1
        is_last = self._position + header.size == segment.size
        if not self._next_offset <= header.base_offset < end <= segment.next_offset or (
            is_last and end != segment.next_offset
        ):
            reason = f"offset {header.base_offset} is out of place"
            raise Damage(segment.path, self._position, reason)
        self._position, self._next_offset = self._position + header.size, end

    def _aborted_starts(self, portion: Sequence[Batch]) -> dict[int, deque[int]]:
        """For each producer, the first offsets of its aborted transactions that reach here."""
        starts: dict[int, deque[int]] = {}
        if any(batch.header.is_transactional for batch in portion):
            for aborted in self._log.aborted_between(
                portion[0].header.base_offset, self._next_offset
            ):
                starts.setdefault(aborted.producer_id, deque()).append(aborted.first_offset)
        return starts
