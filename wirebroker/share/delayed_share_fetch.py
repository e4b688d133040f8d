"""One ShareFetch across the partitions of its session: when to answer, and with what."""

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
from wirebroker.share.share_partition import Delivery, SharePartition
from wirebroker.share.share_partition_manager import SharePartitionManager


class DelayedShareFetch:
    def __init__(
        self,
        deliveries: SharePartitionManager,
        session: ShareSession,
        check: Callable[[TopicIdPartition], None],
    ) -> None:
        """`check` refuses a partition that the client may not read."""
        self._session = session
        self._partitions: dict[TopicIdPartition, SharePartition] = {}
        self._loading: list[SharePartition] = []
        self._refusals: dict[TopicIdPartition, ApiError] = {}
        for place in session.partitions:
            try:
                check(place)
                partition = deliveries.in_service(session.group_id, place)
                if partition is None:
                    partition = deliveries.take_up(session.group_id, place)
                    self._loading.append(partition)
                partition.replica()
                self._partitions[place] = partition
            except ApiError as error:
                self._refusals[place] = error.with_traceback(None)

    def has_loaded(self) -> Condition:
        """Those that this fetch is the first to ask for."""
        loading = self._loading

        def is_met() -> bool:
            while loading and (loading[-1].window or loading[-1].failure):
                loading.pop()
            return not loading

        return Condition(is_met, [partition.changed for partition in loading])

    def cursors(self, max_bytes: int) -> Iterator[FetchCursor]:
        """Where each partition is about to be read."""
        for (_, index), partition in self._partitions.items():
            offset = partition.window.next_offset() if partition.window else None
            if offset is not None:
                asked = FetchPartition(index, fetch_offset=offset, partition_max_bytes=max_bytes)
                with suppress(ApiError):
                    yield FetchCursor(partition.replica(), asked, FetchIsolation.HIGH_WATERMARK)

    def has_enough(self, min_bytes: int) -> Condition:
        """One that failed to load is no reason to hurry, or its consumer would spin."""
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
                    if stretch := partition.stretch():
                        available += stretch.size
                        # A read stops at the end of its segment, so waiting would add nothing.
                        is_rolled = stretch.segment is not partition.replica().log.segments[-1]
                        if available >= min_bytes or is_rolled:
                            return True
            except ApiError:
                return True  # Moved, fenced or deleted: the read that follows says which.
            return not self._partitions or (min_bytes <= 0 and any(map(_has_room, working)))

        return Condition(is_met, signals)

    def deliver(
        self, request: wire.Request, max_bytes: int
    ) -> dict[TopicIdPartition, Delivery | ApiError]:
        """A partition whose window is full is left out."""
        outcomes: dict[TopicIdPartition, Delivery | ApiError] = dict(self._refusals)
        is_exact, is_first = bool(request.share_acquire_mode), True
        wanted = request.max_records
        for place, partition in self._partitions.items():
            try:
                stretch = partition.stretch()
                if _has_room(partition):
                    outcomes[place] = Delivery()
                if stretch and wanted > 0 and (is_first or stretch.first_batch_size <= max_bytes):
                    appetite = FetchLimits(
                        self._session.member_id, wanted, request.batch_size, is_exact
                    )
                    # The first batch goes out however large, or a consumer could stick.
                    size = max(max_bytes, stretch.first_batch_size)
                    records, acquired = outcomes[place] = partition.deliver(stretch, size, appetite)
                    wanted -= sum(last - first + 1 for first, last, _ in acquired)
                    max_bytes, is_first = max_bytes - len(records), is_first and not records
            except ApiError as error:
                outcomes[place] = error.with_traceback(None)
        return outcomes


def _has_room(partition: SharePartition) -> bool:
    return partition.window is not None and partition.window.next_offset() is not None
