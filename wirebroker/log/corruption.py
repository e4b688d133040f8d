"""Truncates a log at a corrupt batch during recovery, and saves the removed bytes in set-aside/."""

import logging
from collections.abc import Sequence

from wirebroker.log import steps
from wirebroker.log.directory import is_transient
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, file_stem
from wirebroker.log.steps import Steps
from wirebroker.records.batch import HEADER_BYTES, Batch, read_header

logger = logging.getLogger("wirebroker.log")

_COPY_BYTES = 1024 * 1024


def truncate_at_corruption(log: Log, cause: str, later: Sequence[Segment]) -> Steps[None]:
    """Move the bytes after the last valid batch, and the `later` segments, to set-aside/.

    The corrupt bytes are removed last, so an interrupted recovery finds them again next time.
    """
    disk = log.directory.disk
    last = log.segments[-1] if log.segments else None
    tail_bytes = disk.size(last.path) - last.size if last else 0
    try:
        set_aside_path = yield from _copy_tail(log, last if tail_bytes else None)
    except OSError as error:
        if later or last is None or not is_transient(error) or not _is_one_torn_batch(log, last):
            logger.error(
                "%s. The bytes after that cannot be moved to set-aside/, so they stay", cause
            )
            raise
        outcome = f"part of one batch, and were dropped ({error.strerror})"
    else:
        for segment in reversed(later):
            disk.rename(segment.path, file_stem(set_aside_path, segment.base_offset) + SUFFIX)
        # A rename is atomic, so this is enough.
        yield from steps.sync_directory(disk, set_aside_path)
        outcome = f"in {set_aside_path}"
    if last and tail_bytes:
        last.file.truncate(last.size)
        yield from steps.sync_file(last.file)
    logger.warning(
        "%s. %s is truncated to offset %d; the %d bytes and %d segments after that are %s",
        *(cause, log.partition, log.end_offset, tail_bytes, len(later), outcome),
    )


def _copy_tail(log: Log, segment: Segment | None) -> Steps[str]:
    disk = log.directory.disk
    set_aside_path = yield from log.directory.create_set_aside_directory(log.partition)
    if segment is not None:
        try:
            name = f"{file_stem(set_aside_path, segment.base_offset)}.from-byte-{segment.size}"
            copy = disk.open(name, create=True)
            for position in range(segment.size, disk.size(segment.path), _COPY_BYTES):
                copy.append([segment.file.read_at(position, _COPY_BYTES)])
        except OSError:
            disk.remove(set_aside_path)  # A partial copy would keep the disk full.
            raise
        yield from steps.sync_file(copy)
    return set_aside_path


def _is_one_torn_batch(log: Log, segment: Segment) -> bool:
    """Whether the tail is a single torn write, which cannot have been acknowledged."""
    size = log.directory.disk.size(segment.path) - segment.size
    if size < HEADER_BYTES:
        return True
    header = read_header(segment.file.read_at(segment.size, HEADER_BYTES))
    limit = log.settings.max_message_bytes
    if header.base_offset != log.end_offset or not size < header.size <= limit:
        return False
    # A corrupt length field looks the same, except that the CRC matches or another batch follows.
    tail = segment.file.read_at(segment.size, size)
    next_base_offset = (header.last_offset + 1).to_bytes(8, signed=True)
    is_complete = Batch(header, memoryview(tail)).has_valid_crc()
    return not is_complete and tail.find(next_base_offset, HEADER_BYTES) < 0
