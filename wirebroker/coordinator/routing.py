"""Coordinator lookup: maps a key to a partition of an internal topic, and so to its leader."""

from array import array
from functools import lru_cache

from wirebroker.metadata.image import NO_LEADER, MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode


@lru_cache(maxsize=256)
def _java_hash(key: str) -> int:
    """The absolute value of Java's `String.hashCode`, so that keys map as Kafka's tools expect."""
    code = 0
    for unit in array("H", key.encode("utf-16"))[1:]:
        code = (31 * code + unit) & 0xFFFFFFFF
    return min(code, 2**32 - code) % 2**31


def partition_for(key: str, partition_count: int) -> int:
    return _java_hash(key) % partition_count


def coordinator_for(image: MetadataImage, topic: str, key: str) -> PartitionState:
    """The state of the partition that holds `key`. Its leader is the key's coordinator."""
    partitions = image.topics[topic].partitions if topic in image.topics else ()
    if not partitions:
        raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{topic} does not exist.")
    state = partitions[partition_for(key, len(partitions))]
    if state.leader == NO_LEADER:
        message = f"{topic}-{state.partition} has no leader."
        raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
    return state
