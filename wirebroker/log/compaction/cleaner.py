"""Compaction of one log (Kafka's Cleaner), in short tasks so that other log work can interleave.

A pass builds the offset map from the dirty range, then rewrites the log from its first segment. If
the map fills up, the next pass continues from the first record that did not fit.
"""

from collections import deque
from collections.abc import Iterator

from wirebroker.log.compaction.cleaner_checkpoint import write_cleaner_checkpoint
from wirebroker.log.compaction.record_filter import RecordFilter
from wirebroker.log.compaction.rewrite import SegmentRewrite
from wirebroker.log.compaction.segment_reader import SegmentReader
from wirebroker.log.compaction.swap import recover_interrupted_swap
from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps


def clean(
    log: Log, dirty: range, buffer_bytes: int, now_ms: int, *, may_purge: bool = True
) -> Iterator[Steps[None]]:
    """Yield the tasks that compact the log. Finish each one before taking the next.

    If a task raises, run `recover_interrupted_swap`. Without `may_purge`, expired tombstones and
    transaction markers are retained.
    """
    yield recover_interrupted_swap(log)
    budget = WorkBudget()
    while dirty:
        record_filter = RecordFilter(log, dirty, now_ms, budget, may_purge)
        yield record_filter.offset_map.allocate(buffer_bytes, len(dirty))
        yield from _build_offset_map(log, record_filter, budget)
        # Oldest first: a tombstone or marker must not be removed before the records it applies to.
        remaining = deque(_segments_in(log, range(record_filter.mapped_range.stop)))
        while remaining:
            yield from _rewrite_group(log, remaining, record_filter, budget)
        yield write_cleaner_checkpoint(log, record_filter.mapped_range.stop)
        dirty = range(record_filter.mapped_range.stop, dirty.stop)


def _build_offset_map(
    log: Log, record_filter: RecordFilter, budget: WorkBudget
) -> Iterator[Steps[None]]:
    dirty = record_filter.mapped_range
    for segment in _segments_in(log, dirty):
        reader = SegmentReader(log, segment, dirty.start)
        while reader.has_more and record_filter.mapped_range == dirty:
            yield reader.visit_chunk(record_filter.map_keys, budget)


def _rewrite_group(
    log: Log, remaining: deque[Segment], record_filter: RecordFilter, budget: WorkBudget
) -> Iterator[Steps[None]]:
    rewrite = SegmentRewrite(log, remaining[0], record_filter, budget)
    yield rewrite.begin(remaining[0])
    while remaining and rewrite.has_room_for(remaining[0]):
        yield from rewrite.add(remaining.popleft())
    yield rewrite.finish()


def _segments_in(log: Log, offsets: range) -> list[Segment]:
    return [s for s in log.segments_from(offsets.start) if s.base_offset < offsets.stop]
