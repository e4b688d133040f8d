"""What clients were told during a run of faults, and the rules that it must obey.

Every record has a value of its own. `check` compares the history with one last read, taken once all
faults have healed.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple


class Outcome(Enum):
    DONE = auto()
    REFUSED = auto()  # For a transaction, aborted.
    UNKNOWN = auto()  # It may go either way, once.


@dataclass
class Transaction:
    group: str
    position: int  # The offset that it commits for its group; it rises from one to the next.
    outcome: Outcome = Outcome.UNKNOWN
    sends_position: bool = True  # If not, `position` only tells it from the others.


@dataclass
class Send:
    producer: str
    partition: int
    value: bytes
    transaction: Transaction | None = None
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None


class Marks(NamedTuple):
    log_start: int
    last_stable: int
    high_watermark: int


@dataclass
class History:
    sends: list[Send] = field(default_factory=list)  # In the order of each producer's sending.
    # What each read_committed reader got from a partition, in order: offset and value.
    polls: dict[tuple[str, int], list[tuple[int, bytes]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    marks: dict[int, list[Marks]] = field(default_factory=lambda: defaultdict(list))
    positions: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # By group.


class LastRead(NamedTuple):
    records: dict[int, dict[int, bytes]]  # By partition and offset, under read_committed.
    marks: dict[int, Marks]
    positions: dict[str, int]


class Violation(NamedTuple):
    rule: str
    detail: str


def check(history, last):
    return [
        Violation(rule.__name__, detail)
        for rule in (
            no_loss,
            one_history,
            no_duplicate_no_stranger,
            no_skip_no_step_back,
            whole_transactions,
            ordered_marks,
            progress,
        )
        for detail in rule(history, last)
    ]


def _places(last):
    return {
        value: (partition, offset)
        for partition, records in last.records.items()
        for offset, value in sorted(records.items(), reverse=True)  # The first of two copies wins.
    }


def no_loss(history, last):
    places = _places(last)
    for send in history.sends:
        if send.outcome is Outcome.DONE and not send.transaction and send.value not in places:
            yield f"{send.value} was acknowledged at {send.offset}, and is gone"


def one_history(history, last):
    places = _places(last)
    for send in history.sends:
        told = send.partition, send.offset
        if send.outcome is Outcome.DONE and places.get(send.value, told) != told:
            yield f"{send.value} was acknowledged at {told}, and is at {places[send.value]}"
    for (reader, partition), polled in history.polls.items():
        for offset, value in polled:
            if (now := last.records[partition].get(offset)) != value:
                yield f"{reader} read {value} at {partition}:{offset}, which now holds {now}"


def no_duplicate_no_stranger(history, last):
    counts = Counter(value for records in last.records.values() for value in records.values())
    allowed = {send.value for send in history.sends if send.outcome is not Outcome.REFUSED}
    for value, count in counts.items():
        if count > 1:
            yield f"{value} is there {count} times"
        if value not in allowed:
            yield f"{value} is there, and was refused or never sent"
    places, offsets = _places(last), defaultdict(list)
    for send in history.sends:
        if send.value in places:
            offsets[send.producer, send.partition].append(places[send.value][1])
    for (producer, partition), in_sending_order in offsets.items():
        if in_sending_order != sorted(in_sending_order):
            yield f"{producer}'s records in partition {partition} are out of order"


def no_skip_no_step_back(history, last):
    for (reader, partition), polled in history.polls.items():
        offsets = [offset for offset, _ in polled]
        if any(later <= earlier for earlier, later in pairwise(offsets)):
            yield f"{reader} stepped back in partition {partition}"
        reached = max(offsets, default=-1)
        if skipped := {each for each in last.records[partition] if each < reached} - set(offsets):
            yield f"{reader} passed over {partition}:{min(skipped)}"


def whole_transactions(history, last):
    places, seen = _places(last), defaultdict(list)
    for send in history.sends:
        if transaction := send.transaction:
            key = transaction.group, transaction.position, transaction.outcome
            seen[key].append(send.value in places)
    visible = defaultdict(set)
    for (group, position, outcome), shown in seen.items():
        if any(shown):
            visible[group].add(position)
        expected = {Outcome.DONE: True, Outcome.REFUSED: False}.get(outcome, shown[0])
        if set(shown) != {expected}:
            yield f"{group}'s transaction {position} is {outcome.name}, and shows {shown}"
    transactions = [send.transaction for send in history.sends if send.transaction]
    for group in {each.group for each in transactions if each.sends_position}:
        if last.positions.get(group) != max(visible[group], default=None):
            yield f"{group} is at {last.positions.get(group)}, not where its last commit left it"
        if strays := set(history.positions[group]) - visible[group]:
            yield f"{group} was seen at {min(strays)}, whose transaction did not commit"


def ordered_marks(history, last):
    for partition, final in last.marks.items():
        told = [*history.marks[partition], final]
        for marks in told:
            if list(marks) != sorted(marks):
                yield f"partition {partition} had {marks}"
        for earlier, later in pairwise(told):
            if any(now < before for before, now in zip(earlier, later, strict=True)):
                yield f"partition {partition} went from {earlier} back to {later}"


def progress(history, last):
    for partition, marks in last.marks.items():
        if marks.last_stable < marks.high_watermark:
            yield f"a transaction is still open at {partition}:{marks.last_stable}"
    for producer, send in {send.producer: send for send in history.sends}.items():
        if (send.transaction or send).outcome is not Outcome.DONE:
            yield f"{producer}'s last write, after the healing, did not succeed"
