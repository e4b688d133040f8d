"""The client's arguments and results. A field is None if no broker can report it now."""

import json
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from wirebroker.client.json_numbers import mark_numbers, restore_numbers
from wirebroker.protocol.topics import TopicPartition

RecordHeader = tuple[str, bytes | None]
RecordState = Literal["committed", "aborted", "open"]

_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Broker(NamedTuple):
    id: int
    host: str
    port: int
    rack: str | None
    is_controller: bool  # A KRaft cluster names any one broker here.


class Partition(NamedTuple):
    index: int  # type: ignore[assignment]  # It hides tuple.index.
    leader: int | None
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    start_offset: int | None
    end_offset: int | None


class Topic(NamedTuple):
    name: str
    is_internal: bool
    partitions: tuple[Partition, ...]
    id: str  # A topic that is deleted and created again has another.


class Setting(NamedTuple):
    value: str | None
    is_default: bool  # False if it was set on the topic itself.


class NewRecord(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[RecordHeader] = ()
    partition: int | None = None
    timestamp: int | None = None  # In milliseconds since 1970.


class Encoding(NamedTuple):
    """The subjects under which records' JSON is encoded."""

    subject: str | None = None  # Of the value.
    key_subject: str | None = None
    version: int | None = None  # Of `subject`. By default the latest.
    message: str | None = None  # Of a Protobuf `subject`. By default its first.


class Position(NamedTuple):
    topic: str
    partition: int
    offset: int


class Decoded(NamedTuple):
    """A key or value in the schema registry's wire format."""

    value: Any  # As JSON. None if there is an `error`.
    subject: str | None = None
    version: int | None = None
    schema_id: int | None = None
    schema_type: str | None = None
    error: str | None = None


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[RecordHeader, ...]
    state: RecordState

    @property
    def size(self) -> int:
        """Of its key, value and headers."""
        of_headers = sum(len(name) + len(value or b"") for name, value in self.headers)
        return len(self.key or b"") + len(self.value or b"") + of_headers

    def json(self) -> Any:
        """Its decoded value if it has one, or else its value parsed as JSON. A null is None."""
        try:
            if self.decoded and self.decoded.error:
                raise ValueError(self.decoded.error)
            if self.decoded:
                return self.decoded.value
            return None if self.value is None else json.loads(self.value)
        except ValueError as error:
            where = f"offset {self.offset} of {self.topic}-{self.partition}"
            raise ValueError(
                f"The value at {where}, {self.value!r:.60}, is not JSON: {error}"
            ) from None

    # These are not in the tuple, since programs unpack its eight fields.

    @property
    def decoded(self) -> Decoded | None:
        """Its value, if that carries a schema id and was read with a registry."""
        return None

    @property
    def decoded_key(self) -> Decoded | None:
        return None


class RecordWithSchema(Record):
    decoded: Decoded | None = None
    decoded_key: Decoded | None = None
    _decoded_size = 0

    @classmethod
    def of(cls, record: Record, value: Decoded | None, key: Decoded | None, size: int) -> Self:
        extended = cls._make(record)
        extended.decoded, extended.decoded_key, extended._decoded_size = value, key, size
        return extended

    @property
    def size(self) -> int:
        """With an estimate for what was decoded."""
        return super().size + self._decoded_size

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"decoded": self.decoded, "decoded_key": self.decoded_key}

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={each!r}' for name, each in self._asdict().items())})"


def readable(data: bytes | None, decoded: Decoded | None) -> bytes:
    """A key or value as JSON if it was decoded, and else as it is."""
    if decoded is None or decoded.error:
        return data or b""
    return restore_numbers(_compact_json(_marked(decoded))).encode(errors="backslashreplace")


def decoded_to_json(decoded: Decoded) -> dict[str, Any]:
    """For `json.dumps`, and then `restore_numbers`."""
    return decoded._asdict() | {"value": _marked(decoded)}


def _marked(decoded: Decoded) -> Any:
    return mark_numbers(decoded.value) if decoded.schema_type == "JSON" else decoded.value


def bytes_to_json(data: bytes | None) -> object:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(data or b"").decode()}


class Page(NamedTuple):
    records: list[Record]
    next_offset: int
    start_offset: int
    end_offset: int  # As far as this reader may go: for committed records, the last stable offset.


class Member(NamedTuple):
    id: str
    client_id: str
    host: str
    assignment: tuple[TopicPartition, ...]


class GroupOffset(NamedTuple):
    topic: str
    partition: int
    committed: int | None  # None: assigned, with no commit yet. Of a share group, its start offset.
    end: int | None
    lag: int | None


class Group(NamedTuple):
    id: str
    kind: str  # classic, consumer, share or streams.
    state: str
    members: tuple[Member, ...] = ()
    offsets: tuple[GroupOffset, ...] = ()
    lag: int | None = None  # The sum over the partitions whose lag is known.


class OffsetReset(NamedTuple):
    topic: str
    partition: int
    before: int | None  # None if the group had no offset there.
    after: int


class Transaction(NamedTuple):
    id: str
    producer_id: int
    state: str
    start_time_ms: int
    timeout_ms: int
    partitions: tuple[TopicPartition, ...]
