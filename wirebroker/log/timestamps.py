"""Finding a record by its time."""

from typing import NamedTuple

from wirebroker.log.log import Log
from wirebroker.log.segment import Segment
from wirebroker.records.batch import NO_LEADER_EPOCH, NO_TIMESTAMP, Batch
from wirebroker.records.compression import unpack
from wirebroker.records.walk import RecordCursor

_LEAST_DELTA, _GREATEST_DELTA = -(2**63), 2**63 - 1


class Found(NamedTuple):
    offset: int = -1
    timestamp: int = NO_TIMESTAMP
    leader_epoch: int = NO_LEADER_EPOCH


def first_at_or_after(log: Log, timestamp: int) -> Found | None:
    """The first in offset order, since timestamps need not rise."""
    for segment in log.segments_from(log.start_offset):
        if found := _search_segment(log, segment, timestamp, log.start_offset):
            return found
    return None


def first_with_greatest_timestamp(log: Log) -> Found | None:
    segment = max(log.segments, key=lambda segment: segment.max_timestamp, default=None)
    if segment is None:
        return None
    # As in Kafka, that may be a record below the log start whose segment is still there.
    return _search_segment(log, segment, segment.max_timestamp, segment.base_offset)


def _search_segment(log: Log, segment: Segment, timestamp: int, from_offset: int) -> Found | None:
    if segment.max_timestamp < timestamp:
        return None
    try:
        start = segment.position_before(max(segment.offset_before_time(timestamp), from_offset))
        for position, header in segment.headers(start):
            if header.max_timestamp >= timestamp and header.last_offset >= from_offset:
                (batch,) = segment.batches(position, position + header.size)
                if found := _search_batch(batch, timestamp, from_offset):
                    return found
    except OSError as error:
        raise log.directory.refusal(error) from None
    return None


def _search_batch(batch: Batch, timestamp: int, from_offset: int) -> Found | None:
    header = batch.header
    cursor = RecordCursor(unpack(header.codec, batch.body))
    delta = _LEAST_DELTA if header.has_log_append_time else timestamp - header.base_timestamp
    if not cursor.seek(min(delta, _GREATEST_DELTA), from_offset - header.base_offset):
        return None
    created = header.base_timestamp + cursor.timestamp_delta
    return Found(
        header.base_offset + cursor.offset_delta,
        header.max_timestamp if header.has_log_append_time else created,
        header.leader_epoch,
    )
