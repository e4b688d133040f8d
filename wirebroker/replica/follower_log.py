"""What a follower does with its leader's answer for one partition."""

from wirebroker.log.compaction.cleaner_checkpoint import clean_offset, read_progress
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.log import Log
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.log.scan import whole_batches
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import PartitionData
from wirebroker.records.batch import read_header
from wirebroker.replica.partition import Partition


def last_epoch(log: Log) -> int:
    return log.epochs.epoch_at(log.end_offset - 1)


def agreed_end(log: Log, leaders: EpochEndOffset) -> int:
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


def may_miss_purged(replica: Partition, data: PartitionData) -> bool:
    """Whether the leader may have removed the tombstone or the marker of a record that is here.

    It has not if all of them came from this leader, since its last purge.
    """
    source = replica.state.leader_epoch, data.purge_count
    return replica.log.end_offset < data.purge_offset and replica.copy_source != source


def is_blank(log: Log) -> bool:
    return log.start_offset == log.end_offset and not log.producers.states


def follow_purge_offset(replica: Partition, data: PartitionData, now_ms: int) -> None:
    """Set the log's purge offset for the records that it is about to copy from this leader."""
    log = replica.log
    if may_miss_purged(replica, data):  # The log is empty, and will lack what the leader's lacks.
        reset_purge_offset(log, data.purge_offset, now_ms)
        replica.copy_source = replica.state.leader_epoch, data.purge_count
    elif log.purge_offset > (highest := max(data.purge_offset, log.end_offset)):
        # Half a copy of another leader's log. Left too high, the offset would make an ordinary
        # truncation empty this log, even in the ISR.
        reset_purge_offset(log, highest, now_ms)


def was_compacted_beyond(replica: Partition, offset: int) -> bool:
    """Whether truncating to `offset` would drop records that replaced earlier, removed ones."""
    log = replica.log
    # A crash can set the high watermark back, and the cleanup policy can change.
    if offset < max(log.purge_offset, clean_offset(log, read_progress(log))):
        return True
    return "compact" in log.settings.cleanup_policy and offset < replica.high_watermark


def copy_records(replica: Partition, records: memoryview, high_watermark: int, now_ms: int) -> None:
    log = replica.log
    try:
        for batch in whole_batches(records, f"The leader's copy of {log.partition}"):
            if batch.header.base_offset < log.end_offset:
                message = f"Offset {batch.header.base_offset} cannot follow {log.end_offset - 1}."
                raise ApiError(ErrorCode.CORRUPT_MESSAGE, message)
            log.copy(batch, now_ms)
    finally:
        replica.high_watermark = max(replica.high_watermark, min(high_watermark, log.end_offset))
        replica.update_high_watermark()
