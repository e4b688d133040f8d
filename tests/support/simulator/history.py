"""What happened in a run: what was committed, what clients did, and what they were told."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from tests.support.batches import batches_in


class Invariant(Enum):
    NO_LOSS = "no loss"
    ONE_HISTORY = "one history"
    NO_DUPLICATE = "no duplicate, no stranger"
    NO_SKIP = "no skip, no step back"
    WHOLE_TRANSACTIONS = "whole transactions"
    MARKS = "marks"
    PROGRESS = "progress"
    REPLICAS_AGREE = "replicas agree"
    EPOCHS_AGREE = "leader epochs agree"
    NO_COMMITTED_CUT = "no committed record is truncated"


class Violation(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant.value}: {detail}")
        self.invariant = invariant


class Lane(NamedTuple):
    """A partition of one life of a topic."""

    topic: str
    partition: int
    topic_id: bytes

    def __str__(self):
        return f"{self.topic}-{self.partition}"


class Entry(NamedTuple):
    """A record or a marker, with all that compaction leaves as it was."""

    key: bytes | None
    value: bytes | None
    timestamp: int
    leader_epoch: int
    transaction_of: int | None  # The producer's id, in a transaction.
    producer_epoch: int
    commits: bool | None  # None unless it is a marker.

    @property
    def is_marker(self):
        return self.commits is not None


def entries_in(data, first=0, end=2**63):
    """By offset, and the offset after the last whole batch. Looks at those from `first` on."""
    entries, position, next_offset = {}, 0, first
    while position + 61 <= len(data):
        size = 12 + int.from_bytes(data[position + 8 : position + 12])
        base = int.from_bytes(data[position : position + 8])
        after = base + int.from_bytes(data[position + 23 : position + 27]) + 1
        if position + size > len(data) or base >= end:
            break
        if after > first:
            decoded = _decode(bytes(data[position : position + size]))
            entries.update(each for each in decoded if first <= each[0] < end)
            next_offset = after
        position += size
    return entries, next_offset


@lru_cache(maxsize=2048)
def _decode(data):
    (batch,) = batches_in(data)
    owner = batch.producer_id if batch.is_transactional else None
    origin = batch.leader_epoch, owner, batch.producer_epoch
    return [
        (r.offset, Entry(r.key, r.value, r.timestamp, *origin, commits))
        for r in batch
        for commits in [r.key[3] == 1 if batch.is_control_batch else None]
    ]


def fates(entries):
    """For each record's offset: True if it counts, False if aborted, None while that is open."""
    found, outcomes = {}, {}
    for offset, entry in sorted(entries.items(), reverse=True):
        if entry.is_marker:
            outcomes[entry.transaction_of] = entry.commits
        else:
            found[offset] = entry.transaction_of is None or outcomes.get(entry.transaction_of)
    return found


class Outcome(Enum):
    UNKNOWN = auto()
    DONE = auto()
    REFUSED = auto()


@dataclass
class Write:
    """One record. Its value is unique, or else it is the only tombstone of its key."""

    lane: Lane
    key: bytes
    value: bytes | None
    timestamp: int
    order: tuple | None  # An idempotent producer's id and epoch, then the sequence.
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None


@dataclass
class Transaction:
    number: int  # Also the offset that it commits for its group.
    writes: list[Write] = field(default_factory=list)
    has_offsets: bool = False
    commit: Outcome = Outcome.REFUSED  # Until it has been asked for.


class Poll(NamedTuple):
    lane: Lane
    reads_committed: bool
    offsets: range  # What the consumer moved over.
    delivered: dict[int, Entry]
    committed_end: int  # At that time.


@dataclass
class Commits:
    """Of one group's offset for one partition."""

    last_done: int = -1
    unknown: set[int] = field(default_factory=set)


class History:
    def __init__(self):
        self.committed = defaultdict(dict)  # By lane and offset: all that a watermark has passed.
        self.committed_at = {}  # The time, by lane and offset.
        self.committed_end = defaultdict(int)
        self.committing_epoch = defaultdict(int)  # The leader epoch in which that end was reached.
        self.highest_start = defaultdict(int)  # That any replica has had.
        self.highest_purge = defaultdict(int)  # Likewise, the purge offset.
        self.deleted_before = defaultdict(int)  # As asked of DeleteRecords.
        self.clock_lead_ms = 0  # The most that any broker's clock has been ahead.
        self.writes = []
        self.polls = []
        self.transactions = defaultdict(list)  # By transactional id, which names its group too.
        self.stable_offsets = []  # A transactional id, and what OffsetFetch said for its group.
        # When a transaction's outcome first showed, by producer id, epoch and whether it commits.
        self.revealed_at = {}
        self.assignments = {}  # By generation.
