"""How recent transactions ended, with what their producers' requests have shown of them."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from wirebroker.devtools.control.diagnostics.bounded import BoundedDict, OffsetRanges
from wirebroker.host.machine import Clock
from wirebroker.protocol.topics import TopicPartition
from wirebroker.txn.endings import Outcome
from wirebroker.txn.transaction import TransactionMetadata

MAX_EVENTS = MAX_IDS = 1000
_KEPT_PARTITIONS = 20

Place = tuple[str, int, bytes]  # A topic, a partition, and the topic's id.


class TransactionEvent(NamedTuple):
    transactional_id: str
    time_ms: int
    outcome: str  # committed, aborted, timed out or fenced.
    client_id: str | None  # None if its producer began on another process's broker.
    fenced_by: str | None  # A client id. None if an operation such as `abort_transaction` did it.
    duration_ms: int
    partitions: tuple[TopicPartition, ...]  # The first 20.

    @property
    def summary(self) -> str:
        by = "" if self.fenced_by is None else f" by client {self.fenced_by!r}"
        whose = f"transaction {self.transactional_id!r} of client {self.client_id!r}"
        return f"{whose}: {self.outcome}{by} after {self.duration_ms} ms"


class BlockedReader(NamedTuple):
    client_id: str
    place: Place
    offset: int  # The last stable offset.


@dataclass(slots=True)
class OpenTransaction:
    started_ms: int
    writes: dict[Place, OffsetRanges] = field(default_factory=dict)
    blocked: BlockedReader | None = None


@dataclass(slots=True)
class TransactionalId:
    client_id: str | None = None
    previous_client_id: str | None = None
    claimant: str | None = None  # Its InitProducerId is being served.
    starts: int = 0  # By new producers.
    fenced_epochs: set[int] = field(default_factory=set)  # Of producers that were refused.
    has_timed_out: bool = False  # Its latest transaction.
    open: OpenTransaction | None = None
    longest_block: tuple[int, BlockedReader] | None = None  # Of one that has ended, in ms.


class TransactionHistory:
    def __init__(self, clock: Clock) -> None:
        self.events: deque[TransactionEvent] = deque(maxlen=MAX_EVENTS)
        self.ids = BoundedDict[str, TransactionalId](MAX_IDS)
        self.open_by_place: dict[Place, dict[str, OpenTransaction]] = {}
        self.aborted = BoundedDict[Place, tuple[str, OffsetRanges]](MAX_IDS)  # With the last id.
        self._clock = clock

    def state_of(self, transactional_id: str) -> TransactionalId:
        if (state := self.ids.get(transactional_id)) is None:
            if len(self.ids) == MAX_IDS:
                self._close(*next(iter(self.ids.items())))
            state = self.ids.put(transactional_id, TransactionalId())
        return state

    def on_fenced(self, transactional_id: str, epoch: int) -> None:
        """A producer was refused. Its own timeout also does that, with no second producer."""
        state = self.state_of(transactional_id)
        if state.starts > 1 and not state.has_timed_out and len(state.fenced_epochs) < 2:
            state.fenced_epochs.add(epoch)

    def on_write(self, transactional_id: str, place: Place, offsets: range) -> None:
        state = self.state_of(transactional_id)
        transaction = state.open = state.open or OpenTransaction(self._clock.wall_ms())
        if place not in transaction.writes:
            if len(transaction.writes) == _KEPT_PARTITIONS:
                return
            transaction.writes[place] = OffsetRanges(may_grow=False)
            self.open_by_place.setdefault(place, {})[transactional_id] = transaction
        transaction.writes[place].add(offsets.start, offsets.stop)

    def on_transaction_end(
        self, transactional_id: str, transaction: TransactionMetadata, outcome: Outcome
    ) -> None:
        state, now_ms = self.state_of(transactional_id), self._clock.wall_ms()
        duration_ms = max(now_ms - transaction.started_ms, 0)
        state.has_timed_out = outcome is Outcome.TIMED_OUT
        fenced_by = state.claimant if outcome is Outcome.FENCED else None
        self.events.append(
            TransactionEvent(
                transactional_id,
                now_ms,
                outcome.value,
                state.client_id,
                fenced_by,
                duration_ms,
                transaction.partitions[:_KEPT_PARTITIONS],
            )
        )
        if seen := state.open:
            if seen.blocked and duration_ms > (state.longest_block or (0,))[0]:
                state.longest_block = duration_ms, seen.blocked
            for place, writes in () if outcome is Outcome.COMMITTED else seen.writes.items():
                _, aborted = self.aborted.get(place) or ("", OffsetRanges(may_grow=False))
                self.aborted.put(place, (transactional_id, aborted))
                for offsets in writes:
                    aborted.add(offsets.start, offsets.stop)
        self._close(transactional_id, state)

    def _close(self, transactional_id: str, state: TransactionalId) -> None:
        for place in state.open.writes if state.open else ():
            del self.open_by_place[place][transactional_id]
            if not self.open_by_place[place]:
                del self.open_by_place[place]
        state.open = None
