"""What a follower does with its leader's answer for one partition."""

from wirebroker.log.epochs import EpochEnd
from wirebroker.log.log import Log
from wirebroker.log.scan import whole_batches
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import read_header
from wirebroker.replica.replica import Replica


def last_epoch(log: Log) -> int:
    return log.epochs.epoch_at(log.end_offset - 1)


def agreed_end(log: Log, leaders: EpochEnd) -> int:
    """The leader has named its highest epoch that is not above our last, and where that ended.

    Ours may have ended earlier, or we may never have had it. Then we ask again (KIP-279).
    """
    return min(leaders.end_offset, log.epochs.end_of(leaders.epoch, log.end_offset).end_offset)


def earlier_start(log: Log, records: memoryview) -> int | None:
    """A log begun at its leader's start must begin again, if that lies inside a batch."""
    if log.start_offset < log.end_offset or not any(whole_batches(records, "")):
        return None
    base_offset = read_header(records).base_offset
    return base_offset if base_offset < log.end_offset else None


def copy_records(replica: Replica, records: memoryview, high_watermark: int, now_ms: int) -> None:
    log = replica.log
    try:
        for batch in whole_batches(records, f"The leader's copy of {log.partition}"):
            if batch.header.base_offset < log.end_offset:
                message = f"Offset {batch.header.base_offset} cannot follow {log.end_offset - 1}."
                raise ApiError(ErrorCode.CORRUPT_MESSAGE, message)
            log.copy(batch, now_ms)
    finally:
        replica.high_watermark = max(replica.high_watermark, min(high_watermark, log.end_offset))
        replica.settle()
