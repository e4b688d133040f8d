"""Full record decoding, including headers, for batches that may be malformed."""

from collections.abc import Iterator
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.primitives import read_unsigned_varint
from wirebroker.records.batch import Batch
from wirebroker.records.compression import decompress
from wirebroker.records.walk import MalformedRecord, RecordCursor, scan_records

_MARKER_KEY_BYTES, _MARKER_VALUE_BYTES = 4, 6


class DecodedRecord(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes | None, bytes | None]]


def find_batch_error(batch: Batch) -> str | None:
    """Describe what is malformed in a batch with a valid CRC, or return None."""
    header = batch.header
    try:
        count = scan_records(decompress(header.codec, batch.body))[0]
    except MalformedRecord as error:
        return str(error)
    except ApiError as error:
        return f"the batch cannot be decompressed ({error.message})"
    if count != header.record_count or count > header.last_offset_delta + 1:
        span = header.last_offset_delta + 1
        return f"the batch claims {header.record_count} records in {span} offsets, and has {count}"
    if header.is_control and any(
        len(each.key or b"") < _MARKER_KEY_BYTES or len(each.value or b"") < _MARKER_VALUE_BYTES
        for each in decode_records(batch)
    ):
        return "the control record is too short to be a marker"
    return None


def decode_records(batch: Batch, first_offset: int | None = None) -> Iterator[DecodedRecord]:
    """Decode a batch that passed `find_batch_error`, skipping records before `first_offset`."""
    header = batch.header
    data = memoryview(decompress(header.codec, batch.body))
    cursor = RecordCursor(data)
    while cursor.advance():
        if first_offset is not None and header.base_offset + cursor.offset_delta < first_offset:
            continue
        key, position = _read_nullable_bytes(data, cursor.content_start)
        value, position = _read_nullable_bytes(data, position)
        count, position = _read_varint(data, position)
        headers = []
        for _ in range(count):
            name, position = _read_nullable_bytes(data, position)
            content, position = _read_nullable_bytes(data, position)
            headers.append((name, content))
        created = header.base_timestamp + cursor.timestamp_delta
        timestamp = header.max_timestamp if header.has_log_append_time else created
        yield DecodedRecord(
            header.base_offset + cursor.offset_delta, timestamp, key, value, headers
        )


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    zigzag, position = read_unsigned_varint(data, position)
    zigzag &= 0xFFFFFFFF  # Truncate to 32 bits, as `RecordCursor` did when it checked this.
    return (zigzag >> 1) ^ -(zigzag & 1), position


def _read_nullable_bytes(data: memoryview, position: int) -> tuple[bytes | None, int]:
    size, position = _read_varint(data, position)
    if size < 0:
        return None, position
    return bytes(data[position : position + size]), position + size
