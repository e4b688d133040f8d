"""The offset below which compaction may have removed a tombstone or a transaction marker.

A replica that holds only part of what lies below it may hold a deleted value, or an open
transaction, whose tombstone or marker it can no longer get. So it copies the log from the start.
Kafka has no such offset, and relies on every replica returning within delete.retention.ms.
"""

from wirebroker.log import checkpoint, steps
from wirebroker.log.compaction.cleaner_checkpoint import clean_offset, read_progress
from wirebroker.log.log import Log
from wirebroker.log.segment import stem_of

SUFFIX = ".purged"  # An empty file, named for the offset.


def read_purge_offset(log: Log) -> int:
    """A log that was cleaned before this file existed may have lost any that it had cleaned."""
    offsets = checkpoint.offsets_of(log, SUFFIX)
    return max(offsets) if offsets else clean_offset(log, read_progress(log))


def write_purge_offset(log: Log, offset: int) -> None:
    """Durable after the next sync of the log's directory."""
    disk, path = log.directory.disk, stem_of(log.path, offset) + SUFFIX
    written = max(checkpoint.offsets_of(log, SUFFIX), default=None)
    if written is None:
        disk.open(path, create=True)
    elif written != offset:
        disk.rename(stem_of(log.path, written) + SUFFIX, path)
    log.purge_offset = offset


def reset_purge_offset(log: Log, offset: int, now_ms: int) -> None:
    """For a replica that begins to copy a log, or has to lead before it has finished."""
    try:
        if not log.segments:
            log.roll(now_ms)
        write_purge_offset(log, offset)
        steps.run_now(steps.sync_directory(log.directory.disk, log.path))
    except OSError as error:
        raise log.directory.refusal(error) from None
