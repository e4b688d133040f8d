"""Taking a damaged stretch out of a log while it is recovered, and keeping the bytes elsewhere."""

import logging
from collections.abc import Sequence

from wirebroker.log import steps
from wirebroker.log.directory import is_passing
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, stem_of
from wirebroker.log.steps import Steps
from wirebroker.records.batch import HEADER_BYTES, Batch, read_header

logger = logging.getLogger("wirebroker.log")

_COPY_BYTES = 1024 * 1024


def cut(log: Log, cause: str, later: Sequence[Segment]) -> Steps[None]:
    """Set aside what follows the last segment's good bytes, and the `later` segments.

    The damage itself goes last, so that a start that is cut short leaves it for the next to find.
    """
    disk = log.directory.disk
    last = log.segments[-1] if log.segments else None
    tail_bytes = disk.size(last.path) - last.size if last else 0
    try:
        aside = yield from _copy_aside(log, last if tail_bytes else None)
    except OSError as error:
        if later or last is None or not is_passing(error) or not _is_one_torn_batch(log, last):
            logger.error("%s. The bytes after that cannot be set aside, so they stay", cause)
            raise
        fate = f"part of one batch, and were dropped ({error.strerror})"
    else:
        for segment in reversed(later):
            disk.rename(segment.path, stem_of(aside, segment.base_offset) + SUFFIX)
        yield from steps.sync_directory(disk, aside)  # A rename is atomic, so this is enough.
        fate = f"in {aside}"
    if last and tail_bytes:
        last.file.truncate(last.size)
        yield from steps.sync_file(last.file)
    logger.warning(
        "%s. %s is cut at offset %d; the %d bytes and %d segments after that are %s",
        *(cause, log.partition, log.end_offset, tail_bytes, len(later), fate),
    )


def _copy_aside(log: Log, segment: Segment | None) -> Steps[str]:
    disk = log.directory.disk
    aside = yield from log.directory.make_room_aside(log.partition)
    if segment is not None:
        try:
            name = f"{stem_of(aside, segment.base_offset)}.from-byte-{segment.size}"
            copy = disk.open(name, create=True)
            for position in range(segment.size, disk.size(segment.path), _COPY_BYTES):
                copy.append([segment.file.read_at(position, _COPY_BYTES)])
        except OSError:
            disk.remove(aside)  # Half a copy would keep the disk full.
            raise
        yield from steps.sync_file(copy)
    return aside


def _is_one_torn_batch(log: Log, segment: Segment) -> bool:
    """Whether the tail is what a write that never finished, and was never acknowledged, leaves."""
    size = log.directory.disk.size(segment.path) - segment.size
    if size < HEADER_BYTES:
        return True
    header = read_header(segment.file.read_at(segment.size, HEADER_BYTES))
    limit = log.settings.max_message_bytes
    if header.base_offset != log.end_offset or not size < header.size <= limit:
        return False
    # A damaged length looks the same, except that the batch is whole or another follows it.
    tail = segment.file.read_at(segment.size, size)
    next_base_offset = (header.last_offset + 1).to_bytes(8, signed=True)
    is_whole = Batch(header, memoryview(tail)).is_intact()
    return not is_whole and tail.find(next_base_offset, HEADER_BYTES) < 0
