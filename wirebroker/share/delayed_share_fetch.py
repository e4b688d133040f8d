"""A delayed share fetch: when a ShareFetch completes, and what it acquires per partition."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from wirebroker.host.signal import Condition, Signal
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import share_fetch as wire
from wirebroker.protocol.messages.fetch import FetchPartition
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.replica.delayed_fetch import FetchCursor
from wirebroker.replica.partition import FetchIsolation
from wirebroker.share.acquisition import FetchLimits
from wirebroker.share.sessions import ShareSession
from wirebroker.share.share_partition import ShareFetchResult, SharePartition
from wirebroker.share.share_partition_manager import SharePartitionManager


class DelayedShareFetch:
    def __init__(
        self,
        manager: SharePartitionManager,
        session: ShareSession,
        check: Callable[[TopicIdPartition], None],
    ) -> None:
        """`check` raises for a partition that the client may not read."""
        self._session = session
        self._partitions: dict[TopicIdPartition, SharePartition] = {}
        self._loading: list[SharePartition] = []
        self._errors: dict[TopicIdPartition, ApiError] = {}
        for partition_id in session.partitions:
            try:
                check(partition_id)
                partition = manager.get_partition(session.group_id, partition_id)
                if partition is None:
                    partition = manager.create_partition(session.group_id, partition_id)
                    self._loading.append(partition)
                partition.replica()
                self._partitions[partition_id] = partition
            except ApiError as error:
                self._errors[partition_id] = error.with_traceback(None)

    def has_loaded(self) -> Condition:
        """Met once the share partitions that this fetch created have loaded or failed."""
        loading = self._loading

        def is_met() -> bool:
            while loading and (loading[-1].in_flight or loading[-1].failure):
                loading.pop()
            return not loading

        return Condition(is_met, [partition.changed for partition in loading])

    def cursors(self, max_bytes: int) -> Iterator[FetchCursor]:
        """The position at which each partition will be read."""
        for (_, index), partition in self._partitions.items():
            offset = partition.in_flight.next_fetch_offset() if partition.in_flight else None
            if offset is not None:
                asked = FetchPartition(index, fetch_offset=offset, partition_max_bytes=max_bytes)
                with suppress(ApiError):
                    yield FetchCursor(partition.replica(), asked, FetchIsolation.HIGH_WATERMARK)

    def has_enough(self, min_bytes: int) -> Condition:
        """A partition that failed to load does not end the wait, or the consumer would spin."""
        working: list[SharePartition] = []
        signals: list[Signal] = []
        for partition in self._partitions.values():
            with suppress(ApiError):
                signals += (partition.replica().changed, partition.changed)
                working.append(partition)

        def is_met() -> bool:
            available = 0
            try:
                for partition in working:
                    if log_slice := partition.next_slice():
                        available += log_slice.size
                        # A read stops at the end of its segment, so waiting would add nothing.
                        is_rolled = log_slice.segment is not partition.replica().log.segments[-1]
                        if available >= min_bytes or is_rolled:
                            return True
            except ApiError:
                return True  # Moved, fenced or deleted: the read that follows reports which.
            return not self._partitions or (min_bytes <= 0 and any(map(_can_acquire, working)))

        return Condition(is_met, signals)

    def acquire(
        self, request: wire.Request, max_bytes: int
    ) -> dict[TopicIdPartition, ShareFetchResult | ApiError]:
        """Acquire records from each partition, omitting those at their limit of record locks."""
        outcomes: dict[TopicIdPartition, ShareFetchResult | ApiError] = dict(self._errors)
        is_record_limit, is_first = bool(request.share_acquire_mode), True
        wanted = request.max_records
        for partition_id, partition in self._partitions.items():
            try:
                log_slice = partition.next_slice()
                if _can_acquire(partition):
                    outcomes[partition_id] = ShareFetchResult()
                if (
                    log_slice
                    and wanted > 0
                    and (is_first or log_slice.first_batch_size <= max_bytes)
                ):
                    limits = FetchLimits(
                        self._session.member_id, wanted, request.batch_size, is_record_limit
                    )
                    # Return the first batch whatever its size, or the consumer would be stuck.
                    size = max(max_bytes, log_slice.first_batch_size)
                    records, acquired = outcomes[partition_id] = partition.acquire(
                        log_slice, size, limits
                    )
                    wanted -= sum(last - first + 1 for first, last, _ in acquired)
                    max_bytes, is_first = max_bytes - len(records), is_first and not records
            except ApiError as error:
                outcomes[partition_id] = error.with_traceback(None)
        return outcomes


def _can_acquire(partition: SharePartition) -> bool:
    return partition.in_flight is not None and partition.in_flight.next_fetch_offset() is not None
