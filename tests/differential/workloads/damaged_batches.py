"""Produce, with every kind of damaged or forbidden batch. What is accepted is read back."""

import struct
import zlib
from dataclasses import replace

import lz4.frame

from tests.differential.actors import logs, topics
from tests.differential.batches import (
    CONTROL,
    DELETE_HORIZON,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    Batch,
    Record,
    sized,
    varint,
)
from tests.differential.compression import CODECS
from tests.differential.workloads import story
from wirebroker.protocol.messages import produce

_THREE = (Record(), Record(b"second"), Record(b"third", headers=[(b"h", b"v")]))
_RECORD_START = b"\0" + varint(0) + varint(0)  # Attributes, timestamp delta and offset delta.
_NULL = varint(-1)


def _flip(place):
    return lambda data: data[:place] + bytes([data[place] ^ 0x55]) + data[place:][1:]


def _with_length(change):
    return lambda data: data[:8] + struct.pack(">i", change(len(data) - 12)) + data[12:]


def _one_record(encoded):
    return {"records": [Record()], "edit_records": lambda _: encoded}


def _old_message(magic):
    body = bytes([magic, 0]) + bytes(8 * magic) + struct.pack(">ii", -1, 60) + bytes(60)
    return lambda _: struct.pack(">qiI", 0, len(body) + 4, zlib.crc32(body)) + body


_HEADER_DAMAGE = {
    "wrong CRC": {"edit_batch": _flip(18)},
    "payload changed under its CRC": {"edit_batch": _flip(-1)},
    "no bytes": {"edit_batch": lambda _: b""},
    "cut within the length": {"edit_batch": lambda data: data[:10]},
    "cut before the magic": {"edit_batch": lambda data: data[:14]},
    "cut within the header": {"edit_batch": lambda data: data[:40]},
    "cut by a byte": {"edit_batch": lambda data: data[:-1]},
    "two batches": {"edit_batch": lambda data: data + data},
    "a few bytes after it": {"edit_batch": lambda data: data + b"abc"},
    "half a batch after it": {"edit_batch": lambda data: data + data[:40]},
    "zeros after it": {"edit_batch": lambda data: data + bytes(40)},
    "negative length": {"edit_batch": _with_length(lambda _: -1)},
    "zero length": {"edit_batch": _with_length(lambda _: 0)},
    "length below a header's": {"edit_batch": lambda data: _with_length(lambda _: 30)(data)[:42]},
    "length one short": {"edit_batch": _with_length(lambda length: length - 1)},
    "huge length": {"edit_batch": _with_length(lambda _: 2**31 - 1)},
    "message format 0": {"edit_batch": _old_message(0)},
    "message format 1": {"edit_batch": _old_message(1)},
    "magic 1": {"magic": 1},
    "magic 3": {"magic": 3},
    "negative magic": {"magic": -1},
    "no records": {"records": []},
    "no records, but a last offset": {"records": [], "last_offset_delta": 0},
    "count too low": {"count": 2},
    "count too high": {"count": 4},
    "negative count": {"count": -1},
    "negative last offset": {"last_offset_delta": -2},
    "last offset too high": {"last_offset_delta": 7},
    "fewer records than announced": {"count": 4, "last_offset_delta": 3},
    "more records than announced": {"count": 2, "last_offset_delta": 1},
    "two billion announced": {"count": 2**31 - 1, "last_offset_delta": 2**31 - 2},
    "base offset set": {"base_offset": 9},
    "negative base offset": {"base_offset": -1},
    "control batch": {"flags": CONTROL},
    "transactional without an id": {"flags": TRANSACTIONAL},
    "stamped by the client": {"flags": LOG_APPEND_TIME},
    "delete horizon": {"flags": DELETE_HORIZON},
    "unknown attribute": {"flags": 0x100},
    "unknown codec": {"flags": 7},
    "producer id without a sequence": {"producer_id": 5_000_001, "epoch": 0},
    "producer id without an epoch": {"producer_id": 5_000_002, "sequence": 0},
    "sequence without a producer id": {"epoch": 0, "sequence": 0},
    "producer id below -1": {"producer_id": -2, "epoch": 0, "sequence": 0},
}
_RECORD_DAMAGE = {
    "last record cut": {"edit_records": lambda data: data[:-2]},
    "bytes after the last record": {"edit_records": lambda data: data + b"\0"},
    "offsets out of order": {"records": [Record(offset_delta=n) for n in (1, 0, 2)]},
    "offsets with a gap": {"records": [Record(offset_delta=n) for n in (0, 1, 5)]},
    "offsets repeated": {"records": [Record(offset_delta=0)] * 3},
    "record attributes set": {"records": [Record(attributes=0x41)]},
    "null header key": {"records": [Record(headers=[(None, b"v")])]},
    "header key not UTF-8": {"records": [Record(headers=[(b"\xff\xfe", b"v")])]},
    "empty record": _one_record(varint(0)),
    "negative record length": _one_record(varint(-3) + _RECORD_START + _NULL * 2 + varint(0)),
    "record longer than its fields": _one_record(sized(_RECORD_START + _NULL * 2 + bytes(3))),
    # Compressed, this gets past Kafka, which stores a batch that no consumer can read. We refuse.
    "record shorter than its fields": {
        **_one_record(varint(4) + _RECORD_START + _NULL * 2 + b"\0"),
        "codec": "none",
    },
    "key past the record's end": _one_record(sized(_RECORD_START + varint(50) + b"key")),
    "value past the record's end": _one_record(sized(_RECORD_START + _NULL + varint(50) + b"v")),
    "key length below -1": _one_record(sized(_RECORD_START + varint(-7) + _NULL + varint(0))),
    "negative header count": _one_record(sized(_RECORD_START + _NULL * 2 + varint(-1))),
    "missing headers": _one_record(sized(_RECORD_START + _NULL * 2 + varint(2))),
    "endless varint": _one_record(b"\xff" * 12),
    "endless timestamp": _one_record(sized(b"\0" + b"\xff" * 12)),
}
_PAYLOAD_DAMAGE = {
    "no payload": {"edit_payload": lambda _: b""},
    "not compressed at all": {"edit_payload": lambda _: b"\xff plain text, of some length"},
    "first byte changed": {"edit_payload": _flip(0)},
    "cut in half": {"edit_payload": lambda data: data[: len(data) // 2]},
}


def _try(duel, topic, batch):
    answer = logs.write(duel, topic, batch, version=duel.version(produce, first=7))
    if not answer.error_code:
        duel.ask(logs.fetching(logs.cursor(topic, offset=answer.base_offset)), 12)


def _try_each(duel, damage, codecs):
    topic = topics.create(duel)
    for note, fields in damage.items():
        for codec in codecs:
            _try(duel, topic, replace(Batch(_THREE, codec, note=note), **fields))
    logs.look_up(duel, topic, logs.LATEST)


@story
def headers(duel):
    _try_each(duel, _HEADER_DAMAGE, ["none", duel.pick(*list(CODECS)[1:])])


@story
def records(duel):
    _try_each(duel, _RECORD_DAMAGE, ["none", *duel.some(list(CODECS)[1:], 2, least=2)])


@story
def payloads(duel):
    _try_each(duel, _PAYLOAD_DAMAGE, CODECS)


@story
def lz4_blocks(duel):
    topic = topics.create(duel)
    for linked in (True, False):
        large = Batch([Record(value=b"0123456789" * 20_000)], note=f"linked={linked}")
        frame = lz4.frame.compress(large.payload(), block_linked=linked)
        _try(duel, topic, replace(large, codec="lz4", edit_payload=lambda _, frame=frame: frame))
