"""Prepares a partition's committed batches for another cluster.

They lose their producer id, which would collide with one that the new cluster hands out. Small
batches are merged, since loading costs time for each batch and none for each record.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wirebroker.records.batch import (
    NO_PRODUCER,
    TRANSACTIONAL,
    Batch,
    BatchHeader,
    assemble_batch,
)
from wirebroker.records.compression import decompress
from wirebroker.records.record import encode_record
from wirebroker.records.walk import RecordCursor

_SMALL_BATCH_BYTES, _MERGED_BYTES = 2 * 1024, 16 * 1024
_MAX_OFFSET_DELTA = 2**20


def portable_batches(batches: Iterable[Batch], offsets: range) -> Iterator[Batch]:
    """The batches with only their records at those offsets."""
    merged = _MergedBatch()
    for batch in batches:
        header = batch.header
        is_whole = offsets.start <= header.base_offset and header.last_offset < offsets.stop
        is_small = header.size < _SMALL_BATCH_BYTES and not header.has_log_append_time
        if is_whole and header.record_count and not is_small:
            yield from merged.take()
            plain = replace(
                header,
                attributes=header.attributes & ~TRANSACTIONAL,
                producer_id=NO_PRODUCER,
                producer_epoch=-1,
                base_sequence=-1,
            )
            yield assemble_batch(plain, batch.body)
            continue
        data = memoryview(decompress(header.codec, batch.body))
        cursor = RecordCursor(data)
        while cursor.advance():
            if (offset := header.base_offset + cursor.offset_delta) in offsets:
                created = header.base_timestamp + cursor.timestamp_delta
                timestamp = header.max_timestamp if header.has_log_append_time else created
                if merged.is_full_before(offset):
                    yield from merged.take()
                merged.add(offset, timestamp, data[cursor.content_start : cursor.end])
    yield from merged.take()


class _MergedBatch:
    def __init__(self) -> None:
        self._header = BatchHeader()
        self._body = bytearray()

    def is_full_before(self, offset: int) -> bool:
        is_far = offset - self._header.base_offset > _MAX_OFFSET_DELTA
        return is_far or len(self._body) >= _MERGED_BYTES

    def add(self, offset: int, timestamp: int, content: memoryview) -> None:
        if not self._body:
            self._header = BatchHeader(offset, base_timestamp=timestamp, max_timestamp=timestamp)
        header = self._header
        header.last_offset_delta = offset - header.base_offset
        header.max_timestamp = max(header.max_timestamp, timestamp)
        header.record_count += 1
        self._body += encode_record(
            timestamp - header.base_timestamp, header.last_offset_delta, content
        )

    def take(self) -> Iterator[Batch]:
        body, self._body = self._body, bytearray()
        if body:
            yield assemble_batch(self._header, body)
