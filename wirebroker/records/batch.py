"""Record batch, format v2 (Kafka's DefaultRecordBatch).

A batch is a 61-byte header followed by its records, which are compressed together.
"""

import struct
from dataclasses import dataclass, field
from enum import IntEnum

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
PREFIX_BYTES = PREFIX.size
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


@dataclass(slots=True)
class BatchHeader:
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
    # Derived from those. They are not properties, because an append reads each several times.
    size: int = field(init=False)
    last_offset: int = field(init=False)
    codec: int = field(init=False)
    has_producer: bool = field(init=False)
    is_transactional: bool = field(init=False)
    is_control: bool = field(init=False)
    has_log_append_time: bool = field(init=False)

    def __post_init__(self) -> None:
        self.size = self.length + LOG_OVERHEAD_BYTES
        self.last_offset = self.base_offset + self.last_offset_delta
        self.codec = self.attributes & CODEC_MASK
        self.has_producer = self.producer_id > NO_PRODUCER
        self.is_transactional = self.attributes & TRANSACTIONAL != 0
        self.is_control = self.attributes & CONTROL != 0
        self.has_log_append_time = self.attributes & LOG_APPEND_TIME != 0

    @property
    def last_sequence(self) -> int:
        if self.base_sequence < 0:
            return -1
        return (self.base_sequence + self.last_offset_delta) % SEQUENCE_MODULUS

    def assign_offsets(self, base_offset: int, leader_epoch: int) -> bytes:
        """Set what the leader decides. Returns the bytes that replace the batch's first ones."""
        self.base_offset, self.leader_epoch = base_offset, leader_epoch
        self.last_offset = base_offset + self.last_offset_delta
        return PREFIX.pack(base_offset, self.length, leader_epoch)


def read_header(data: Bytes, position: int = 0) -> BatchHeader:
    return BatchHeader(*HEADER.unpack_from(data, position))


@dataclass(slots=True)
class Batch:
    header: BatchHeader
    data: memoryview  # The whole batch, including the header.

    @property
    def body(self) -> memoryview:
        return self.data[HEADER_BYTES:]

    def has_valid_crc(self) -> bool:
        return crc32c(self.data[CRC_COVERS_FROM:]) == self.header.crc


def assemble_batch(header: BatchHeader, body: Bytes) -> Batch:
    """Build a batch from a header and a body, computing its length and CRC."""
    data = bytearray(
        HEADER.pack(
            header.base_offset,
            HEADER_BYTES - LOG_OVERHEAD_BYTES + len(body),
            header.leader_epoch,
            header.magic,
            header.crc,
            header.attributes,
            header.last_offset_delta,
            header.base_timestamp,
            header.max_timestamp,
            header.producer_id,
            header.producer_epoch,
            header.base_sequence,
            header.record_count,
        )
    )
    data += body
    view = memoryview(data)
    view[_CRC_POSITION:CRC_COVERS_FROM] = crc32c(view[CRC_COVERS_FROM:]).to_bytes(4)
    return Batch(read_header(data), view)
