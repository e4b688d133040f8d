"""A broker's fetch sessions by id, and its implicit ones by connection."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from random import Random

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.fetch import FetchPartition
from wirebroker.replica.fetch_session import NO_SESSION, FetchSession, next_epoch
from wirebroker.replica.idle_partitions import PartitionKey
from wirebroker.replica.implicit_session import ImplicitSession

MAX_CACHED_PARTITIONS = 200_000
MAX_IMPLICIT_PARTITIONS = 100_000
_MAX_TOPIC_NAME_BYTES = 249
_MAX_SESSION_ID = 2**31 - 1
_EVICTABLE_AFTER_MS = 120_000


class FetchSessionCache:
    """When the cache is full, a new consumer gets no session, and a follower takes a consumer's."""

    def __init__(self, slots: int, random: Random) -> None:
        self._slots = slots
        self._random = random
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()  # Least recently used first.
        self._cached_partitions = 0
        self._implicit: dict[object, ImplicitSession] = {}  # By connection.
        self._implicit_partitions = 0

    def open(
        self,
        partitions: Mapping[PartitionKey, FetchPartition],
        uses_topic_ids: bool,
        now_ms: int,
        *,
        is_follower: bool,
    ) -> FetchSession | None:
        if len(partitions) > MAX_CACHED_PARTITIONS or not _have_short_names(partitions):
            return None
        while len(self._sessions) >= self._slots or not self._has_capacity(len(partitions)):
            if not self._evict_one(now_ms, for_follower=is_follower):
                return None
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = self._random.randrange(_MAX_SESSION_ID)
        session = self._sessions[session_id] = FetchSession(
            session_id, uses_topic_ids, now_ms, is_follower=is_follower
        )
        for key, partition in partitions.items():
            session.put(key, partition)
        self._cached_partitions += len(partitions)
        return session

    def _evict_one(self, now_ms: int, *, for_follower: bool) -> bool:
        for session in self._sessions.values():
            is_stale = now_ms - session.last_used_ms >= _EVICTABLE_AFTER_MS
            if is_stale or (for_follower and not session.is_follower):
                self.close(session.id)
                return True
            if not for_follower:
                break
        return False

    def _has_capacity(self, partitions: int) -> bool:
        return self._cached_partitions + partitions <= MAX_CACHED_PARTITIONS

    def get(self, session_id: int) -> FetchSession | None:
        return self._sessions.get(session_id)

    def close(self, session_id: int) -> None:
        if session := self._sessions.pop(session_id, None):
            self._cached_partitions -= len(session.partitions)
            session.close()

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
        size = len(session.partitions)
        for key, partition in changed.items():
            session.put(key, partition)
        has_new = len(session.partitions) > size
        for key in forgotten:
            session.forget(key)
        self._cached_partitions += len(session.partitions) - size
        if has_new and not (self._has_capacity(0) and _have_short_names(changed)):
            self.close(session.id)
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)

    def implicit(self, connection: object, partitions: int) -> ImplicitSession | None:
        """The connection's implicit session, if there is room for that many partitions."""
        if (session := self._implicit.get(connection)) is None:
            session = self._implicit[connection] = ImplicitSession()
        self._implicit_partitions += partitions - session.size
        session.size = partitions
        if self._implicit_partitions <= MAX_IMPLICIT_PARTITIONS:
            return session
        self.close_implicit(connection)
        return None

    def close_implicit(self, connection: object) -> None:
        if session := self._implicit.pop(connection, None):
            self._implicit_partitions -= session.size
            session.idle.close()


def _have_short_names(keys: Iterable[PartitionKey]) -> bool:
    """Valid topic names are short, but a request can carry 32 KiB ones for a session to retain."""
    names = {topic for topic, _ in keys if isinstance(topic, str)}
    return all(len(name.encode()) <= _MAX_TOPIC_NAME_BYTES for name in names)
