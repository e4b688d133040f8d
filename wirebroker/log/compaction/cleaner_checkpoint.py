"""How far a log has been cleaned, and whether more of it is due."""

from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps

PROGRESS_FILE = "cleaner-checkpoint"


class CleanerCheckpoint(NamedTuple):
    """No key has two records below `offset`. Losing this costs only a longer cleaning.

    It describes the segment that it ends in, and is void unless that is still there: after a log
    has been cut, the same offsets come to hold records that were never cleaned.
    """

    offset: int = 0
    segment_base_offset: int = 0
    segment_size: int = 0
    segment_max_timestamp: int = 0


class DirtyRange(NamedTuple):
    dirty_ratio: float
    offsets: range


def read_progress(log: Log) -> CleanerCheckpoint:
    fields = (steps.read_file(log.directory.disk, f"{log.path}/{PROGRESS_FILE}") or b"").split()
    try:
        offset, base_offset, size, max_timestamp = map(int, fields)
    except ValueError:
        return CleanerCheckpoint()
    return CleanerCheckpoint(offset, base_offset, size, max_timestamp)


def clean_offset(log: Log, progress: CleanerCheckpoint) -> int:
    """The offset up to which `log` has been cleaned, or 0 if `progress` no longer describes it."""
    is_current = log.segments and progress == _progress_at(log, progress.offset)
    return progress.offset if is_current else 0


def write_progress(log: Log, offset: int) -> Steps[None]:
    yield from sync_log(log)  # It must not vouch for records that a power cut could take back.
    content = b"%d %d %d %d\n" % _progress_at(log, offset)
    yield from steps.replace_file(log.directory.disk, f"{log.path}/{PROGRESS_FILE}", content)


def _progress_at(log: Log, offset: int) -> CleanerCheckpoint:
    segment = log.segments_from(offset - 1)[0]
    offset = min(offset, segment.next_offset)
    return CleanerCheckpoint(offset, segment.base_offset, segment.size, segment.max_timestamp)


def find_due(
    log: Log,
    progress: CleanerCheckpoint,
    stable_offset: int,
    now_ms: int,
    least_ratio: float | None = None,
) -> DirtyRange | None:
    """The offsets to clean now, if there are enough of them or they have waited long enough."""
    settings, closed = log.settings, log.segments[:-1]
    if not closed:
        return None
    start = max(clean_offset(log, progress), log.start_offset)
    dirty = [segment for segment in closed if segment.next_offset > start]
    lag_ms = settings.min_compaction_lag_ms
    cleanable = []
    for segment in dirty:
        if segment.next_offset > stable_offset or (lag_ms and segment.newest_ms > now_ms - lag_ms):
            break
        cleanable.append(segment)
    if not cleanable:
        return None
    dirty_bytes = sum(segment.size for segment in cleanable)
    clean_bytes = sum(segment.size for segment in closed if segment.next_offset <= start)
    ratio = dirty_bytes / max(dirty_bytes + clean_bytes, 1)
    least_ratio = settings.min_cleanable_dirty_ratio if least_ratio is None else least_ratio
    if ratio > least_ratio or any(is_overdue(log, s, now_ms) for s in dirty):
        return DirtyRange(ratio, range(start, cleanable[-1].next_offset))
    return None


def is_overdue(log: Log, segment: Segment, now_ms: int) -> bool:
    """Whether its first batch has waited for longer than max.compaction.lag.ms."""
    since_ms = segment.first_timestamp if segment.first_timestamp >= 0 else segment.opened_ms
    return segment.size > 0 and now_ms - since_ms > log.settings.max_compaction_lag_ms
