"""Builds and reads v2 record batches, independently of wirebroker/records."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crc32c import crc32c

from tests.differential.compression import CODECS, decompress
from wirebroker.protocol.schema import Field, Struct

LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x08, 0x10, 0x20, 0x40

# Long past, so that no producer's time is taken for a broker's clock.
PAST_MS = 1_600_000_000_000
FAR_FUTURE_MS = 7_000_000_000_000

_PREFIX = struct.Struct(">qiibI")  # Up to the CRC, which covers all that follows it.
_HEADER = struct.Struct(">hiqqqhii")
_UNCOUNTED_BYTES = 12  # The base offset and the length itself.


def varint(number):
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


@dataclass(frozen=True)
class Record:
    key: bytes | None = b"key"
    value: bytes | None = b"value"
    timestamp: int = PAST_MS
    headers: Sequence[tuple[bytes | None, bytes | None]] = ()
    offset_delta: int | None = None  # None: its place in the batch.
    attributes: int = 0

    def encode(self, place, base_timestamp):
        delta = place if self.offset_delta is None else self.offset_delta
        body = bytes([self.attributes]) + varint(self.timestamp - base_timestamp) + varint(delta)
        body += sized(self.key) + sized(self.value) + varint(len(self.headers))
        return sized(body + b"".join(sized(key) + sized(value) for key, value in self.headers))


@dataclass(frozen=True, repr=False)
class Batch:
    """Stands in a request for its bytes, which differ between brokers as producer ids do.

    A header field left at None gets its true value. The three edits are made in turn: to the
    records, to their compressed form, and to the whole batch once its CRC is set.
    """

    records: Sequence[Record] = (Record(),)
    codec: str = "none"
    flags: int = 0
    producer_id: int = -1
    epoch: int = -1
    sequence: int = -1
    base_offset: int = 0
    leader_epoch: int = -1
    magic: int = 2
    count: int | None = None
    last_offset_delta: int | None = None
    max_timestamp: int | None = None
    edit_records: Callable[[bytes], bytes] = bytes
    edit_payload: Callable[[bytes], bytes] = bytes
    edit_batch: Callable[[bytes], bytes] = bytes
    note: str = ""

    def __repr__(self):
        shown = {
            name: value
            for name, value in vars(self).items()
            if value != getattr(Batch, name) and not callable(value) and name != "records"
        }
        return f"Batch({len(self.records)} records, {shown})"

    def payload(self):
        plain = b"".join(r.encode(place, self._times()[0]) for place, r in enumerate(self.records))
        return self.edit_payload(CODECS[self.codec].compress(self.edit_records(plain)))

    def encode(self):
        count = len(self.records)
        checked = _HEADER.pack(
            CODECS[self.codec].id | self.flags,
            count - 1 if self.last_offset_delta is None else self.last_offset_delta,
            self._times()[0],
            max(self._times()) if self.max_timestamp is None else self.max_timestamp,
            self.producer_id,
            self.epoch,
            self.sequence,
            count if self.count is None else self.count,
        )
        checked += self.payload()
        length = _PREFIX.size - _UNCOUNTED_BYTES + len(checked)
        prefix = (self.base_offset, length, self.leader_epoch, self.magic, crc32c(checked))
        return self.edit_batch(_PREFIX.pack(*prefix) + checked)

    def _times(self):
        return [record.timestamp for record in self.records] or [PAST_MS]


class StoredBatch(Struct):
    """A fetched batch, as fields to compare."""

    FIELDS = tuple(
        Field(name, "stored")
        for name in (
            *("base_offset", "leader_epoch", "magic", "crc_is_right", "attributes"),
            *("last_offset_delta", "base_timestamp", "max_timestamp", "producer_id"),
            *("producer_epoch", "base_sequence", "count", "plain_records", "is_as_sent"),
        )
    )

    def __init__(self, data, sent_payloads):
        base_offset, _, leader_epoch, magic, crc = _PREFIX.unpack_from(data)
        header = _HEADER.unpack_from(data, _PREFIX.size)
        payload = data[_PREFIX.size + _HEADER.size :]
        # What a broker compresses anew need not match byte for byte: only what it holds must.
        is_as_sent = payload in sent_payloads
        plain = payload if is_as_sent else decompress(header[0] & 7, payload)
        crc_is_right = crc == crc32c(data[_PREFIX.size :])
        values = (base_offset, leader_epoch, magic, crc_is_right, *header, plain, is_as_sent)
        for field, value in zip(self.FIELDS, values, strict=True):
            setattr(self, field.name, value)

    @property
    def next_offset(self):
        return self.base_offset + self.last_offset_delta + 1


class StoredRecords(Struct):
    FIELDS = (Field("batches", StoredBatch, array=True), Field("cut_off_bytes", "int32"))

    def __init__(self, data, sent_payloads):
        self.batches = []
        while len(data) >= _UNCOUNTED_BYTES:
            size = _UNCOUNTED_BYTES + int.from_bytes(data[8:_UNCOUNTED_BYTES])
            if size > len(data):
                break
            self.batches.append(StoredBatch(data[:size], sent_payloads))
            data = data[size:]
        self.cut_off_bytes = len(data)
