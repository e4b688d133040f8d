"""Incremental fetch sessions (KIP-227): each side names only the partitions that have changed."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from random import Random

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData

NO_SESSION = 0
OPENING_EPOCH, CLOSING_EPOCH = 0, -1
MAX_CACHED_PARTITIONS = 200_000
_MAX_TOPIC_NAME_BYTES = 249
_MAX_INT32 = 2**31 - 1
_EVICTABLE_AFTER_MS = 120_000

PartitionKey = tuple[str | bytes, int]  # The topic's name, or from Fetch v13 its id.


def next_epoch(epoch: int) -> int:
    return epoch % _MAX_INT32 + 1


class FetchSession:
    def __init__(self, session_id: int, by_topic_id: bool, now_ms: int) -> None:
        self.id = session_id
        self.by_topic_id = by_topic_id
        self.epoch = OPENING_EPOCH + 1
        self.used_ms = now_ms
        self.partitions: dict[PartitionKey, FetchPartition] = {}
        self.topic_names: dict[PartitionKey, str] = {}  # What each topic id stood for at first.
        self._told: dict[PartitionKey, tuple[int, int]] = {}

    def forget(self, key: PartitionKey) -> None:
        self.partitions.pop(key, None)
        self.topic_names.pop(key, None)
        self._told.pop(key, None)

    def is_news(self, key: PartitionKey, data: PartitionData) -> bool:
        """Whether the reader must be sent it. From here on it counts as sent."""
        marks = data.high_watermark, data.log_start_offset
        moved = self._told.get(key) != marks
        if data.diverging_epoch:
            self._told.pop(key, None)  # The reader can make no use of them until it has truncated.
        elif key in self.partitions:  # Another connection may have dropped it during the wait.
            self._told[key] = marks
        is_sent_on = data.preferred_read_replica >= 0
        return bool(moved or data.records or data.error_code or data.diverging_epoch or is_sent_on)

    def send_to_back(self, key: PartitionKey) -> None:
        """So that a full partition cannot use up the byte limit of every fetch."""
        if key in self.partitions:
            self.partitions[key] = self.partitions.pop(key)


class FetchSessionCache:
    """When it is full, a new reader goes without: that costs it bytes, and nothing else."""

    def __init__(self, slots: int, random: Random) -> None:
        self._slots = slots
        self._random = random
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()  # Least recently used first.
        self._cached_partitions = 0

    def open(
        self, partitions: Mapping[PartitionKey, FetchPartition], by_topic_id: bool, now_ms: int
    ) -> FetchSession | None:
        if len(partitions) > MAX_CACHED_PARTITIONS or not _have_short_names(partitions):
            return None
        while len(self._sessions) >= self._slots or not self._has_room(len(partitions)):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or now_ms - oldest.used_ms < _EVICTABLE_AFTER_MS:
                return None
            self.close(oldest.id)
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = self._random.randrange(_MAX_INT32)
        session = self._sessions[session_id] = FetchSession(session_id, by_topic_id, now_ms)
        session.partitions.update(partitions)
        self._cached_partitions += len(partitions)
        return session

    def _has_room(self, partitions: int) -> bool:
        return self._cached_partitions + partitions <= MAX_CACHED_PARTITIONS

    def partitions_of(self, session_id: int) -> Iterable[PartitionKey]:
        return self._sessions[session_id].partitions if session_id in self._sessions else ()

    def close(self, session_id: int) -> None:
        if session := self._sessions.pop(session_id, None):
            self._cached_partitions -= len(session.partitions)

    def resume(self, session_id: int, epoch: int, by_topic_id: bool, now_ms: int) -> FetchSession:
        session = self._sessions.get(session_id)
        if session is None:
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.epoch != epoch:
            raise ApiError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if session.by_topic_id != by_topic_id:
            raise ApiError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        session.epoch, session.used_ms = next_epoch(epoch), now_ms
        self._sessions.move_to_end(session_id)
        return session

    def amend(
        self,
        session: FetchSession,
        changed: Mapping[PartitionKey, FetchPartition],
        forgotten: Iterable[PartitionKey],
    ) -> None:
        self._cached_partitions -= len(session.partitions)
        session.partitions.update(changed)
        for key in forgotten:
            session.forget(key)
        self._cached_partitions += len(session.partitions)
        if not (self._has_room(0) and _have_short_names(changed)):
            self.close(session.id)
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)


def _have_short_names(keys: Iterable[PartitionKey]) -> bool:
    """A topic's name is short, but a request's may take 32 KiB, and a session would keep it."""
    names = {topic for topic, _ in keys if isinstance(topic, str)}
    return all(len(name.encode()) <= _MAX_TOPIC_NAME_BYTES for name in names)
