"""What one partition has for a fetch, and whether a fetch has enough to be answered."""

from collections.abc import Sequence
from typing import NamedTuple

from wirebroker.host.disk import FileRegion
from wirebroker.host.signal import Condition
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.log import AbortedTransaction, SegmentSlice
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition
from wirebroker.records.batch import NO_LEADER_EPOCH
from wirebroker.replica.partition import FetchIsolation, Partition

NO_WATERMARK = 2**63 - 1  # A reader that gives this is not woken when the high watermark moves.


class ReadResult(NamedTuple):
    records: bytes | FileRegion = b""
    aborted: Sequence[AbortedTransaction] | None = None
    diverged_at: EpochEndOffset | None = None


class FetchCursor(NamedTuple):
    replica: Partition
    asked: FetchPartition
    isolation: FetchIsolation
    needs_leader: bool = True
    is_held_back: bool = False  # By a throttle.
    may_have_strayed: bool = False  # A follower that is not known to hold all that is committed.

    def divergence(self) -> EpochEndOffset | None:
        """Where the reader's history parts from ours, if it does (KIP-595)."""
        log, epoch = self.replica.log, self.asked.last_fetched_epoch
        check = self.replica.check_leader if self.needs_leader else self.replica.check_readable
        check(max(self.asked.current_leader_epoch, NO_LEADER_EPOCH))
        if epoch < 0:
            return None
        end = log.epochs.end_of(epoch, log.end_offset)
        if end == EpochEndOffset() or self._is_beyond_comparing():
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE, f"{log.partition} has no such history.")
        return end if end.epoch < epoch or end.end_offset < self.asked.fetch_offset else None

    def _is_beyond_comparing(self) -> bool:
        """Where an epoch ended is forgotten with its records, so ours may have parted earlier."""
        log, offset = self.replica.log, self.asked.fetch_offset
        if self.may_have_strayed and 0 < offset == log.start_offset:
            return self.asked.last_fetched_epoch < log.epochs.starts[0].epoch
        return offset < log.start_offset

    def stretch(self) -> SegmentSlice | None:
        offset = self.asked.fetch_offset
        limit = offset if self.is_held_back else self.replica.limit(self.isolation)
        is_copying = self.isolation is FetchIsolation.LOG_END
        return self.replica.log.stretch(offset, limit, skips_filler=not is_copying)

    def read(self, budget_bytes: int, *, at_least_one_batch: bool) -> ReadResult:
        """The first partition with data sends a batch however large, or a reader could stick."""
        if diverged_at := self.divergence():
            return ReadResult(diverged_at=diverged_at)
        lists_aborted = self.isolation is FetchIsolation.LAST_STABLE
        stretch = self.stretch()
        if stretch is None:
            return ReadResult(aborted=() if lists_aborted else None)
        size = min(budget_bytes, self.asked.partition_max_bytes)
        if size < 0:
            raise ApiError(ErrorCode.INVALID_FETCH_SIZE, f"A fetch cannot ask for {size} bytes.")
        if at_least_one_batch:
            size = max(size, stretch.first_batch_size)
        if 0 < size < stretch.first_batch_size:
            return ReadResult()
        log, segment, position = self.replica.log, stretch.segment, stretch.position
        size = min(size, stretch.size)
        records = log.read(segment, position, size)
        if not lists_aborted:
            return ReadResult(records)
        end_offset = log.offset_after(segment, position + size)
        return ReadResult(records, list(log.aborted_between(self.asked.fetch_offset, end_offset)))


def enough_to_answer(cursors: Sequence[FetchCursor], min_bytes: int) -> Condition:
    def is_met() -> bool:
        available = 0
        try:
            for cursor in cursors:
                if (
                    cursor.divergence()
                    or cursor.replica.high_watermark > cursor.asked.high_watermark
                ):
                    return True
                if stretch := cursor.stretch():
                    at_least = 0 if available else stretch.first_batch_size
                    available += min(stretch.size, max(cursor.asked.partition_max_bytes, at_least))
                    limit = cursor.replica.limit(cursor.isolation)
                    # A read stops at the end of its segment, so waiting would add nothing to it.
                    if available >= min_bytes or stretch.segment.next_offset < limit:
                        return True
        except ApiError:
            return True  # Fenced, moved, cut or deleted: the read that follows says which.
        return available >= min_bytes or not cursors

    return Condition(is_met, [cursor.replica.changed for cursor in cursors])
