"""Offset lookup by timestamp: the indexes locate a batch, whose records are then searched."""

from collections.abc import Iterator
from typing import NamedTuple

from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.records.batch import NO_LEADER_EPOCH, NO_TIMESTAMP, Batch
from wirebroker.records.compression import MAX_DECOMPRESSED_BYTES, decompress
from wirebroker.records.walk import RecordCursor

_MIN_DELTA, _MAX_DELTA = -(2**63), 2**63 - 1


class TimestampAndOffset(NamedTuple):
    offset: int = -1
    timestamp: int = NO_TIMESTAMP
    leader_epoch: int = NO_LEADER_EPOCH


class CandidateBatch(NamedTuple):
    """A batch with a record at or after `timestamp`, though it may be below `from_offset`."""

    batch: Batch
    timestamp: int
    from_offset: int

    def search(self, decompress_limit: int = MAX_DECOMPRESSED_BYTES) -> TimestampAndOffset | None:
        """Find the first matching record. It does not access the log, so it can run in a thread."""
        header = self.batch.header
        cursor = RecordCursor(decompress(header.codec, self.batch.body, decompress_limit))
        delta = min(self.timestamp - header.base_timestamp, _MAX_DELTA)
        if header.has_log_append_time:
            delta = _MIN_DELTA
        if not cursor.seek(delta, self.from_offset - header.base_offset):
            return None
        created = header.base_timestamp + cursor.timestamp_delta
        return TimestampAndOffset(
            header.base_offset + cursor.offset_delta,
            header.max_timestamp if header.has_log_append_time else created,
            header.leader_epoch,
        )


def batches_at_or_after(log: Log, timestamp: int) -> Iterator[CandidateBatch]:
    """Yield candidates in offset order: timestamps are unordered. The log may change in between."""
    return _candidates(log, timestamp, log.start_offset)


def batches_with_max_timestamp(log: Log) -> Iterator[CandidateBatch]:
    segment = max(log.segments, key=lambda segment: segment.max_timestamp, default=None)
    # As in Kafka, the record may be below the log start offset if its segment still exists.
    return _candidates(log, segment.max_timestamp, segment.base_offset) if segment else iter(())


def _candidates(log: Log, timestamp: int, from_offset: int) -> Iterator[CandidateBatch]:
    while not log.is_closed:
        segments = (s for s in log.segments_from(from_offset) if s.max_timestamp >= timestamp)
        try:
            batch = next(
                filter(None, (_batch_in(s, timestamp, from_offset) for s in segments)), None
            )
        except OSError as error:
            raise log.directory.storage_error(error) from None
        if batch is None:
            return
        yield CandidateBatch(batch, timestamp, from_offset)
        from_offset = batch.header.last_offset + 1


def _batch_in(segment: Segment, timestamp: int, from_offset: int) -> Batch | None:
    start = segment.position_before(max(segment.offset_before_time(timestamp), from_offset))
    for position, header in segment.headers(start):
        if header.max_timestamp >= timestamp and header.last_offset >= from_offset:
            (batch,) = segment.batches(position, position + header.size)
            return batch
    return None
