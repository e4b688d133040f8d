"""The purge offset: compaction may have removed tombstones and transaction markers below it.

A replica whose log ends below this offset may hold a deleted value or an open transaction whose
tombstone or marker it can no longer fetch, so it must replicate the log from the start. Kafka has
no such offset, and relies on every replica returning within delete.retention.ms.
"""

from wirebroker.log import checkpoint, steps
from wirebroker.log.compaction.cleaner_checkpoint import first_dirty_offset, read_cleaner_checkpoint
from wirebroker.log.log import Log
from wirebroker.log.segment import file_stem

SUFFIX = ".purged"  # An empty file, named for the offset.


def read_purge_offset(log: Log) -> int:
    """Read the purge offset. Without its file, assume that the whole clean range was purged."""
    offsets = checkpoint.list_file_offsets(log, SUFFIX)
    return max(offsets) if offsets else first_dirty_offset(log, read_cleaner_checkpoint(log))


def write_purge_offset(log: Log, offset: int) -> None:
    """Set the purge offset. It is durable after the next fsync of the log's directory."""
    disk, path = log.directory.disk, file_stem(log.path, offset) + SUFFIX
    written = max(checkpoint.list_file_offsets(log, SUFFIX), default=None)
    if written is None:
        disk.open(path, create=True)
    elif written != offset:
        disk.rename(file_stem(log.path, written) + SUFFIX, path)
    log.purge_offset = offset


def reset_purge_offset(log: Log, offset: int, now_ms: int) -> None:
    """Durably set it, when a replica starts to copy a log or is elected before it has finished."""
    try:
        if not log.segments:
            log.roll(now_ms)
        write_purge_offset(log, offset)
        steps.run_blocking(steps.sync_directory(log.directory.disk, log.path))
    except OSError as error:
        raise log.directory.storage_error(error) from None
