"""A follower's handling of one partition in a Fetch response: where to truncate, what to append."""

from wirebroker.log.compaction.cleaner_checkpoint import first_dirty_offset, read_cleaner_checkpoint
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.log import Log
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.log.scan import complete_batches
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import PartitionData
from wirebroker.records.batch import read_header
from wirebroker.replica.partition import Partition


def last_fetched_epoch(log: Log) -> int:
    return log.epochs.epoch_at(log.end_offset - 1)


def truncation_offset(log: Log, diverging_epoch: EpochEndOffset) -> int:
    """The offset to truncate to, given the diverging epoch that the leader returned.

    That is the leader's largest epoch not above our last one, with its end offset. Here the epoch
    may have ended earlier, or be absent, in which case the next fetch repeats the check (KIP-279).
    """
    return min(
        diverging_epoch.end_offset,
        log.epochs.end_offset_for(diverging_epoch.epoch, log.end_offset).end_offset,
    )


def earlier_start_offset(log: Log, records: memoryview) -> int | None:
    """The offset to restart an empty log at, if its start is inside the leader's first batch."""
    if log.start_offset < log.end_offset or not any(complete_batches(records, "")):
        return None
    base_offset = read_header(records).base_offset
    return base_offset if base_offset < log.end_offset else None


def may_have_missed_purge(replica: Partition, data: PartitionData) -> bool:
    """Whether the leader may have removed the tombstone or marker of a record in this log.

    It has not if the whole log was fetched from this leader since its last purge.
    """
    source = replica.state.leader_epoch, data.purge_count
    return replica.log.end_offset < data.purge_offset and replica.copy_source != source


def is_empty(log: Log) -> bool:
    return log.start_offset == log.end_offset and not log.producers.states


def update_purge_offset(replica: Partition, data: PartitionData, now_ms: int) -> None:
    """Set the log's purge offset before appending records from this leader."""
    log = replica.log
    if may_have_missed_purge(
        replica, data
    ):  # The log is empty, so it inherits the leader's purges.
        reset_purge_offset(log, data.purge_offset, now_ms)
        replica.copy_source = replica.state.leader_epoch, data.purge_count
    elif log.purge_offset > (highest := max(data.purge_offset, log.end_offset)):
        # The log is a partial copy from another leader. If the purge offset stayed this high, an
        # ordinary truncation would empty the log, even in the ISR.
        reset_purge_offset(log, highest, now_ms)


def was_compacted_beyond(replica: Partition, offset: int) -> bool:
    """Whether truncating to `offset` would drop records that superseded compacted ones."""
    log = replica.log
    try:
        cleaned_offset = first_dirty_offset(log, read_cleaner_checkpoint(log))
    except OSError as error:
        raise log.directory.storage_error(error) from None
    # A crash can lower the high watermark, and cleanup.policy can change.
    if offset < max(log.purge_offset, cleaned_offset):
        return True
    return "compact" in log.settings.cleanup_policy and offset < replica.high_watermark


def append_records(
    replica: Partition, records: memoryview, high_watermark: int, now_ms: int
) -> None:
    log = replica.log
    try:
        for batch in complete_batches(records, "The leader's copy"):
            if batch.header.base_offset < log.end_offset:
                message = f"Offset {batch.header.base_offset} cannot follow {log.end_offset - 1}."
                raise ApiError(ErrorCode.CORRUPT_MESSAGE, message)
            log.append_as_follower(batch, now_ms)
    finally:
        replica.high_watermark = max(replica.high_watermark, min(high_watermark, log.end_offset))
        replica.update_high_watermark()
