"""ListOffsets: partitions' start and end offsets, from the leaders that answer."""

from collections.abc import Iterable

import trio

from wirebroker.client.requester import Requester, TopicMetadata, check_error_code, is_retriable
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import list_offsets as wire
from wirebroker.protocol.topics import TopicPartition, group_by_topic

START, END = -2, -1

_CONSUMER = -1
_ATTEMPTS, _BACKOFF_S = 4, 0.1  # A leader that was just named may not know of it yet.
_MAX_WAIT_S = 3


async def available_offsets(
    requester: Requester, topics: Iterable[TopicMetadata], *ends: int
) -> list[dict[TopicPartition, int]]:
    """For each of `ends`, leaving out the partitions whose leader is absent or silent."""
    led = group_by_topic(
        (each.leader_id, TopicPartition(topic.name or "", each.partition_index))
        for topic in topics
        for each in topic.partitions
        if each.leader_id >= 0
    )
    found: list[dict[TopicPartition, int]] = [{} for _ in ends]
    errors: list[ApiError] = []

    async def ask(leader: int, partitions: list[TopicPartition]) -> None:
        for _ in range(_ATTEMPTS):
            try:
                for end, offsets in zip(ends, found, strict=True):
                    await list_offsets(requester, leader, partitions, end, offsets)
                return
            except ApiError as error:
                if not is_retriable(error):
                    errors.append(error)
                    return
            await trio.sleep(_BACKOFF_S)

    with trio.move_on_after(min(requester.timeout_s, _MAX_WAIT_S)):
        async with trio.open_nursery() as nursery:
            for leader, partitions in led.items():
                nursery.start_soon(ask, leader, partitions)
    if errors:
        raise errors[0]
    return found


async def list_offsets(
    requester: Requester,
    leader: int,
    partitions: Iterable[TopicPartition],
    end: int,
    into: dict[TopicPartition, int],
    *,
    committed: bool = False,
) -> None:
    """Stores the offsets that came, and then raises for any that did not."""
    topics = [
        wire.ListOffsetsTopic(name, [wire.ListOffsetsPartition(i, timestamp=end) for i in indexes])
        for name, indexes in group_by_topic(partitions).items()
    ]
    request = wire.Request(_CONSUMER, int(committed), topics, requester.timeout_ms)
    answers = {
        TopicPartition(topic.name, each.partition_index): each
        for topic in (await requester.call(leader, request)).topics
        for each in topic.partitions
    }
    into.update(
        {
            topic_partition: each.offset
            for topic_partition, each in answers.items()
            if not each.error_code
        }
    )
    for topic_partition, each in answers.items():
        check_error_code(each.error_code, f"find the offsets of {topic_partition}")
