"""Delayed fetch: reads a partition for a Fetch request, and decides when the fetch completes."""

from collections.abc import Collection

from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.log import SegmentSlice
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.records.batch import NO_LEADER_EPOCH
from wirebroker.replica.partition import LAST_STABLE, LOG_END, FetchIsolation, Partition

NO_WATERMARK = 2**63 - 1  # A fetcher that sends this is not woken by high watermark changes.


class FetchCursor:
    """One partition of a Fetch request."""

    __slots__ = (
        "_leader_epoch",
        "fetch_partition",
        "isolation",
        "may_have_diverged",
        "needs_leader",
        "replica",
        "withholds_records",
    )

    def __init__(
        self,
        replica: Partition,
        fetch_partition: wire.FetchPartition,
        isolation: FetchIsolation,
        needs_leader: bool = True,
    ) -> None:
        self.replica = replica
        self.fetch_partition = fetch_partition
        self._leader_epoch = max(fetch_partition.current_leader_epoch, NO_LEADER_EPOCH)
        self.isolation = isolation
        self.needs_leader = needs_leader
        self.withholds_records = False  # It is throttled, or redirected to another replica.
        self.may_have_diverged = False  # A follower that may lack committed records.

    def diverging_epoch(self) -> EpochEndOffset | None:
        """The epoch and end offset at which the fetcher's log diverges, if it does (KIP-595)."""
        replica, position = self.replica, self.fetch_partition
        if self.needs_leader:
            replica.check_leader(self._leader_epoch)
        else:
            replica.check_readable(self._leader_epoch)
        log, epoch = replica.log, position.last_fetched_epoch
        if epoch < 0:
            return None
        offset = position.fetch_offset
        end = log.epochs.end_offset_for(epoch, log.end_offset)
        if end.end_offset < 0 or (offset <= log.start_offset and self._is_before_known_epochs()):
            raise ApiError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"{log.partition} has no such leader epoch or offset.",
            )
        return end if end.epoch < epoch or end.end_offset < offset else None

    def _is_before_known_epochs(self) -> bool:
        """Whether the logs may diverge below the log start offset, where epochs are unknown."""
        log, offset = self.replica.log, self.fetch_partition.fetch_offset
        if self.may_have_diverged and 0 < offset == log.start_offset:
            return self.fetch_partition.last_fetched_epoch < log.epochs.entries[0].epoch
        return offset < log.start_offset

    def find_slice(self) -> SegmentSlice | None:
        offset, log = self.fetch_partition.fetch_offset, self.replica.log
        limit = (
            offset if self.withholds_records else self.replica.max_readable_offset(self.isolation)
        )
        return log.find_slice(offset, limit, skips_filler=self.isolation is not LOG_END)

    def is_at_end(self) -> bool:
        """Whether it has nothing to report, and will not until the replica changes."""
        replica, position = self.replica, self.fetch_partition
        try:
            return not (
                self.withholds_records
                or position.fetch_offset < replica.max_readable_offset(self.isolation)
                or not replica.log.start_offset <= position.fetch_offset <= replica.log.end_offset
                or position.high_watermark < replica.high_watermark
                or self.diverging_epoch()
            )
        except ApiError:
            return False

    def read(self, budget_bytes: int, at_least_one_batch: bool) -> wire.PartitionData:
        """Read records. The first partition with data returns one batch, however large.

        Otherwise a batch above the fetch size would block the consumer forever.
        """
        replica, requested = self.replica, self.fetch_partition
        log, is_read_committed = replica.log, self.isolation is LAST_STABLE
        data = wire.PartitionData(
            requested.partition,
            0,
            replica.high_watermark,
            replica.last_stable_offset,
            log.start_offset,
        )
        data.records, data.aborted_transactions = b"", None
        if diverging_epoch := self.diverging_epoch():
            data.diverging_epoch = wire.EpochEndOffset(*diverging_epoch)
            return data
        if (segment_slice := self.find_slice()) is None:
            data.aborted_transactions = () if is_read_committed else None
            return data
        segment, position, available, first_batch_size = segment_slice
        size = min(budget_bytes, requested.partition_max_bytes)
        if size < 0:
            raise ApiError(ErrorCode.INVALID_FETCH_SIZE, f"A fetch cannot ask for {size} bytes.")
        if size < first_batch_size:
            if at_least_one_batch:
                size = first_batch_size
            elif size:
                return data
        size = min(size, available)
        data.records = log.read(segment, position, size)
        if is_read_committed:
            end_offset = log.fetch_upper_bound_offset(segment, position + size)
            aborted = log.collect_aborted_transactions(requested.fetch_offset, end_offset)
            data.aborted_transactions = [wire.AbortedTransaction(*each) for each in aborted]
        return data


def can_complete_fetch(cursors: Collection[FetchCursor], min_bytes: int) -> bool:
    """Whether a delayed fetch is complete (Kafka's DelayedFetch.tryComplete).

    It is with `min_bytes` of data, an error, a diverging epoch or a high watermark that the fetcher
    asked to be told of.
    """
    available = 0
    try:
        for cursor in cursors:
            replica, requested = cursor.replica, cursor.fetch_partition
            if cursor.diverging_epoch() or replica.high_watermark > requested.high_watermark:
                return True
            if segment_slice := cursor.find_slice():
                segment, _, size, first_batch_size = segment_slice
                at_least = 0 if available else first_batch_size
                available += min(size, max(requested.partition_max_bytes, at_least))
                # A read stops at the end of its segment, so waiting would not add data.
                if available >= min_bytes or segment.next_offset < replica.max_readable_offset(
                    cursor.isolation
                ):
                    return True
    except ApiError:
        return True  # Fenced, moved, truncated or deleted: the next read reports the error.
    return available >= min_bytes
