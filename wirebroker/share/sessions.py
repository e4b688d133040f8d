"""Share sessions: the partitions that each member fetches from this broker, and a session epoch."""

from collections.abc import Callable, Collection, Iterable, Iterator

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.share.keys import FINAL_EPOCH, INITIAL_EPOCH

MAX_PARTITIONS = 500_000  # Across all sessions.
_LAST_EPOCH = 2**31 - 1


class ShareSession:
    def __init__(self, group_id: str, member_id: str, is_disconnected: Callable[[], bool]) -> None:
        self.group_id = group_id
        self.member_id = member_id
        self.is_disconnected = is_disconnected  # Whether the connection that opened it has closed.
        self.epoch = 1  # The epoch expected in the next request.
        # In fetch order. True if the next response must include the partition even without records.
        self.partitions: dict[TopicIdPartition, bool] = {}

    def should_include(
        self, partition_id: TopicIdPartition, *, has_records: bool, has_error: bool
    ) -> bool:
        """Whether the response includes the partition. One with records moves to the end."""
        must_include = (
            self.partitions.pop(partition_id) if has_records else self.partitions[partition_id]
        )
        self.partitions[partition_id] = has_error
        return must_include or has_records or has_error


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

    def check_epoch(self, session: ShareSession, epoch: int) -> None:
        """Check the session after a wait, during which the member may have reconnected."""
        if not self.is_open(session) or session.epoch != epoch:
            message = "A later request from this member has superseded this one."
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)

    def _get(self, group_id: str, member_id: str) -> ShareSession | None:
        return self._by_group.get(group_id, {}).get(member_id)

    def open(
        self, session: ShareSession, partition_ids: Collection[TopicIdPartition], max_sessions: int
    ) -> None:
        """Replace the member's previous session, if any. The member keeps its acquisition locks."""
        previous = self._get(session.group_id, session.member_id)
        if previous is None and self._count >= max_sessions:
            message = f"This broker has group.share.max.share.sessions ({max_sessions}) sessions."
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        self._check_capacity(len(partition_ids) - (len(previous.partitions) if previous else 0))
        if previous:
            self.close(previous)
        self._by_group.setdefault(session.group_id, {})[session.member_id] = session
        self._count += 1
        self._update_partitions(session, partition_ids, ())

    def resume(
        self,
        group_id: str,
        member_id: str,
        epoch: int,
        added: Collection[TopicIdPartition] = (),
        forgotten: Iterable[TopicIdPartition] = (),
    ) -> ShareSession:
        if epoch == INITIAL_EPOCH:
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, "Only a fetch opens a session.")
        session = self._get(group_id, member_id)
        if session is None:
            raise ApiError(
                ErrorCode.SHARE_SESSION_NOT_FOUND,
                "This member has no share session on this broker.",
            )
        if epoch != FINAL_EPOCH:
            if epoch != session.epoch:
                message = f"The session is at epoch {session.epoch}, not {epoch}."
                raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
            self._check_capacity(
                sum(partition_id not in session.partitions for partition_id in added)
            )
            self._update_partitions(session, added, forgotten)
            session.epoch = epoch % _LAST_EPOCH + 1
        return session

    def close(self, session: ShareSession) -> None:
        group = self._by_group[session.group_id]
        del group[session.member_id]
        if not group:
            del self._by_group[session.group_id]
        self._count -= 1
        self._partition_count -= len(session.partitions)

    def _check_capacity(self, added_count: int) -> None:
        if self._partition_count + added_count > self._max_partitions:
            message = f"A broker's share sessions hold at most {self._max_partitions} partitions."
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)

    def _update_partitions(
        self,
        session: ShareSession,
        added: Iterable[TopicIdPartition],
        forgotten: Iterable[TopicIdPartition],
    ) -> None:
        partitions = session.partitions
        self._partition_count -= len(partitions)
        for partition_id in added:
            partitions.setdefault(partition_id, True)
        for partition_id in forgotten:
            partitions.pop(partition_id, None)
        self._partition_count += len(partitions)
