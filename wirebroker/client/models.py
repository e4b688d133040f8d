"""The client's arguments and results. A field is None if no broker can report it now."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from wirebroker.protocol.topics import TopicPartition

RecordHeader = tuple[str, bytes | None]
RecordState = Literal["committed", "aborted", "open"]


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


class Position(NamedTuple):
    topic: str
    partition: int
    offset: int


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
