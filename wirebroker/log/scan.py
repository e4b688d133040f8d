"""Sequential reading and checking of the batches in a segment file or a fetch response."""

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
# A larger size may be corrupt, so check the CRC before allocating it.
_MAX_UNCHECKED_BYTES = 4 * 1024 * 1024
_BAD_CRC = "the batch does not match its CRC"


class CorruptBatch(ApiError):
    """A corrupt or incomplete batch, with its position."""

    def __init__(self, path: str, position: int, reason: str) -> None:
        super().__init__(ErrorCode.CORRUPT_MESSAGE, f"{path}, byte {position}: {reason}")
        self.position = position
        self.reason = reason


def scan_headers(
    file: File, path: str, position: int, end: int
) -> Iterator[tuple[int, BatchHeader]]:
    """Yield each batch's position and header, skipping its records."""
    window, window_start = b"", position
    while position < end:
        if position + HEADER_BYTES > window_start + len(window):
            window, window_start = file.read_at(position, _HEADER_WINDOW_BYTES), position
        header = _read_checked_header(window, position - window_start, path, position, end)
        yield position, header
        position += header.size


def scan_batches(file: File, path: str, position: int, end: int) -> Iterator[Batch]:
    """Yield each batch after checking its CRC."""
    window = memoryview(b"")
    while position < end:
        if len(window) < HEADER_BYTES:
            window = memoryview(file.read_at(position, min(_BATCH_WINDOW_BYTES, end - position)))
        header = _read_checked_header(window, 0, path, position, end)
        size = header.size
        if len(window) < size:
            if size > _MAX_UNCHECKED_BYTES and _crc_in_pieces(file, position, size) != header.crc:
                raise CorruptBatch(path, position, _BAD_CRC)
            window = memoryview(file.read_at(position, max(size, _BATCH_WINDOW_BYTES)))
        batch = Batch(header, window[:size])
        if not batch.has_valid_crc():
            raise CorruptBatch(path, position, _BAD_CRC)
        yield batch
        window = window[size:]
        position += size


def complete_batches(records: memoryview, source: str) -> Iterator[Batch]:
    """Yield the CRC-checked batches of a fetch response, omitting a trailing partial batch."""
    position = 0
    while len(records) - position >= HEADER_BYTES:
        header = _read_checked_header(records, position, source, position, sys.maxsize)
        batch = Batch(header, records[position : position + header.size])
        if len(batch.data) < header.size:
            return
        if not batch.has_valid_crc():
            raise CorruptBatch(source, position, _BAD_CRC)
        yield batch
        position += header.size


def _crc_in_pieces(file: File, position: int, size: int) -> int:
    crc, end = 0, position + size
    for start in range(position + CRC_COVERS_FROM, end, _BATCH_WINDOW_BYTES):
        crc = crc32c(file.read_at(start, min(_BATCH_WINDOW_BYTES, end - start)), crc)
    return crc


def _read_checked_header(
    window: bytes | memoryview, window_position: int, path: str, position: int, end: int
) -> BatchHeader:
    if len(window) - window_position < HEADER_BYTES:
        raise CorruptBatch(path, position, "the file ends in the middle of a batch header")
    header = read_header(window, window_position)
    if header.magic != MAGIC or header.size < HEADER_BYTES:
        raise CorruptBatch(path, position, "no batch starts here")
    if position + header.size > end:
        raise CorruptBatch(path, position, "the file ends in the middle of a batch")
    return header
