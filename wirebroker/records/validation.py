"""Validation of produced batches (Kafka's LogValidator).

The checks run in Kafka's order, so a batch with several faults gets the same error. The build
compiles this file.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from wirebroker.host.disk import Bytes
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records import batch as layout
from wirebroker.records.batch import NO_TIMESTAMP, Batch, BatchHeader, Codec
from wirebroker.records.compression import (
    MAX_DECOMPRESSED_BYTES,
    DecompressedTooLarge,
    compress,
    decompress,
)
from wirebroker.records.walk import MalformedRecord, RecordCursor, scan_records

MAX_RECORD_ERRORS = 10_000
_MAX_TIMESTAMP = 2**63 - 1
_LENGTH = struct.Struct(">8xi")
_MAGIC_POSITION = 16
_MIN_LENGTH = 14  # The length of the smallest record in the oldest message format.


class Compression(NamedTuple):
    codec: Codec
    level: int | None = None


@dataclass(slots=True, frozen=True)
class ValidationPolicy:
    """The topic configs that batches are validated against."""

    max_batch_bytes: int
    max_decompressed_record_bytes: int
    requires_keys: bool
    uses_log_append_time: bool
    max_past_ms: int
    max_future_ms: int
    compression: Compression | None = None  # None keeps the producer's codec.
    requires_schema_ids: bool = False  # Checked by a hook, not here.


class RecordError(NamedTuple):
    position: int
    code: ErrorCode
    message: str


class RecordValidationError(ApiError):
    def __init__(self, errors: list[RecordError]) -> None:
        first = next((e for e in errors if e.code == ErrorCode.INVALID_TIMESTAMP), errors[0])
        super().__init__(first.code, f"Record {first.position} was rejected. {first.message}")
        self.errors = errors


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD, message)


def read_single_batch(records: memoryview) -> Batch:
    """Return the one batch that Produce allows per partition. Ignores a trailing partial batch."""
    size = _complete_batch_size(records)
    if not size:
        raise _invalid("The records contain no complete batch.")
    if records[_MAGIC_POSITION] != layout.MAGIC:
        raise _invalid(
            f"Only message format v2 is accepted, and this is v{records[_MAGIC_POSITION]}."
        )
    if size < layout.HEADER_BYTES:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch is shorter than a batch header.")
    if size < len(records) and _complete_batch_size(records[size:]):
        raise _invalid("A Produce request may contain only one batch per partition.")
    return Batch(layout.read_header(records), records if size == len(records) else records[:size])


def _complete_batch_size(data: memoryview) -> int:
    if len(data) < layout.LOG_OVERHEAD_BYTES:
        return 0
    length: int = _LENGTH.unpack_from(data)[0]
    if length < _MIN_LENGTH or (
        len(data) > _MAGIC_POSITION and data[_MAGIC_POSITION] > layout.MAGIC
    ):
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The records do not start with a batch header.")
    size = length + layout.LOG_OVERHEAD_BYTES
    return size if size <= len(data) else 0


def validate(
    batch: Batch,
    policy: ValidationPolicy,
    now_ms: int,
    decompress_limit: int = MAX_DECOMPRESSED_BYTES,
) -> Batch:
    """Return the batch to append: unchanged, unless its timestamps or codec must be rewritten."""
    _check_header(batch, policy)
    header, body = batch.header, batch.data[layout.HEADER_BYTES :]
    source_codec = header.codec
    records = decompress(source_codec, body, decompress_limit) if source_codec else body
    try:
        count, earliest, latest, largest, all_keyed, in_order = scan_records(records)
    except MalformedRecord as error:
        raise _invalid(f"The batch is malformed: {error}.") from None
    if count != header.record_count:
        raise _invalid(f"The batch claims {header.record_count} records and holds {count}.")
    if largest > policy.max_decompressed_record_bytes and source_codec:
        raise _invalid(
            f"A record decompresses to {largest} bytes, and max.decompressed.message.bytes is "
            f"{policy.max_decompressed_record_bytes}."
        )
    earliest += header.base_timestamp
    latest += header.base_timestamp
    if (
        (policy.requires_keys and not all_keyed)
        or header.has_log_append_time
        or not _timestamps_in_range(earliest, latest, policy, now_ms)
    ) and (
        errors := list(islice(_record_errors(header, records, policy, now_ms), MAX_RECORD_ERRORS))
    ):
        raise RecordValidationError(errors)
    codec, level = policy.compression or (source_codec, None)
    # Kafka checks offset deltas only when compression is involved. Compacted topics are checked
    # too, because a wrong delta could make the cleaner drop another producer's record.
    if not in_order and (source_codec or codec or policy.requires_keys):
        raise _invalid("The offset deltas of the records do not count up from 0.")

    attributes, max_timestamp = header.attributes & ~layout.LOG_APPEND_TIME, max(latest, -1)
    if policy.uses_log_append_time:
        attributes, max_timestamp = attributes | layout.LOG_APPEND_TIME, now_ms
    if codec != source_codec:
        if len(records) > decompress_limit:
            # Compressing costs even more than decompressing.
            raise DecompressedTooLarge(decompress_limit)
        body = memoryview(compress(codec, records, level))
        attributes = attributes & ~layout.CODEC_MASK | codec
    elif max_timestamp == header.max_timestamp and attributes == header.attributes:
        return batch
    batch = layout.assemble_batch(
        replace(header, attributes=attributes, max_timestamp=max_timestamp), body
    )
    _check_size(batch.header, policy)
    return batch


def _check_header(batch: Batch, policy: ValidationPolicy) -> None:
    header = batch.header
    if header.base_offset != 0:
        raise _invalid(f"A produced batch has base offset 0, not {header.base_offset}.")
    _check_size(header, policy)
    if not batch.has_valid_crc():
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    if header.record_count <= 0 or header.record_count != header.last_offset_delta + 1:
        raise _invalid(
            f"The batch claims {header.record_count} records "
            f"and a last offset delta of {header.last_offset_delta}."
        )
    if header.is_control:
        raise _invalid("Only a broker may write a control batch.")
    if header.base_sequence < 0 and header.has_producer:
        raise _invalid(f"The batch has a producer id, but sequence {header.base_sequence}.")


def _check_size(header: BatchHeader, policy: ValidationPolicy) -> None:
    if header.size > policy.max_batch_bytes:
        raise ApiError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch has {header.size} bytes, "
            f"and the topic's max.message.bytes is {policy.max_batch_bytes}.",
        )


def _timestamps_in_range(earliest: int, latest: int, policy: ValidationPolicy, now_ms: int) -> bool:
    return policy.uses_log_append_time or (
        now_ms - earliest <= policy.max_past_ms
        and latest - now_ms <= policy.max_future_ms
        and latest <= _MAX_TIMESTAMP
    )


def _record_errors(
    header: BatchHeader, records: Bytes, policy: ValidationPolicy, now_ms: int
) -> Iterator[RecordError]:
    """Yield per-record errors. It runs only if `scan_records` suggests an invalid record."""
    cursor = RecordCursor(records)
    for position in range(header.record_count):
        cursor.advance()
        timestamp = header.base_timestamp + cursor.timestamp_delta
        if header.has_log_append_time:
            timestamp = header.max_timestamp
        if policy.requires_keys and cursor.key_size < 0:
            yield RecordError(position, ErrorCode.INVALID_RECORD, "A compacted topic needs a key.")
        elif policy.uses_log_append_time or timestamp == NO_TIMESTAMP:
            if header.has_log_append_time:
                message = "Only a broker may mark a batch as LogAppendTime."
                yield RecordError(position, ErrorCode.INVALID_TIMESTAMP, message)
        elif not _timestamps_in_range(timestamp, timestamp, policy, now_ms):
            side = "before" if timestamp < now_ms else "after"
            message = (
                f"Its timestamp {timestamp} is further from the broker's time, {now_ms}, "
                f"than message.timestamp.{side}.max.ms allows."
            )
            yield RecordError(position, ErrorCode.INVALID_TIMESTAMP, message)
