"""Retention: deletes the oldest segments by retention.ms, retention.bytes or log start offset."""

from collections.abc import Callable
from contextlib import nullcontext

from wirebroker.log import checkpoint, reserve
from wirebroker.log.directory import is_transient
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps

UNLIMITED = -1


def count_deletable_segments(log: Log, high_watermark: int, now_ms: int) -> int:
    """Count the leading segments to delete. Only those below the high watermark qualify."""
    settings = log.settings
    deletes = "delete" in settings.cleanup_policy
    max_age_ms = settings.retention_ms if deletes else UNLIMITED
    excess_bytes = -1
    if deletes and settings.retention_bytes > UNLIMITED:
        excess_bytes = sum(segment.size for segment in log.segments) - settings.retention_bytes
    for count, segment in enumerate(log.segments):
        excess_bytes -= segment.size
        is_expired = (
            excess_bytes >= 0
            or UNLIMITED < max_age_ms < now_ms - segment.largest_timestamp
            or (segment.next_offset <= log.start_offset and segment is not log.segments[-1])
        )
        if not (is_expired and segment.size and segment.next_offset <= high_watermark):
            return count
    return len(log.segments)


def delete_old_segments(
    log: Log, high_watermark: int, now_ms: int, on_new_start: Callable[[], None] = lambda: None
) -> Steps[None]:
    count = count_deletable_segments(log, high_watermark, now_ms)
    if not count:
        return
    # The new segment's name will be the only record of the log end offset.
    if count == len(log.segments) and not _try_roll(log, now_ms):
        count -= 1
    yield from checkpoint.write_start_offset(log, log.segments[count].base_offset)
    on_new_start()
    for segment in log.segments[:count]:
        # Freeing a large file is slow, so drop its last reference in a thread.
        references = [segment.file]
        segment.remove_files()
        del log.segments[0]
        yield references.clear
    checkpoint.remove_unneeded_snapshots(log)


def _try_roll(log: Log, now_ms: int) -> bool:
    """Roll a segment, using the reserved space if the disk is full. Returns False on failure."""
    for space in (nullcontext(), reserve.released(log.directory.disk, log.directory.path)):
        try:
            with space:
                log.roll(now_ms)
        except OSError as error:
            if not is_transient(error):
                raise
        else:
            return True
    return False
