"""Incremental fetch sessions (KIP-227): requests and responses list only changed partitions.

Kafka's broker still examines every partition of a session at each fetch. Here a partition with
nothing to report becomes idle, and costs nothing until its replica or the fetcher changes it.
"""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import count

from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData
from wirebroker.replica.idle_partitions import Cursors, IdlePartitions, PartitionKey
from wirebroker.replica.leader_state import FollowerState

NO_SESSION = 0
INITIAL_EPOCH, FINAL_EPOCH = 0, -1
_MAX_EPOCH = 2**31 - 1


def next_epoch(epoch: int) -> int:
    return epoch % _MAX_EPOCH + 1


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
        self._sent_offsets: dict[PartitionKey, tuple[int, int]] = {}
        self._ranks: dict[PartitionKey, int] = {}  # The order in which partitions are read.
        self._next_rank = count()
        # Each partition is in one of these two.
        self._active: dict[PartitionKey, None] = {}
        self.idle = IdlePartitions[FollowerState | None](self._on_activate)
        self._last_fetch_ms = now_ms

    def put(self, key: PartitionKey, partition: FetchPartition) -> None:
        if (known := self.partitions.get(key)) is None:
            self._ranks[key] = next(self._next_rank)
            self.topics[key[0]] += 1
            self._active[key] = None
        else:
            self.idle.activate(key)
            if self.is_follower and partition.current_leader_epoch != known.current_leader_epoch:
                self._sent_offsets.pop(key, None)  # It discards a response to the earlier epoch.
        self.partitions[key] = partition

    def forget(self, key: PartitionKey) -> None:
        if key in self.partitions:
            self.idle.activate(key)
            del self.partitions[key], self._ranks[key], self._active[key]
            self.topic_names.pop(key, None)
            self._sent_offsets.pop(key, None)
            self.topics[key[0]] -= 1
            if not self.topics[key[0]]:
                del self.topics[key[0]]

    def begin_fetch(
        self, fetcher: object, cursors: Cursors, now_ms: int
    ) -> list[tuple[PartitionKey, FetchPartition]]:
        """The partitions that this fetch must examine."""
        self.idle.begin_fetch(fetcher, cursors)
        self._last_fetch_ms = now_ms
        return [(key, self.partitions[key]) for key in self.in_order(list(self._active))]

    def in_order(self, keys: list[PartitionKey]) -> list[PartitionKey]:
        # Another connection may have removed one during the wait.
        return sorted(keys, key=lambda key: self._ranks.get(key, 0)) if len(keys) > 1 else keys

    def set_idle_aside(
        self,
        cursors: Cursors,
        opened: Iterable[tuple[PartitionKey, FetchPartition]],
        moved: Container[PartitionKey],
        follower_id: int,
    ) -> None:
        """Take those of these partitions that are idle out of `cursors`.

        One that the fetcher has just `moved` stays, as it is likely to change again.
        """
        if cursors is not self.idle.waiting:  # Another connection has used or closed the session.
            return
        for key, partition in opened:
            cursor = cursors.get(key)
            if cursor is None or key in moved or self.partitions.get(key) is not partition:
                continue
            replica = cursor.replica
            offsets = replica.high_watermark, replica.log.start_offset
            # A follower outside the ISR has to be considered for it at each fetch.
            may_idle = follower_id < 0 or follower_id in replica.state.isr
            if may_idle and self._sent_offsets.get(key) == offsets and cursor.is_at_end():
                del cursors[key], self._active[key]
                followers = replica.leader_state.followers if replica.leader_state else {}
                self.idle.add(key, cursor, followers.get(follower_id))

    def _on_activate(self, key: PartitionKey, follower: FollowerState | None) -> None:
        self._active[key] = None
        if follower:
            follower.record_idle_fetches(self._last_fetch_ms)

    def close(self) -> None:
        """Disconnect it from the replicas. A waiting fetch would not hear of them, so it ends."""
        self.idle.close()
        self.is_closed = True
        self.idle.woken.fire()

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
