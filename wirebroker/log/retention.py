"""Deleting a log's oldest segments: by age, by the log's size, or because its start has passed."""

from contextlib import nullcontext

from wirebroker.log import checkpoint, reserve
from wirebroker.log.directory import is_passing
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps

UNLIMITED = -1


def count_expired(log: Log, high_watermark: int, now_ms: int) -> int:
    """Only whole segments go, oldest first, and only those that every replica has."""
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
            or UNLIMITED < max_age_ms < now_ms - segment.newest_ms
            or (segment.next_offset <= log.start_offset and segment is not log.segments[-1])
        )
        if not (is_expired and segment.size and segment.next_offset <= high_watermark):
            return count
    return len(log.segments)


def enforce(log: Log, high_watermark: int, now_ms: int) -> Steps[None]:
    count = count_expired(log, high_watermark, now_ms)
    if not count:
        return
    # The new segment's name is all that will remember the log's end.
    if count == len(log.segments) and not _roll_somehow(log, now_ms):
        count -= 1
    yield from checkpoint.write_start_offset(log, log.segments[count].base_offset)
    for segment in log.segments[:count]:
        # A large file is slow to free, and that happens where its last holder lets go.
        held = [segment.file]
        segment.remove_files()
        del log.segments[0]
        yield held.clear
    checkpoint.remove_spare_snapshots(log)


def _roll_somehow(log: Log, now_ms: int) -> bool:
    """A full disk is when retention matters most."""
    for room in (nullcontext(), reserve.lent(log.directory.disk, log.directory.path)):
        try:
            with room:
                log.roll(now_ms)
        except OSError as error:
            if not is_passing(error):
                raise
        else:
            return True
    return False
