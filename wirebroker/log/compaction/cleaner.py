"""One cleaning of one log, cut into short turns so that other work on the log can go between.

A pass learns where each dirty key was last written, then rewrites the log from its first segment.
Where the keys outnumber the room for them, the next pass carries on from the first left out.
"""

from collections import deque
from collections.abc import Iterator

from wirebroker.log.compaction.cleaner_checkpoint import write_progress
from wirebroker.log.compaction.record_filter import RecordFilter
from wirebroker.log.compaction.rewrite import SegmentRewrite
from wirebroker.log.compaction.segment_reader import SegmentReader
from wirebroker.log.compaction.swap import finish_interrupted
from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps


def clean(
    log: Log, dirty: range, buffer_bytes: int, now_ms: int, *, may_purge: bool = True
) -> Iterator[Steps[None]]:
    """Run each turn to its end before asking for the next. If one raises, `finish_interrupted`.

    Without `may_purge`, tombstones and markers stay however old they are.
    """
    yield finish_interrupted(log)
    pace = WorkBudget()
    while dirty:
        sieve = RecordFilter(log, dirty, now_ms, pace, may_purge)
        yield sieve.keys.allocate(buffer_bytes, len(dirty))
        yield from _learn_keys(log, sieve, pace)
        # Oldest first: a tombstone or a marker must outlast the records that it speaks for.
        waiting = deque(_segments_holding(log, range(sieve.learned.stop)))
        while waiting:
            yield from _rewrite_some(log, waiting, sieve, pace)
        yield write_progress(log, sieve.learned.stop)
        dirty = range(sieve.learned.stop, dirty.stop)


def _learn_keys(log: Log, sieve: RecordFilter, pace: WorkBudget) -> Iterator[Steps[None]]:
    dirty = sieve.learned
    for segment in _segments_holding(log, dirty):
        source = SegmentReader(log, segment, dirty.start)
        while source.has_more and sieve.learned == dirty:
            yield source.visit_portion(sieve.learn, pace)


def _rewrite_some(
    log: Log, waiting: deque[Segment], sieve: RecordFilter, pace: WorkBudget
) -> Iterator[Steps[None]]:
    rewrite = SegmentRewrite(log, waiting[0], sieve, pace)
    yield rewrite.begin(waiting[0])
    while waiting and rewrite.has_room_for(waiting[0]):
        yield from rewrite.add(waiting.popleft())
    yield rewrite.finish()


def _segments_holding(log: Log, offsets: range) -> list[Segment]:
    return [s for s in log.segments_from(offsets.start) if s.base_offset < offsets.stop]
