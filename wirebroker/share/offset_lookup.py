"""Looks up a share group's initial offset and the latest offset, with ListOffsets to the leader."""

import re
from collections.abc import Iterable

from wirebroker.metadata.image import MetadataImage
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import list_offsets as wire
from wirebroker.protocol.topics import TopicPartition, group_by_topic

LATEST, _EARLIEST = -1, -2
_CONSUMER = -1
_MS_PER_UNIT = {"D": 86_400_000, "H": 3_600_000, "M": 60_000, "S": 1000}


async def look_up(
    peers: Peers, image: MetadataImage, partitions: Iterable[TopicPartition], timestamp: int
) -> dict[TopicPartition, int | ApiError]:
    found: dict[TopicPartition, int | ApiError] = {}
    for leader, led in group_by_topic((image.partition(*p).leader, p) for p in partitions).items():
        asked = ((topic, wire.ListOffsetsPartition(n, timestamp=timestamp)) for topic, n in led)
        topics = [wire.ListOffsetsTopic(*each) for each in group_by_topic(asked).items()]
        try:
            response = await peers.call(leader, wire.Request(_CONSUMER, topics=topics))
        except ApiError as error:
            found |= dict.fromkeys(led, ApiError(ErrorCode.LEADER_NOT_AVAILABLE, error.message))
            continue
        for topic in response.topics:
            for each in topic.partitions:
                failure = ApiError(ErrorCode(each.error_code)) if each.error_code else None
                found[TopicPartition(topic.name, each.partition_index)] = failure or each.offset
    return found


async def first_offset(
    peers: Peers, image: MetadataImage, partition: TopicPartition, strategy: str, now_ms: int
) -> int:
    """The initial start offset under `strategy`, a value of share.auto.offset.reset."""

    async def at(timestamp: int) -> int:
        found = (await look_up(peers, image, [partition], timestamp))[partition]
        if isinstance(found, ApiError):
            raise found
        return found

    if strategy == "earliest":
        return await at(_EARLIEST)
    end = await at(LATEST)
    if strategy == "latest":
        return end
    recent = await at(int(max(now_ms - _duration_ms(strategy.partition(":")[2]), 0)))
    return end if recent < 0 else recent


def _duration_ms(text: str) -> float:
    """Parse an ISO 8601 duration that config validation has already accepted."""
    parts = re.findall(r"([\d.]+)([DHMS])", text.upper().replace(",", "."))
    return sum(float(number) * _MS_PER_UNIT[unit] for number, unit in parts)
