"""Delayed fetch: reads a partition for a Fetch request, and decides when the fetch completes.

Kafka keeps a waiting fetch in a purgatory. Here the request's own task waits on a `Condition`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from wirebroker.host.disk import FileRegion
from wirebroker.host.signal import Condition, Signal
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.log import AbortedTransaction, SegmentSlice
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition
from wirebroker.records.batch import NO_LEADER_EPOCH
from wirebroker.replica.partition import FetchIsolation, Partition

NO_WATERMARK = 2**63 - 1  # A fetcher that sends this is not woken by high watermark changes.


class ReadResult(NamedTuple):
    records: bytes | FileRegion = b""
    aborted_transactions: Sequence[AbortedTransaction] | None = None
    diverging_epoch: EpochEndOffset | None = None


class FetchCursor(NamedTuple):
    """One partition of a Fetch request."""

    replica: Partition
    fetch_partition: FetchPartition
    isolation: FetchIsolation
    needs_leader: bool = True
    is_throttled: bool = False  # By the replication quota.
    may_have_diverged: bool = False  # A follower that may lack committed records.

    def diverging_epoch(self) -> EpochEndOffset | None:
        """The epoch and end offset at which the fetcher's log diverges, if it does (KIP-595)."""
        log, epoch = self.replica.log, self.fetch_partition.last_fetched_epoch
        check = self.replica.check_leader if self.needs_leader else self.replica.check_readable
        check(max(self.fetch_partition.current_leader_epoch, NO_LEADER_EPOCH))
        if epoch < 0:
            return None
        end = log.epochs.end_offset_for(epoch, log.end_offset)
        if end == EpochEndOffset() or self._is_before_known_epochs():
            raise ApiError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"{log.partition} has no such leader epoch or offset.",
            )
        return (
            end if end.epoch < epoch or end.end_offset < self.fetch_partition.fetch_offset else None
        )

    def _is_before_known_epochs(self) -> bool:
        """Whether the logs may diverge below the log start offset, where epochs are unknown."""
        log, offset = self.replica.log, self.fetch_partition.fetch_offset
        if self.may_have_diverged and 0 < offset == log.start_offset:
            return self.fetch_partition.last_fetched_epoch < log.epochs.entries[0].epoch
        return offset < log.start_offset

    def find_slice(self) -> SegmentSlice | None:
        offset = self.fetch_partition.fetch_offset
        limit = offset if self.is_throttled else self.replica.max_readable_offset(self.isolation)
        reads_to_log_end = self.isolation is FetchIsolation.LOG_END
        return self.replica.log.find_slice(offset, limit, skips_filler=not reads_to_log_end)

    def is_at_end(self) -> bool:
        """Whether it has nothing to report, and will not until the replica changes."""
        replica, position = self.replica, self.fetch_partition
        try:
            return not (
                self.is_throttled
                or position.fetch_offset < replica.max_readable_offset(self.isolation)
                or position.fetch_offset > replica.log.end_offset
                or position.high_watermark < replica.high_watermark
                or self.diverging_epoch()
            )
        except ApiError:
            return False

    def read(self, budget_bytes: int, *, at_least_one_batch: bool) -> ReadResult:
        """Read records. The first partition with data returns one batch, however large.

        Otherwise a batch above the fetch size would block the consumer forever.
        """
        if diverging_epoch := self.diverging_epoch():
            return ReadResult(diverging_epoch=diverging_epoch)
        is_read_committed = self.isolation is FetchIsolation.LAST_STABLE
        segment_slice = self.find_slice()
        if segment_slice is None:
            return ReadResult(aborted_transactions=() if is_read_committed else None)
        size = min(budget_bytes, self.fetch_partition.partition_max_bytes)
        if size < 0:
            raise ApiError(ErrorCode.INVALID_FETCH_SIZE, f"A fetch cannot ask for {size} bytes.")
        if at_least_one_batch:
            size = max(size, segment_slice.first_batch_size)
        if 0 < size < segment_slice.first_batch_size:
            return ReadResult()
        log, segment, position = self.replica.log, segment_slice.segment, segment_slice.position
        size = min(size, segment_slice.size)
        records = log.read(segment, position, size)
        if not is_read_committed:
            return ReadResult(records)
        end_offset = log.fetch_upper_bound_offset(segment, position + size)
        return ReadResult(
            records,
            list(log.collect_aborted_transactions(self.fetch_partition.fetch_offset, end_offset)),
        )


def can_complete_fetch(
    cursors: Collection[FetchCursor], min_bytes: int, added: Signal | None = None
) -> Condition:
    """The condition on which a delayed fetch completes (Kafka's DelayedFetch.tryComplete).

    It is met by `min_bytes` of data, an error, a diverging epoch or a high watermark that the
    fetcher asked to be told of. If `cursors` can grow, `added` fires for changes to the new ones.
    """

    def is_met() -> bool:
        available = 0
        try:
            for cursor in cursors:
                if (
                    cursor.diverging_epoch()
                    or cursor.replica.high_watermark > cursor.fetch_partition.high_watermark
                ):
                    return True
                if segment_slice := cursor.find_slice():
                    at_least = 0 if available else segment_slice.first_batch_size
                    available += min(
                        segment_slice.size,
                        max(cursor.fetch_partition.partition_max_bytes, at_least),
                    )
                    limit = cursor.replica.max_readable_offset(cursor.isolation)
                    # A read stops at the end of its segment, so waiting would not add data.
                    if available >= min_bytes or segment_slice.segment.next_offset < limit:
                        return True
        except ApiError:
            return True  # Fenced, moved, truncated or deleted: the next read reports the error.
        return available >= min_bytes or not (cursors or added)

    signals = [cursor.replica.changed for cursor in cursors]
    return Condition(is_met, [*signals, added] if added else signals)
