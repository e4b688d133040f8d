"""Incremental fetch sessions (KIP-227): requests and responses list only changed partitions."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from random import Random

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData

NO_SESSION = 0
INITIAL_EPOCH, FINAL_EPOCH = 0, -1
MAX_CACHED_PARTITIONS = 200_000
_MAX_TOPIC_NAME_BYTES = 249
_MAX_INT32 = 2**31 - 1
_EVICTABLE_AFTER_MS = 120_000

PartitionKey = tuple[str | bytes, int]  # The topic's name, or from Fetch v13 its id.


def next_epoch(epoch: int) -> int:
    return epoch % _MAX_INT32 + 1


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool, now_ms: int) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.epoch = INITIAL_EPOCH + 1
        self.last_used_ms = now_ms
        self.partitions: dict[PartitionKey, FetchPartition] = {}
        # The name that each topic id first resolved to.
        self.topic_names: dict[PartitionKey, str] = {}
        self._sent_offsets: dict[PartitionKey, tuple[int, int]] = {}

    def forget(self, key: PartitionKey) -> None:
        self.partitions.pop(key, None)
        self.topic_names.pop(key, None)
        self._sent_offsets.pop(key, None)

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
            self.partitions[key] = self.partitions.pop(key)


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
        session.partitions.update(partitions)
        self._cached_partitions += len(partitions)
        return session

    def _has_capacity(self, partitions: int) -> bool:
        return self._cached_partitions + partitions <= MAX_CACHED_PARTITIONS

    def partitions_of(self, session_id: int) -> Iterable[PartitionKey]:
        return self._sessions[session_id].partitions if session_id in self._sessions else ()

    def close(self, session_id: int) -> None:
        if session := self._sessions.pop(session_id, None):
            self._cached_partitions -= len(session.partitions)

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
        session.partitions.update(changed)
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
