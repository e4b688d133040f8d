"""Retries and metadata lookups for all of the client's operations."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeVar

import trio

from wirebroker.client.transport import NonRetriableError, Transport
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import find_coordinator, metadata
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, check_topic_name

T = TypeVar("T")
CoordinatorKind = Literal["group", "transaction"]
TopicMetadata = metadata.MetadataResponseTopic

_INITIAL_BACKOFF_S, _MAX_BACKOFF_S = 0.005, 0.25
_RETRIABLE = frozenset(
    {
        ErrorCode.BROKER_NOT_AVAILABLE,
        ErrorCode.CONCURRENT_TRANSACTIONS,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.FENCED_LEADER_EPOCH,
        ErrorCode.INCONSISTENT_TOPIC_ID,
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NETWORK_EXCEPTION,
        ErrorCode.NOT_CONTROLLER,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.OFFSET_NOT_AVAILABLE,
        ErrorCode.REPLICA_NOT_AVAILABLE,
        ErrorCode.REQUEST_TIMED_OUT,
        ErrorCode.THROTTLING_QUOTA_EXCEEDED,
        ErrorCode.UNKNOWN_LEADER_EPOCH,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    }
)


def is_retriable(error: ApiError) -> bool:
    return error.code in _RETRIABLE and not isinstance(error, NonRetriableError)


def check_error_code(code: int, doing: str, message: str | None = None) -> None:
    """Raises for an error code in a reply. `doing` completes "Cannot ..."."""
    if not code:
        return
    try:
        known = ErrorCode(code)
    except ValueError:
        known, message = ErrorCode.UNKNOWN_SERVER_ERROR, message or f"error code {code}"
    cause = message or known.name.replace("_", " ").lower()
    ending = "" if cause.endswith((".", "?")) else "."
    raise ApiError(known, f"Cannot {doing}: {cause}{ending}")


def check_exists(topic: TopicMetadata) -> None:
    if topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
        raise NonRetriableError(
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {topic.name!r}."
        )
    check_error_code(topic.error_code, f"look up topic {topic.name!r}")


def check_partition(topic: TopicMetadata, index: int) -> None:
    if not 0 <= index < len(topic.partitions):
        raise NonRetriableError(
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            f"Topic {topic.name!r} has no partition {index}: "
            f"it has 0 to {len(topic.partitions) - 1}.",
        )


def leader_of(topic: TopicMetadata, index: int) -> int:
    check_partition(topic, index)
    leader = next(each.leader_id for each in topic.partitions if each.partition_index == index)
    if leader < 0:
        raise ApiError(ErrorCode.LEADER_NOT_AVAILABLE, f"{topic.name}-{index} has no leader.")
    return leader


async def with_retries(
    attempt: Callable[[], Awaitable[T]], timeout_s: float, server: str, extra_s: float = 0
) -> T:
    """Repeats an attempt until it succeeds, fails for good, or time is up."""
    backoff_s, last = _INITIAL_BACKOFF_S, None
    with trio.move_on_after(timeout_s + extra_s):
        while True:
            try:
                return await attempt()
            except ApiError as error:
                if not is_retriable(error):
                    raise
                last = error
            await trio.sleep(backoff_s)
            backoff_s = min(backoff_s * 2, _MAX_BACKOFF_S)
    last = last or ApiError(ErrorCode.REQUEST_TIMED_OUT, f"{server} did not answer.")
    cause = (last.message or last.code.name).rstrip(".")
    raise NonRetriableError(last.code, f"{cause}. Gave up after {timeout_s:g} s.")


class Requester:
    def __init__(self, transport: Transport, timeout_s: float) -> None:
        self.call = transport.call
        self.timeout_s = timeout_s
        self.timeout_ms = int(min(timeout_s * 1000, 2**31 - 1))

    async def with_retries(self, attempt: Callable[[], Awaitable[T]], extra_s: float = 0) -> T:
        return await with_retries(attempt, self.timeout_s, "The broker", extra_s)

    async def metadata(
        self, topics: Sequence[str] | None = (), *, create: bool = False
    ) -> metadata.Response:
        """None asks for every topic. Nothing is cached, so nothing can be stale."""
        for name in topics or ():
            check_topic_name(name)
        asked = None if topics is None else [metadata.MetadataRequestTopic(name=n) for n in topics]
        response = await self.call(None, metadata.Request(asked, allow_auto_topic_creation=create))
        check_error_code(response.error_code, "describe the cluster")
        if not response.brokers:
            raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, "The cluster has no live broker.")
        return response

    async def topic_metadata(self, topic: str) -> TopicMetadata:
        [found] = (await self.metadata([topic])).topics
        check_exists(found)
        return found

    async def check_coordinators(self, kind: CoordinatorKind, key: str | None = None) -> None:
        """Raises if that key's coordinator is offline, or without a key if any is.

        Brokers list only what they coordinate, so until then "not listed" is not "not there".
        """
        name = OFFSETS_TOPIC if kind == "group" else TRANSACTIONS_TOPIC
        [topic] = (await self.metadata([name])).topics
        offline = [each.partition_index for each in topic.partitions if each.leader_id < 0]
        if offline and key is not None:
            try:
                await self.coordinator(key, kind)
                return
            except ApiError as error:
                if error.code != ErrorCode.COORDINATOR_NOT_AVAILABLE:
                    raise
        if offline:
            whose = f"some {kind}s" if key is None else f"{kind} {key!r}"
            message = f"The coordinator of {whose} is offline: part of {name} has no leader."
            raise NonRetriableError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)

    async def coordinator(self, key: str, kind: CoordinatorKind) -> int:
        request = find_coordinator.Request(key, int(kind == "transaction"), [key])
        response = await self.call(None, request)
        found = response.coordinators[0] if response.coordinators else response
        check_error_code(
            found.error_code, f"find the coordinator of {kind} {key!r}", found.error_message
        )
        return found.node_id
