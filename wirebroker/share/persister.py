"""The persister: the share coordinator client of partition leaders and the group coordinator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.views import InternalTopicSettings
from wirebroker.controller.auto_create import auto_create_topics
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_share_group_state as deleting
from wirebroker.protocol.messages import initialize_share_group_state as initializing
from wirebroker.protocol.messages import read_share_group_state as reading
from wirebroker.protocol.messages import read_share_group_state_summary as summarizing
from wirebroker.protocol.messages import write_share_group_state as writing
from wirebroker.protocol.topics import SHARE_STATE_TOPIC, TopicIdPartition, group_by_topic
from wirebroker.share.in_flight_records import StateUpdate
from wirebroker.share.keys import SharePartitionKey

RETRY_TIMEOUT_MS = 15_000  # Less than a client's request.timeout.ms.
_INITIAL_BACKOFF_MS, _MAX_BACKOFF_MS = 10, 500
_RETRIABLE = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.NOT_COORDINATOR,
)


class _Result(Protocol):
    partition: int
    error_code: int
    error_message: str | None


ResultT = TypeVar("ResultT", bound=_Result, covariant=True)


class _TopicResults(Protocol[ResultT]):
    topic_id: bytes

    @property
    def partitions(self) -> Sequence[ResultT]: ...


class _Reply(Protocol[ResultT]):
    @property
    def results(self) -> Sequence[_TopicResults[ResultT]]: ...


_Topics = Iterable[tuple[bytes, list[int]]]


class _Send(Protocol[ResultT]):
    async def __call__(self, node_id: int, topics: _Topics) -> _Reply[ResultT]: ...


class Persister:
    """Each call is retried for `RETRY_TIMEOUT_MS`, then fails with COORDINATOR_NOT_AVAILABLE."""

    def __init__(self, settings: Settings, channel: ControllerChannel, peers: Peers) -> None:
        self._settings = settings
        self._channel = channel
        self._peers = peers

    async def initialize(
        self, group_id: str, state_epoch: int, starts: Mapping[TopicIdPartition, int]
    ) -> dict[TopicIdPartition, ApiError]:
        """Returns the per-partition errors."""

        async def send(node_id: int, topics: _Topics) -> initializing.Response:
            data = [
                initializing.InitializeStateData(
                    topic,
                    [initializing.PartitionData(n, state_epoch, starts[topic, n]) for n in ns],
                )
                for topic, ns in topics
            ]
            return await self._peers.call(node_id, initializing.Request(group_id, data))

        return _errors(await self._call(group_id, starts, send))

    async def delete(
        self, group_id: str, partition_ids: Iterable[TopicIdPartition]
    ) -> dict[TopicIdPartition, ApiError]:
        """Returns the per-partition errors."""

        async def send(node_id: int, topics: _Topics) -> deleting.Response:
            data = [
                deleting.DeleteStateData(topic, [deleting.PartitionData(n) for n in indexes])
                for topic, indexes in topics
            ]
            return await self._peers.call(node_id, deleting.Request(group_id, data))

        return _errors(await self._call(group_id, partition_ids, send))

    async def summarize(
        self, group_id: str, partition_ids: Iterable[TopicIdPartition]
    ) -> Mapping[TopicIdPartition, summarizing.PartitionResult | ApiError]:
        async def send(node_id: int, topics: _Topics) -> summarizing.Response:
            data = [
                summarizing.ReadStateSummaryData(topic, [summarizing.PartitionData(n) for n in ns])
                for topic, ns in topics
            ]
            return await self._peers.call(node_id, summarizing.Request(group_id, data))

        return await self._call(group_id, partition_ids, send)

    async def read(self, key: SharePartitionKey, leader_epoch: int) -> reading.PartitionResult:
        data = reading.PartitionData(key.partition, leader_epoch)
        request = reading.Request(key.group_id, [reading.ReadStateData(key.topic_id, [data])])

        async def send(node_id: int, topics: _Topics) -> reading.Response:
            return await self._peers.call(node_id, request)

        return await self._call_one(key, send)

    async def write(
        self, key: SharePartitionKey, state_epoch: int, leader_epoch: int, update: StateUpdate
    ) -> None:
        start, count, state_batches = update
        batches = [writing.StateBatch(*batch) for batch in state_batches]
        data = writing.PartitionData(
            key.partition, state_epoch, leader_epoch, start, count, batches
        )
        request = writing.Request(key.group_id, [writing.WriteStateData(key.topic_id, [data])])

        async def send(node_id: int, topics: _Topics) -> writing.Response:
            return await self._peers.call(node_id, request)

        await self._call_one(key, send)

    async def _call_one(self, key: SharePartitionKey, send: _Send[ResultT]) -> ResultT:
        (outcome,) = (await self._call(key.group_id, [key[1:]], send)).values()
        if isinstance(outcome, ApiError):
            raise outcome
        return outcome

    async def _call(
        self, group_id: str, partition_ids: Iterable[TopicIdPartition], send: _Send[ResultT]
    ) -> Mapping[TopicIdPartition, ResultT | ApiError]:
        outcomes: dict[TopicIdPartition, ResultT | ApiError] = {}
        unanswered, backoff_ms = list(partition_ids), _INITIAL_BACKOFF_MS
        with trio.move_on_after(RETRY_TIMEOUT_MS / 1000):
            while unanswered:
                for node_id, group in (await self._by_coordinator(group_id, unanswered)).items():
                    await _collect(node_id, group, send, outcomes.__setitem__)
                if unanswered := [
                    partition_id for partition_id in unanswered if partition_id not in outcomes
                ]:
                    await trio.sleep(backoff_ms / 1000)
                    backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)
        for partition_id in unanswered:
            message = "The share coordinator cannot be reached."
            outcomes.setdefault(
                partition_id, ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
            )
        return outcomes

    async def _by_coordinator(
        self, group_id: str, partition_ids: list[TopicIdPartition]
    ) -> dict[int, list[TopicIdPartition]]:
        """Group the partitions by coordinator, omitting those that currently have none."""
        if SHARE_STATE_TOPIC not in self._channel.metadata.image.topics:
            internal = self._settings.view(InternalTopicSettings)
            if await auto_create_topics(self._channel, internal, [SHARE_STATE_TOPIC]):
                # Each failure is logged, so retry slowly.
                await trio.sleep(_MAX_BACKOFF_MS / 1000)
        image, by_leader = self._channel.metadata.image, []
        for partition_id in partition_ids:
            with suppress(ApiError):
                key = str(SharePartitionKey(group_id, *partition_id))
                by_leader.append(
                    (coordinator_for(image, SHARE_STATE_TOPIC, key).leader, partition_id)
                )
            if len(partition_ids) > 1:
                await trio.lowlevel.checkpoint()  # A long group id is slow to hash.
        return group_by_topic(by_leader)


async def _collect(
    node_id: int,
    partition_ids: list[TopicIdPartition],
    send: _Send[ResultT],
    report: Callable[[TopicIdPartition, ResultT | ApiError], None],
) -> None:
    """Report each result that is a success or a non-retriable error."""
    try:
        reply = await send(node_id, group_by_topic(partition_ids).items())
    except ApiError:  # The broker cannot be reached.
        return
    for topic in reply.results:
        for result in topic.partitions:
            partition_id, code = (topic.topic_id, result.partition), ErrorCode(result.error_code)
            if code not in _RETRIABLE:
                report(partition_id, ApiError(code, result.error_message) if code else result)


def _errors(outcomes: Mapping[TopicIdPartition, object]) -> dict[TopicIdPartition, ApiError]:
    return {
        partition_id: each for partition_id, each in outcomes.items() if isinstance(each, ApiError)
    }
