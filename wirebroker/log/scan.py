"""Reading a segment file, or a piece of one, from one batch to the next."""

import sys
from collections.abc import Iterator

from crc32c import crc32c

from wirebroker.host.disk import File
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import (
    CRC_COVERS_FROM,
    HEADER_BYTES,
    MAGIC,
    Batch,
    BatchHeader,
    read_header,
)

_HEADER_WINDOW_BYTES = 8 * 1024  # Twice the usual distance between two index entries.
_BATCH_WINDOW_BYTES = 256 * 1024
_MAX_UNCHECKED_BYTES = 4 * 1024 * 1024  # A longer batch may be a damaged length.
_BAD_CRC = "the batch does not match its CRC"


class Damage(ApiError):
    def __init__(self, path: str, position: int, reason: str) -> None:
        super().__init__(ErrorCode.CORRUPT_MESSAGE, f"{path}, byte {position}: {reason}")
        self.position = position
        self.reason = reason


def scan_headers(
    file: File, path: str, position: int, end: int
) -> Iterator[tuple[int, BatchHeader]]:
    """Each batch's position and header, skipping its records."""
    window, window_start = b"", position
    while position < end:
        if position + HEADER_BYTES > window_start + len(window):
            window, window_start = file.read_at(position, _HEADER_WINDOW_BYTES), position
        header = _plausible_header(window, position - window_start, path, position, end)
        yield position, header
        position += header.size


def scan_batches(file: File, path: str, position: int, end: int) -> Iterator[Batch]:
    """Each batch, checked against its CRC."""
    window = memoryview(b"")
    while position < end:
        if len(window) < HEADER_BYTES:
            window = memoryview(file.read_at(position, min(_BATCH_WINDOW_BYTES, end - position)))
        header = _plausible_header(window, 0, path, position, end)
        size = header.size
        if len(window) < size:
            if size > _MAX_UNCHECKED_BYTES and _crc_in_pieces(file, position, size) != header.crc:
                raise Damage(path, position, _BAD_CRC)
            window = memoryview(file.read_at(position, max(size, _BATCH_WINDOW_BYTES)))
        batch = Batch(header, window[:size])
        if not batch.is_intact():
            raise Damage(path, position, _BAD_CRC)
        yield batch
        window = window[size:]
        position += size


def whole_batches(records: memoryview, source: str) -> Iterator[Batch]:
    """Those of a fetch's reply, each checked. The last may have been cut short, and is left out."""
    position = 0
    while len(records) - position >= HEADER_BYTES:
        header = _plausible_header(records, position, source, position, sys.maxsize)
        batch = Batch(header, records[position : position + header.size])
        if len(batch.data) < header.size:
            return
        if not batch.is_intact():
            raise Damage(source, position, _BAD_CRC)
        yield batch
        position += header.size


def _crc_in_pieces(file: File, position: int, size: int) -> int:
    crc, end = 0, position + size
    for start in range(position + CRC_COVERS_FROM, end, _BATCH_WINDOW_BYTES):
        crc = crc32c(file.read_at(start, min(_BATCH_WINDOW_BYTES, end - start)), crc)
    return crc


def _plausible_header(
    window: bytes | memoryview, at: int, path: str, position: int, end: int
) -> BatchHeader:
    if len(window) - at < HEADER_BYTES:
        raise Damage(path, position, "the file ends in the middle of a batch header")
    header = read_header(window, at)
    if header.magic != MAGIC or header.size < HEADER_BYTES:
        raise Damage(path, position, "no batch starts here")
    if position + header.size > end:
        raise Damage(path, position, "the file ends in the middle of a batch")
    return header
