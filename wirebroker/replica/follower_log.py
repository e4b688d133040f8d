"""What a follower does with its leader's answer for one partition."""

from wirebroker.log.leader_epoch_cache import EpochEnd
from wirebroker.log.log import Log
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.log.scan import whole_batches
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import PartitionData
from wirebroker.records.batch import read_header
from wirebroker.replica.partition import Replica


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


def may_miss_purged(replica: Replica, data: PartitionData) -> bool:
    """Whether the leader may have removed the tombstone or the marker of a record that is here.

    It has not if all of them came from this leader, since its last purge.
    """
    source = replica.state.leader_epoch, data.purge_count
    return replica.log.end_offset < data.purge_offset and replica.copy_source != source


def is_blank(log: Log) -> bool:
    return log.start_offset == log.end_offset and not log.producers.states


def begin_copy(replica: Replica, data: PartitionData, now_ms: int) -> None:
    """Into a blank log, which will lack whatever the leader's does."""
    reset_purge_offset(replica.log, data.purge_offset, now_ms)
    replica.copy_source = replica.state.leader_epoch, data.purge_count


def was_compacted_beyond(replica: Replica, offset: int) -> bool:
    """Then a cut there would leave out the values that the records after it had replaced."""
    is_compacted = "compact" in replica.log.settings.cleanup_policy
    return offset < replica.log.purge_offset or (is_compacted and offset < replica.high_watermark)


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
