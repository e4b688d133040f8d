"""What has been recorded of clients' traffic. A finding is a pure function of this."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from wirebroker.devtools.control.diagnostics.bounded import BoundedDict, OffsetRanges
from wirebroker.devtools.control.diagnostics.group_history import GroupHistory
from wirebroker.devtools.control.diagnostics.transaction_history import Place, TransactionHistory
from wirebroker.host.machine import Clock

MAX_ENTRIES = 1000
MAX_PARTITIONS = 10_000


def name_of(place: Place) -> str:
    return f"{place[0]}-{place[1]}"


@dataclass(slots=True)
class Writes:
    """Of one family of clients, to one topic."""

    client_id: str
    acks: int | None = None  # If it has ever been below all.
    plain_batches: int = 0  # With acks=all, and no producer id.


class KeyPlace(NamedTuple):
    client_id: str
    partition: int
    broker: int
    connection: int

    def is_from_another_client(self, other: "KeyPlace") -> bool:
        """Clients may share an id, but each has one connection to a broker."""
        has_own_connection = self.broker == other.broker and self.connection != other.connection
        return self.client_id != other.client_id or has_own_connection


@dataclass(slots=True)
class TopicLoad:
    partition_count: int
    client_id: str = ""  # The latest to write.
    batches: int = 0
    records: Counter[int] = field(default_factory=Counter)  # By partition.
    keys: BoundedDict[bytes, KeyPlace] = field(
        default_factory=lambda: BoundedDict(200)
    )  # A sample.
    split_key: tuple[bytes, KeyPlace, KeyPlace] | None = None
    ignores_keys: bool = False  # One client has sent a key to two partitions, so it means to.


@dataclass(slots=True)
class Duplicates:
    client_id: str
    first_offsets: tuple[int, int]  # Of the first record that was stored twice.
    records: int = 0


@dataclass(slots=True)
class ShortLived:
    """Connections in a row that each did a little, and then closed."""

    client_id: str
    in_a_row: int = 0
    most: int = 0


@dataclass(slots=True)
class Reads:
    """Of one client id, from one partition."""

    # All that it may have been sent. The next two have only what it surely was.
    sent: OffsetRanges = field(default_factory=lambda: OffsetRanges(may_grow=True))
    sure_end: int = 0
    sent_uncommitted: OffsetRanges = field(default_factory=lambda: OffsetRanges(may_grow=False))
    last_ms: int = 0  # When it was last sent records.
    resuming_group: str | None = None  # It has just looked up this group's offset.

    def confirm(self, sent: range, *, is_committed: bool) -> None:
        self.sure_end = max(self.sure_end, sent.stop)
        if not is_committed:
            self.sent_uncommitted.add(sent.start, sent.stop)


@dataclass(slots=True)
class Commit:
    """A group's offset in one partition."""

    client_id: str
    offset: int
    since_ms: int
    repeats: int = 0  # Commits of this same offset.
    restarts: int = 0  # Consumers that looked it up, and were sent records from it.


class Skip(NamedTuple):
    client_id: str
    committed: int
    skipped: range


@dataclass(slots=True)
class Rereads:
    client_id: str
    offset: int
    count: int


class Rejoin(NamedTuple):
    client_id: str
    time_ms: int


class Observations:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.groups = GroupHistory(clock)
        self.transactions = TransactionHistory(clock)
        self.writes = BoundedDict[tuple[str, str], Writes](MAX_ENTRIES)  # By family and topic.
        self.loads = BoundedDict[str, TopicLoad](MAX_ENTRIES // 4)
        self.duplicates = BoundedDict[Place, Duplicates](MAX_ENTRIES)
        self.short_producers = BoundedDict[str, ShortLived](MAX_ENTRIES)  # By family.
        self.short_consumers = BoundedDict[str, ShortLived](MAX_ENTRIES)
        self.reads = BoundedDict[tuple[Place, str], Reads](MAX_PARTITIONS)  # With the client id.
        self.all_reads = BoundedDict[Place, OffsetRanges](MAX_PARTITIONS)
        self.commits = BoundedDict[tuple[str, Place], Commit](MAX_PARTITIONS)  # With the group.
        self.skips = BoundedDict[tuple[str, Place], Skip](MAX_ENTRIES)
        self.rereads = BoundedDict[tuple[Place, str], Rereads](MAX_ENTRIES)  # With the family.
        self.rejoins = BoundedDict[str, deque[Rejoin]](MAX_ENTRIES)  # By group.
        self.auto_created: deque[tuple[str, str]] = deque(maxlen=100)  # A topic, and who asked.
