"""The cleaner checkpoint (a log's first dirty offset), and the choice of the range to compact."""

from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps

CLEANER_CHECKPOINT_FILE = "cleaner-checkpoint"


class CleanerCheckpoint(NamedTuple):
    """Keys are unique below `offset`. Losing this checkpoint only makes a compaction longer.

    It also identifies the segment in which the clean range ends, and is valid only while that
    segment is unchanged: after a truncation, the same offsets can hold uncompacted records.
    """

    offset: int = 0
    segment_base_offset: int = 0
    segment_size: int = 0
    segment_max_timestamp: int = 0


class DirtyRange(NamedTuple):
    dirty_ratio: float
    offsets: range


def read_cleaner_checkpoint(log: Log) -> CleanerCheckpoint:
    fields = (
        steps.read_file(log.directory.disk, f"{log.path}/{CLEANER_CHECKPOINT_FILE}") or b""
    ).split()
    try:
        offset, base_offset, size, max_timestamp = map(int, fields)
    except ValueError:
        return CleanerCheckpoint()
    return CleanerCheckpoint(offset, base_offset, size, max_timestamp)


def first_dirty_offset(log: Log, checkpoint: CleanerCheckpoint) -> int:
    """The offset up to which `log` is compacted, or 0 if the checkpoint no longer matches it."""
    is_current = log.segments and checkpoint == _checkpoint_at(log, checkpoint.offset)
    return checkpoint.offset if is_current else 0


def write_cleaner_checkpoint(log: Log, offset: int) -> Steps[None]:
    yield from sync_log(log)  # The checkpoint must cover only durable records.
    content = b"%d %d %d %d\n" % _checkpoint_at(log, offset)
    yield from steps.replace_file(
        log.directory.disk, f"{log.path}/{CLEANER_CHECKPOINT_FILE}", content
    )


def _checkpoint_at(log: Log, offset: int) -> CleanerCheckpoint:
    segment = log.segments_from(offset - 1)[0]
    offset = min(offset, segment.next_offset)
    return CleanerCheckpoint(offset, segment.base_offset, segment.size, segment.max_timestamp)


def find_dirty_range(
    log: Log,
    checkpoint: CleanerCheckpoint,
    stable_offset: int,
    now_ms: int,
    min_ratio: float | None = None,
) -> DirtyRange | None:
    """The range to compact, if min.cleanable.dirty.ratio or max.compaction.lag.ms is exceeded."""
    settings, closed = log.settings, log.segments[:-1]
    if not closed:
        return None
    start = max(first_dirty_offset(log, checkpoint), log.start_offset)
    dirty = [segment for segment in closed if segment.next_offset > start]
    lag_ms = settings.min_compaction_lag_ms
    cleanable = []
    for segment in dirty:
        if segment.next_offset > stable_offset or (
            lag_ms and segment.largest_timestamp > now_ms - lag_ms
        ):
            break
        cleanable.append(segment)
    if not cleanable:
        return None
    dirty_bytes = sum(segment.size for segment in cleanable)
    clean_bytes = sum(segment.size for segment in closed if segment.next_offset <= start)
    ratio = dirty_bytes / max(dirty_bytes + clean_bytes, 1)
    min_ratio = settings.min_cleanable_dirty_ratio if min_ratio is None else min_ratio
    if ratio > min_ratio or any(exceeds_max_compaction_lag(log, s, now_ms) for s in dirty):
        return DirtyRange(ratio, range(start, cleanable[-1].next_offset))
    return None


def exceeds_max_compaction_lag(log: Log, segment: Segment, now_ms: int) -> bool:
    """Whether the segment's first batch is older than max.compaction.lag.ms."""
    since_ms = segment.first_timestamp if segment.first_timestamp >= 0 else segment.created_ms
    return segment.size > 0 and now_ms - since_ms > log.settings.max_compaction_lag_ms
