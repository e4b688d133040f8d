"""Batches and records as lines: for people, or as JSON for scripts."""

import json
from base64 import b64encode
from typing import NamedTuple

from wirebroker.cli.text import format_time, printable, quoted
from wirebroker.coordinator.groups.shard import SERDE as GROUP_FORMATS
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Struct
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, TopicPartition
from wirebroker.records.batch import BatchHeader, Codec
from wirebroker.records.decoder import DecodedRecord
from wirebroker.txn.records import SERDE as TRANSACTION_FORMATS
from wirebroker.txn.records import StoredTransaction
from wirebroker.txn.transaction import TransactionState

Fields = dict[str, object]

_FORMATS = {OFFSETS_TOPIC: GROUP_FORMATS, TRANSACTIONS_TOPIC: TRANSACTION_FORMATS}
_CODECS = {codec.value: codec.name.lower() for codec in Codec}
_STATES = {state.value: state.name for state in TransactionState}
_OUTCOMES = {0: "abort", 1: "commit"}


class BatchLocation(NamedTuple):
    partition: TopicPartition | None
    path: str
    position: int


class TextOutput:
    def __init__(self) -> None:
        self._path = ""

    def _announce(self, place: BatchLocation) -> None:
        if place.path != self._path:
            self._path = place.path
            print(printable(place.path))

    def batch(self, place: BatchLocation, header: BatchHeader) -> None:
        self._announce(place)
        words = [
            f"batch {header.base_offset}-{header.last_offset} byte={place.position}",
            f"size={header.size} records={header.record_count} leader_epoch={header.leader_epoch}",
        ]
        if header.codec:
            words.append(f"codec={_CODECS.get(header.codec, header.codec)}")
        if header.has_producer:
            words.append(f"producer={header.producer_id} epoch={header.producer_epoch}")
        if header.base_sequence >= 0:
            words.append(f"sequence={header.base_sequence}")
        if header.is_transactional:
            words.append("transactional")
        if header.has_log_append_time:
            words.append("log_append_time")
        print(" ", *words)

    def record(self, place: BatchLocation, header: BatchHeader, record: DecodedRecord) -> None:
        if header.is_control:
            words = [f"{name}={value}" for name, value in _marker(record).items()]
        elif decoded := _decoded(place, record):
            key, value = (
                json.dumps(decoded[each], ensure_ascii=False) for each in ("key", "value")
            )
            words = [printable(f"{decoded['kind']} key={key} value={value}")]
        else:
            words = [f"key={quoted(record.key)} value={quoted(record.value)}"]
        words += [f"header {quoted(name)}={quoted(value)}" for name, value in record.headers]
        print(f"    {record.offset} {format_time(record.timestamp)} {' '.join(words)}")

    def damage(self, place: BatchLocation, reason: str) -> None:
        self._announce(place)
        print(printable(f"  damage at byte {place.position}: {reason}"))


class JsonLinesOutput:
    def batch(self, place: BatchLocation, header: BatchHeader) -> None:
        fields: Fields = {
            "file": place.path,
            "byte": place.position,
            "size": header.size,
            "base_offset": header.base_offset,
            "last_offset": header.last_offset,
            "records": header.record_count,
            "leader_epoch": header.leader_epoch,
            "codec": _CODECS.get(header.codec, header.codec),
            "producer_id": header.producer_id,
            "producer_epoch": header.producer_epoch,
            "base_sequence": header.base_sequence,
            "transactional": header.is_transactional,
            "control": header.is_control,
            "log_append_time": header.has_log_append_time,
        }
        self._print("batch", place, fields)

    def record(self, place: BatchLocation, header: BatchHeader, record: DecodedRecord) -> None:
        fields: Fields = {"offset": record.offset, "timestamp": record.timestamp}
        if header.is_control:
            self._print("marker", place, fields | _marker(record))
            return
        fields |= {"key": _plain(record.key), "value": _plain(record.value)}
        fields["headers"] = _plain(record.headers)
        if decoded := _decoded(place, record):
            fields["decoded"] = decoded
        self._print("record", place, fields)

    def damage(self, place: BatchLocation, reason: str) -> None:
        self._print(
            "damage", place, {"file": place.path, "byte": place.position, "problem": reason}
        )

    @staticmethod
    def _print(kind: str, place: BatchLocation, fields: Fields) -> None:
        topic, partition = place.partition or (None, None)
        print(json.dumps({"type": kind, "topic": topic, "partition": partition, **fields}))


def _marker(record: DecodedRecord) -> Fields:
    kind, epoch = (record.key or b"")[2:4], (record.value or b"")[2:6]
    return {
        "marker": _OUTCOMES.get(int.from_bytes(kind), int.from_bytes(kind)),
        "coordinator_epoch": int.from_bytes(epoch, signed=True),
    }


def _decoded(place: BatchLocation, record: DecodedRecord) -> Fields | None:
    """None unless it is a coordinator's record of a kind that is known here."""
    formats = _FORMATS.get(place.partition.topic) if place.partition else None
    if formats is None:
        return None
    try:
        key, value, _ = formats.decode(record.key, record.value)
    except MalformedMessage:
        return None
    kind = type(key).__name__.removesuffix("Key")
    return {"kind": kind, "key": _plain(key), "value": _plain(value)}


def _plain(value: object) -> object:
    """As JSON can hold it. Bytes are text if they are UTF-8."""
    if isinstance(value, Struct):
        fields = {field.name: _plain(getattr(value, field.name)) for field in value.FIELDS}
        if isinstance(value, StoredTransaction):
            status = value.transaction_status
            fields["transaction_status"] = _STATES.get(status, status)
        return fields
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, bytes | memoryview):
        try:
            return str(value, "utf-8")
        except UnicodeDecodeError:
            return {"base64": b64encode(value).decode()}
    return value
