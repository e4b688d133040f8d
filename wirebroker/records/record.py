"""Records as objects, for those that the broker itself reads and writes.

Produce and Fetch handle whole batches and do not use this module.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wirebroker.host.disk import Bytes
from wirebroker.protocol.primitives import unsigned_varint
from wirebroker.records.batch import NO_PRODUCER, TRANSACTIONAL, Batch, BatchHeader, assemble_batch
from wirebroker.records.compression import decompress
from wirebroker.records.walk import RecordCursor


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class ProducerIdAndEpoch(NamedTuple):
    id: int
    epoch: int


def read_records(batch: Batch) -> Iterator[Record]:
    header = batch.header
    data = decompress(header.codec, batch.body)
    cursor = RecordCursor(data)
    while cursor.advance():
        created = header.base_timestamp + cursor.timestamp_delta
        yield Record(
            header.base_offset + cursor.offset_delta,
            header.max_timestamp if header.has_log_append_time else created,
            _optional(data, cursor.key_start, cursor.key_size),
            _optional(data, cursor.value_start, cursor.value_size),
        )


def build_batch(
    pairs: Sequence[tuple[bytes | None, bytes | None]],
    timestamp: int,
    transaction: ProducerIdAndEpoch | None = None,
    attributes: int = 0,
) -> Batch:
    """Build an uncompressed batch of key-value pairs that share one timestamp."""
    body = bytearray()
    for offset_delta, (key, value) in enumerate(pairs):
        body += encode_record(0, offset_delta, encode_record_content(key, value))
    header = BatchHeader(
        attributes=attributes | (TRANSACTIONAL if transaction else 0),
        last_offset_delta=len(pairs) - 1,
        base_timestamp=timestamp,
        max_timestamp=timestamp,
        producer_id=transaction.id if transaction else NO_PRODUCER,
        producer_epoch=transaction.epoch if transaction else -1,
        record_count=len(pairs),
    )
    return assemble_batch(header, body)


def encode_record_content(
    key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, bytes | None]] = ()
) -> bytearray:
    content = _nullable_bytes(key) + _nullable_bytes(value) + _varint(len(headers))
    for name, data in headers:
        content += _nullable_bytes(name.encode()) + _nullable_bytes(data)
    return content


def encode_record(timestamp_delta: int, offset_delta: int, content: Bytes) -> bytearray:
    """Encode one record from its deltas and its encoded key, value and headers."""
    record = bytearray(1) + _varint(timestamp_delta) + _varint(offset_delta) + content
    return _varint(len(record)) + record


def _varint(value: int) -> bytearray:
    return unsigned_varint((value << 1) ^ (value >> 63))


def _nullable_bytes(data: bytes | None) -> bytearray:
    return _varint(-1) if data is None else _varint(len(data)) + data


def _optional(data: Bytes, start: int, size: int) -> bytes | None:
    return None if size < 0 else bytes(data[start : start + size])
