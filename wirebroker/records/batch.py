"""Record batch, format v2 (Kafka's DefaultRecordBatch).

A batch is a 61-byte header followed by its records, which are compressed together.
"""

import struct
from enum import IntEnum
from typing import NamedTuple

from crc32c import crc32c

from wirebroker.host.disk import Bytes

MAGIC = 2
NO_PRODUCER = -1
NO_TIMESTAMP = -1
NO_LEADER_EPOCH = -1
SEQUENCE_MODULUS = 2**31

HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = HEADER.size
# The CRC excludes base offset, length and leader epoch, so setting them needs no new CRC.
PREFIX = struct.Struct(">qii")
LOG_OVERHEAD_BYTES = 12  # The base offset and length fields, which `length` does not count.
_CRC_POSITION, CRC_COVERS_FROM = 17, 21

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40


class Codec(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class BatchHeader(NamedTuple):
    base_offset: int = 0
    length: int = 0
    leader_epoch: int = NO_LEADER_EPOCH
    magic: int = MAGIC
    crc: int = 0
    attributes: int = 0
    last_offset_delta: int = 0
    base_timestamp: int = NO_TIMESTAMP
    max_timestamp: int = NO_TIMESTAMP
    producer_id: int = NO_PRODUCER
    producer_epoch: int = -1
    base_sequence: int = -1
    record_count: int = 0

    @property
    def size(self) -> int:
        return self.length + LOG_OVERHEAD_BYTES

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def last_sequence(self) -> int:
        if self.base_sequence < 0:
            return -1
        return (self.base_sequence + self.last_offset_delta) % SEQUENCE_MODULUS

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK

    @property
    def has_producer(self) -> bool:
        return self.producer_id > NO_PRODUCER

    @property
    def is_transactional(self) -> bool:
        return self.attributes & TRANSACTIONAL != 0

    @property
    def is_control(self) -> bool:
        return self.attributes & CONTROL != 0

    @property
    def has_log_append_time(self) -> bool:
        return self.attributes & LOG_APPEND_TIME != 0

    def with_offset_and_epoch(self, base_offset: int, leader_epoch: int) -> "BatchHeader":
        return tuple.__new__(BatchHeader, (base_offset, self[1], leader_epoch, *self[3:]))


def read_header(data: Bytes, position: int = 0) -> BatchHeader:
    return tuple.__new__(BatchHeader, HEADER.unpack_from(data, position))


class Batch(NamedTuple):
    header: BatchHeader
    data: memoryview  # The whole batch, including the header.

    @property
    def body(self) -> memoryview:
        return self.data[HEADER_BYTES:]

    def has_valid_crc(self) -> bool:
        return crc32c(self.data[CRC_COVERS_FROM:]) == self.header.crc


def assemble_batch(header: BatchHeader, body: Bytes) -> Batch:
    """Build a batch from a header and a body, computing its length and CRC."""
    header = header._replace(length=HEADER_BYTES - LOG_OVERHEAD_BYTES + len(body))
    data = bytearray(HEADER.pack(*header))
    data += body
    view = memoryview(data)
    view[_CRC_POSITION:CRC_COVERS_FROM] = crc32c(view[CRC_COVERS_FROM:]).to_bytes(4)
    return Batch(read_header(data), view)
