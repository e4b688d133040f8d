"""Whole records, headers included, from a batch that may hold anything."""

from collections.abc import Iterator
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.primitives import read_unsigned_varint
from wirebroker.records.batch import Batch
from wirebroker.records.compression import decompress
from wirebroker.records.walk import MalformedRecord, RecordCursor, survey

_MARKER_KEY_BYTES, _MARKER_VALUE_BYTES = 4, 6


class DecodedRecord(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes | None, bytes | None]]


def flaw_of(batch: Batch) -> str | None:
    """What is wrong inside a batch that matches its CRC."""
    header = batch.header
    try:
        count = survey(decompress(header.codec, batch.body))[0]
    except MalformedRecord as error:
        return str(error)
    except ApiError as error:
        return f"the batch cannot be unpacked ({error.message})"
    if count != header.record_count or count > header.last_offset_delta + 1:
        span = header.last_offset_delta + 1
        return f"the batch claims {header.record_count} records in {span} offsets, and has {count}"
    if header.is_control and any(
        len(each.key or b"") < _MARKER_KEY_BYTES or len(each.value or b"") < _MARKER_VALUE_BYTES
        for each in whole_records(batch)
    ):
        return "the control record is too short to be a marker"
    return None


def whole_records(batch: Batch, first_offset: int | None = None) -> Iterator[DecodedRecord]:
    """Of a batch that has no flaw. Those before `first_offset` are passed over undecoded."""
    header = batch.header
    data = memoryview(decompress(header.codec, batch.body))
    cursor = RecordCursor(data)
    while cursor.advance():
        if first_offset is not None and header.base_offset + cursor.offset_delta < first_offset:
            continue
        key, position = _sized(data, cursor.content_start)
        value, position = _sized(data, position)
        count, position = _varint(data, position)
        headers = []
        for _ in range(count):
            name, position = _sized(data, position)
            content, position = _sized(data, position)
            headers.append((name, content))
        created = header.base_timestamp + cursor.timestamp_delta
        timestamp = header.max_timestamp if header.has_log_append_time else created
        yield DecodedRecord(
            header.base_offset + cursor.offset_delta, timestamp, key, value, headers
        )


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    zigzag, position = read_unsigned_varint(data, position)
    zigzag &= 0xFFFFFFFF  # As the walk that has checked it does.
    return (zigzag >> 1) ^ -(zigzag & 1), position


def _sized(data: memoryview, position: int) -> tuple[bytes | None, int]:
    size, position = _varint(data, position)
    if size < 0:
        return None, position
    return bytes(data[position : position + size]), position + size
