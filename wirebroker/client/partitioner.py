"""The partition that a producer picks for a key. Java and librdkafka pick different ones."""

import struct
from typing import Literal
from zlib import crc32

Partitioner = Literal["murmur2", "crc32"]  # The defaults of Java, and of librdkafka.

_SEED, _MULTIPLIER, _MASK = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def partition_for_key(key: bytes, partitions: int, partitioner: Partitioner = "murmur2") -> int:
    return (crc32(key) if partitioner == "crc32" else _murmur2(key) & 0x7FFFFFFF) % partitions


def _murmur2(data: bytes) -> int:
    whole = len(data) - len(data) % 4
    state = _SEED ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * _MULTIPLIER & _MASK
        state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _MASK
    if tail := data[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * _MULTIPLIER & _MASK
    state = (state ^ state >> 13) * _MULTIPLIER & _MASK
    return state ^ state >> 15
