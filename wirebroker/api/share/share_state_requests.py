"""Shared by the five share coordinator requests, which each name a group and its partitions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

import trio

from wirebroker.api.request_context import RequestContext
from wirebroker.coordinator.shard import CoordinatorResult, ReplyT
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import group_by_topic
from wirebroker.security.resources import CLUSTER, AclOperation
from wirebroker.share.keys import SharePartitionKey

if TYPE_CHECKING:
    from wirebroker.share.state_shard import ShareCoordinatorShard

_MAX_CONCURRENT = 32  # Partitions are in different shards, so their commits can overlap.


class _Partition(Protocol):
    partition: int


PartitionT = TypeVar("PartitionT", bound=_Partition, covariant=True)
ResultT = TypeVar("ResultT")


class _Topic(Protocol[PartitionT]):
    topic_id: bytes

    @property
    def partitions(self) -> Sequence[PartitionT]: ...


async def for_each_partition(
    context: RequestContext,
    group_id: str,
    topics: Sequence[_Topic[PartitionT]],
    decide: Callable[
        ["ShareCoordinatorShard", SharePartitionKey, PartitionT], CoordinatorResult[ReplyT]
    ],
    result: Callable[[int, int, str | None], ResultT],
    fill: Callable[[ResultT, ReplyT], None] | None = None,
) -> list[tuple[bytes, list[ResultT]]]:
    """`result` takes an index, an error code and a message. `fill` completes a success."""
    if denial := context.denial(AclOperation.CLUSTER_ACTION, CLUSTER):
        return [
            (t.topic_id, [result(p.partition, denial.code, denial.message) for p in t.partitions])
            for t in topics
        ]
    if not (group_id and all(topic.partitions for topic in topics)):
        return []  # As Kafka answers.
    states = context.broker.shares.service.coordinator
    requested = {
        SharePartitionKey(group_id, t.topic_id, p.partition): p
        for t in topics
        for p in t.partitions
    }
    results: dict[SharePartitionKey, ResultT] = {}

    async def serve(key: SharePartitionKey) -> None:
        try:
            reply = await states.run(str(key), lambda shard: decide(shard, key, requested[key]))
        except ApiError as error:
            results[key] = result(key.partition, error.code, error.message)
            return
        results[key] = result(key.partition, 0, None)
        if fill:
            fill(results[key], reply)

    keys = list(requested)
    if len(keys) == 1:
        await serve(keys[0])
    else:
        for start in range(0, len(keys), _MAX_CONCURRENT):
            async with trio.open_nursery() as tasks:
                for key in keys[start : start + _MAX_CONCURRENT]:
                    tasks.start_soon(serve, key)
    return list(group_by_topic((key.topic_id, results[key]) for key in keys).items())
