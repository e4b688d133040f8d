"""Share sessions: what each member fetches from this broker, and the count of its requests."""

from collections.abc import Callable, Collection, Iterable, Iterator

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.share.keys import CLOSING_EPOCH, OPENING_EPOCH

MAX_PARTITIONS = 500_000  # In all sessions together.
_LAST_EPOCH = 2**31 - 1


class ShareSession:
    def __init__(self, group_id: str, member_id: str, has_left: Callable[[], bool]) -> None:
        self.group_id = group_id
        self.member_id = member_id
        self.has_left = has_left  # Whether the connection that opened it has closed.
        self.epoch = 1  # That of the next request.
        # In the order of their turns, each with whether to report it even if it has no records.
        self.partitions: dict[TopicIdPartition, bool] = {}

    def is_news(self, place: TopicIdPartition, *, has_records: bool, has_error: bool) -> bool:
        """Whether a reply is to mention that partition. One that has records goes to the back."""
        is_owed = self.partitions.pop(place) if has_records else self.partitions[place]
        self.partitions[place] = has_error
        return is_owed or has_records or has_error


class ShareSessionCache:
    def __init__(self, max_partitions: int = MAX_PARTITIONS) -> None:
        self._max_partitions = max_partitions
        self._by_group: dict[str, dict[str, ShareSession]] = {}
        self._count = self._partition_count = 0

    def __iter__(self) -> Iterator[ShareSession]:
        return iter([each for group in self._by_group.values() for each in group.values()])

    def of_group(self, group_id: str) -> list[ShareSession]:
        return list(self._by_group.get(group_id, {}).values())

    def is_open(self, session: ShareSession) -> bool:
        return self._get(session.group_id, session.member_id) is session

    def check_at(self, session: ShareSession, epoch: int) -> None:
        """After a wait, in which the member may have gone on over another connection."""
        if not self.is_open(session) or session.epoch != epoch:
            message = "A later request of the member has overtaken this one."
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)

    def _get(self, group_id: str, member_id: str) -> ShareSession | None:
        return self._by_group.get(group_id, {}).get(member_id)

    def open(
        self, session: ShareSession, places: Collection[TopicIdPartition], max_sessions: int
    ) -> None:
        """In place of the member's last one, if any. The member keeps its locks."""
        former = self._get(session.group_id, session.member_id)
        if former is None and self._count >= max_sessions:
            message = f"This broker has group.share.max.share.sessions ({max_sessions}) sessions."
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        self._check_room(len(places) - (len(former.partitions) if former else 0))
        if former:
            self.close(former)
        self._by_group.setdefault(session.group_id, {})[session.member_id] = session
        self._count += 1
        self._amend(session, places, ())

    def resume(
        self,
        group_id: str,
        member_id: str,
        epoch: int,
        added: Collection[TopicIdPartition] = (),
        forgotten: Iterable[TopicIdPartition] = (),
    ) -> ShareSession:
        if epoch == OPENING_EPOCH:
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, "Only a fetch opens a session.")
        session = self._get(group_id, member_id)
        if session is None:
            raise ApiError(ErrorCode.SHARE_SESSION_NOT_FOUND, "This member has no session here.")
        if epoch != CLOSING_EPOCH:
            if epoch != session.epoch:
                message = f"The session is at epoch {session.epoch}, not {epoch}."
                raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
            self._check_room(sum(place not in session.partitions for place in added))
            self._amend(session, added, forgotten)
            session.epoch = epoch % _LAST_EPOCH + 1
        return session

    def close(self, session: ShareSession) -> None:
        group = self._by_group[session.group_id]
        del group[session.member_id]
        if not group:
            del self._by_group[session.group_id]
        self._count -= 1
        self._partition_count -= len(session.partitions)

    def _check_room(self, more: int) -> None:
        if self._partition_count + more > self._max_partitions:
            message = f"A broker's share sessions hold at most {self._max_partitions} partitions."
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)

    def _amend(
        self,
        session: ShareSession,
        added: Iterable[TopicIdPartition],
        forgotten: Iterable[TopicIdPartition],
    ) -> None:
        partitions = session.partitions
        self._partition_count -= len(partitions)
        for place in added:
            partitions.setdefault(place, True)
        for place in forgotten:
            partitions.pop(place, None)
        self._partition_count += len(partitions)
