"""Incremental fetch sessions (KIP-227): requests and responses list only changed partitions.

Kafka's broker still examines every partition of a session at each fetch. Here a partition with
nothing to report becomes idle, and costs nothing until its replica or the fetcher changes it.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

from wirebroker.host.signal import Signal
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData
from wirebroker.replica.delayed_fetch import FetchCursor
from wirebroker.replica.leader_state import FollowerState

NO_SESSION = 0
INITIAL_EPOCH, FINAL_EPOCH = 0, -1
MAX_CACHED_PARTITIONS = 200_000
_MAX_TOPIC_NAME_BYTES = 249
_MAX_INT32 = 2**31 - 1
_EVICTABLE_AFTER_MS = 120_000

PartitionKey = tuple[str | bytes, int]  # The topic's name, or from Fetch v13 its id.


def next_epoch(epoch: int) -> int:
    return epoch % _MAX_INT32 + 1


class _Idle(NamedTuple):
    cursor: FetchCursor
    listener: Callable[[], None]  # Connected to its replica.
    follower: FollowerState | None


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool, now_ms: int) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.epoch = INITIAL_EPOCH + 1
        self.last_used_ms = now_ms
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
        self._woken_signals: list[Signal] = []

    def put(self, key: PartitionKey, partition: FetchPartition) -> None:
        if key not in self.partitions:
            self._ranks[key] = next(self._next_rank)
            self.topics[key[0]] += 1
        self.partitions[key] = partition
        self._activate(key)

    def forget(self, key: PartitionKey) -> None:
        if key in self.partitions:
            self._activate(key)
            del self.partitions[key], self._ranks[key], self._active[key]
            self.topic_names.pop(key, None)
            self._sent_offsets.pop(key, None)
            self.topics[key[0]] -= 1
            if not self.topics[key[0]]:
                del self.topics[key[0]]

    def begin_fetch(self, fetcher: object, now_ms: int) -> dict[PartitionKey, FetchPartition]:
        """The partitions that this fetch must examine.

        `fetcher` holds everything other than the replica that opening a cursor depends on.
        """
        if fetcher != self._fetcher:
            self._fetcher = fetcher
            self.activate_all()
        self._last_fetch_ms = now_ms
        return {key: self.partitions[key] for key in self.in_order(self._active)}

    def in_order(self, keys: Iterable[PartitionKey]) -> list[PartitionKey]:
        # Another connection may have removed one during the wait.
        return sorted(keys, key=lambda key: self._ranks.get(key, 0))

    def begin_wait(self, cursors: dict[PartitionKey, FetchCursor], follower_id: int) -> bool:
        """Take the idle partitions out of `cursors`. Until `end_wait`, add any that changes.

        Returns whether any partition is idle.
        """
        self.end_wait(self._waiting)
        for key, cursor in list(cursors.items()):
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
        self._waiting = cursors
        return bool(self._idle)

    def end_wait(self, cursors: dict[PartitionKey, FetchCursor] | None) -> None:
        if cursors is self._waiting:
            self._waiting = None
            while self._woken_signals:
                self._woken_signals.pop().disconnect(self.woken.fire)

    def _on_change(self, key: PartitionKey) -> None:
        idle = self._idle.get(key)
        if idle:
            self._activate(key)
            if self._waiting is not None:
                self._waiting[key] = idle.cursor
                # This change may not complete the fetch, and the next one may.
                self._woken_signals.append(idle.cursor.replica.changed)
                idle.cursor.replica.changed.connect(self.woken.fire)
                self.woken.fire()

    def _activate(self, key: PartitionKey) -> None:
        self._active[key] = None
        if idle := self._idle.pop(key, None):
            idle.cursor.replica.changed.disconnect(idle.listener)
            if idle.follower:
                idle.follower.record_idle_fetches(self._last_fetch_ms)

    def activate_all(self) -> None:
        for key in list(self._idle):
            self._activate(key)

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


class FetchSessionCache:
    """When the cache is full, a new fetcher gets no session, which only costs it bandwidth."""

    def __init__(self, slots: int, random: Random) -> None:
        self._slots = slots
        self._random = random
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()  # Least recently used first.
        self._cached_partitions = 0

    def open(
        self, partitions: Mapping[PartitionKey, FetchPartition], uses_topic_ids: bool, now_ms: int
    ) -> FetchSession | None:
        if len(partitions) > MAX_CACHED_PARTITIONS or not _have_short_names(partitions):
            return None
        while len(self._sessions) >= self._slots or not self._has_capacity(len(partitions)):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or now_ms - oldest.last_used_ms < _EVICTABLE_AFTER_MS:
                return None
            self.close(oldest.id)
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = self._random.randrange(_MAX_INT32)
        session = self._sessions[session_id] = FetchSession(session_id, uses_topic_ids, now_ms)
        for key, partition in partitions.items():
            session.put(key, partition)
        self._cached_partitions += len(partitions)
        return session

    def _has_capacity(self, partitions: int) -> bool:
        return self._cached_partitions + partitions <= MAX_CACHED_PARTITIONS

    def get(self, session_id: int) -> FetchSession | None:
        return self._sessions.get(session_id)

    def close(self, session_id: int) -> None:
        if session := self._sessions.pop(session_id, None):
            self._cached_partitions -= len(session.partitions)
            session.activate_all()  # Which disconnects it from the replicas.

    def resume(
        self, session_id: int, epoch: int, uses_topic_ids: bool, now_ms: int
    ) -> FetchSession:
        session = self._sessions.get(session_id)
        if session is None:
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.epoch != epoch:
            raise ApiError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if session.uses_topic_ids != uses_topic_ids:
            raise ApiError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        session.epoch, session.last_used_ms = next_epoch(epoch), now_ms
        self._sessions.move_to_end(session_id)
        return session

    def update(
        self,
        session: FetchSession,
        changed: Mapping[PartitionKey, FetchPartition],
        forgotten: Iterable[PartitionKey],
    ) -> None:
        self._cached_partitions -= len(session.partitions)
        for key, partition in changed.items():
            session.put(key, partition)
        for key in forgotten:
            session.forget(key)
        self._cached_partitions += len(session.partitions)
        if not (self._has_capacity(0) and _have_short_names(changed)):
            self.close(session.id)
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)


def _have_short_names(keys: Iterable[PartitionKey]) -> bool:
    """Valid topic names are short, but a request can carry 32 KiB ones for a session to retain."""
    names = {topic for topic, _ in keys if isinstance(topic, str)}
    return all(len(name.encode()) <= _MAX_TOPIC_NAME_BYTES for name in names)
