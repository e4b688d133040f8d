"""Incremental fetch sessions (KIP-227): requests and responses list only changed partitions.

Kafka's broker still examines every partition of a session at each fetch. Here a partition with
nothing to report becomes idle, and costs nothing until its replica or the fetcher changes it.
"""

from collections import Counter
from collections.abc import Callable, Container
from functools import partial
from itertools import count
from typing import NamedTuple

from wirebroker.host.signal import Signal
from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData
from wirebroker.replica.delayed_fetch import FetchCursor
from wirebroker.replica.leader_state import FollowerState

NO_SESSION = 0
INITIAL_EPOCH, FINAL_EPOCH = 0, -1
_MAX_EPOCH = 2**31 - 1

PartitionKey = tuple[str | bytes, int]  # The topic's name, or from Fetch v13 its id.


def next_epoch(epoch: int) -> int:
    return epoch % _MAX_EPOCH + 1


class _Idle(NamedTuple):
    cursor: FetchCursor
    listener: Callable[[], None]  # Connected to its replica.
    follower: FollowerState | None

    def disconnect(self) -> None:
        self.cursor.replica.changed.disconnect(self.listener)


class FetchSession:
    def __init__(
        self, session_id: int, uses_topic_ids: bool, now_ms: int, *, is_follower: bool
    ) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.epoch = INITIAL_EPOCH + 1
        self.last_used_ms = now_ms
        self.is_follower = is_follower
        self.is_closed = False
        self.partitions: dict[PartitionKey, FetchPartition] = {}
        self.topics = Counter[str | bytes]()  # How many partitions of each it has.
        # The name that each topic id first resolved to.
        self.topic_names: dict[PartitionKey, str] = {}
        self.woken = Signal()  # A partition that was idle when this fetch began has changed.
        self._sent_offsets: dict[PartitionKey, tuple[int, int]] = {}
        self._ranks: dict[PartitionKey, int] = {}  # The order in which partitions are read.
        self._next_rank = count()
        # Each partition is in one of these two.
        self._active: dict[PartitionKey, None] = {}
        self._idle: dict[PartitionKey, _Idle] = {}
        self._fetcher: object = None
        self._last_fetch_ms = now_ms
        self._waiting: dict[PartitionKey, FetchCursor] | None = None
        self._woken: list[_Idle] = []  # During the wait. Their listeners stay until it ends.

    def put(self, key: PartitionKey, partition: FetchPartition) -> None:
        if (known := self.partitions.get(key)) is None:
            self._ranks[key] = next(self._next_rank)
            self.topics[key[0]] += 1
            self._active[key] = None
        else:
            if key in self._idle:
                self._activate(key)
            if self.is_follower and partition.current_leader_epoch != known.current_leader_epoch:
                self._sent_offsets.pop(key, None)  # It discards a response to the earlier epoch.
        self.partitions[key] = partition

    def forget(self, key: PartitionKey) -> None:
        if key in self.partitions:
            self._activate(key)
            del self.partitions[key], self._ranks[key], self._active[key]
            self.topic_names.pop(key, None)
            self._sent_offsets.pop(key, None)
            self.topics[key[0]] -= 1
            if not self.topics[key[0]]:
                del self.topics[key[0]]

    def begin_fetch(
        self, fetcher: object, cursors: dict[PartitionKey, FetchCursor], now_ms: int
    ) -> list[tuple[PartitionKey, FetchPartition]]:
        """The partitions that this fetch must examine.

        Until `end_wait`, an idle partition that changes is added to `cursors`.
        `fetcher` holds everything other than the replica that opening a cursor depends on.
        """
        if self._waiting is not None:
            self.end_wait(self._waiting)
        if fetcher != self._fetcher:
            self._fetcher = fetcher
            self.activate_all()
        self._last_fetch_ms, self._waiting = now_ms, cursors
        return [(key, self.partitions[key]) for key in self.in_order(list(self._active))]

    def in_order(self, keys: list[PartitionKey]) -> list[PartitionKey]:
        # Another connection may have removed one during the wait.
        return sorted(keys, key=lambda key: self._ranks.get(key, 0)) if len(keys) > 1 else keys

    def begin_wait(
        self,
        cursors: dict[PartitionKey, FetchCursor],
        moved: Container[PartitionKey],
        follower_id: int,
    ) -> bool:
        """Take the idle partitions out of `cursors`.

        One that the fetcher has just `moved` stays, as it is likely to change again. Returns
        whether any partition is idle.
        """
        if cursors is not self._waiting:  # Another connection has used or closed the session.
            return False
        for key in list(cursors):
            cursor = cursors[key]
            if key in moved or self.partitions.get(key) is not cursor.fetch_partition:
                continue
            replica = cursor.replica
            offsets = replica.high_watermark, replica.log.start_offset
            # A follower outside the ISR has to be considered for it at each fetch.
            may_idle = follower_id < 0 or follower_id in replica.state.isr
            if may_idle and self._sent_offsets.get(key) == offsets and cursor.is_at_end():
                del cursors[key], self._active[key]
                followers = replica.leader_state.followers if replica.leader_state else {}
                listener = partial(self._on_change, key)
                replica.changed.connect(listener)
                self._idle[key] = _Idle(cursor, listener, followers.get(follower_id))
        return bool(self._idle)

    def end_wait(self, cursors: dict[PartitionKey, FetchCursor] | None) -> None:
        if cursors is self._waiting:
            self._waiting = None
            while self._woken:
                self._woken.pop().disconnect()

    def _on_change(self, key: PartitionKey) -> None:
        if self._waiting is None:
            self._activate(key)
            return
        if idle := self._take_idle(key):
            self._waiting[key] = idle.cursor
            self._woken.append(idle)  # This change may not complete the fetch, and the next may.
        self.woken.fire()

    def _activate(self, key: PartitionKey) -> None:
        if idle := self._take_idle(key):
            idle.disconnect()

    def _take_idle(self, key: PartitionKey) -> _Idle | None:
        if idle := self._idle.pop(key, None):
            self._active[key] = None
            if idle.follower:
                idle.follower.record_idle_fetches(self._last_fetch_ms)
        return idle

    def activate_all(self) -> None:
        for key in list(self._idle):
            self._activate(key)

    def close(self) -> None:
        """Disconnect it from the replicas. A waiting fetch would not hear of them, so it ends."""
        self.end_wait(self._waiting)
        self.activate_all()
        self.is_closed = True
        self.woken.fire()

    def must_respond(self, key: PartitionKey, data: PartitionData) -> bool:
        """Whether the response must include this partition. Records its offsets as sent."""
        offsets = data.high_watermark, data.log_start_offset
        has_changed = self._sent_offsets.get(key) != offsets
        if data.diverging_epoch:
            # The fetcher cannot use the offsets until it has truncated.
            self._sent_offsets.pop(key, None)
        elif key in self.partitions:  # Another connection may have removed it during the wait.
            self._sent_offsets[key] = offsets
        is_redirected = data.preferred_read_replica >= 0
        return bool(
            has_changed or data.records or data.error_code or data.diverging_epoch or is_redirected
        )

    def move_to_end(self, key: PartitionKey) -> None:
        """Rotate the partition to the end, so that it cannot use up every fetch's byte limit."""
        if key in self.partitions:
            self._ranks[key] = next(self._next_rank)
