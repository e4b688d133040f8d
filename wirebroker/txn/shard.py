"""The transactional ids that one partition of __transaction_state holds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.config.views import TransactionSettings
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult, ReplyT
from wirebroker.coordinator.timers import Timers
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition, Signal
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.txn.limits import TransactionLimits
from wirebroker.txn.records import from_record, to_record
from wirebroker.txn.transaction import NewId, TransactionMetadata, TransactionState

_RETRY_EXPIRY_MS = 1000


class PreparedTransaction(NamedTuple):
    """A transaction whose PREPARE has been committed, and whose markers may therefore leave."""

    shard: "TransactionShard"
    transactional_id: str
    transaction: TransactionMetadata


class TransactionShard:
    def __init__(
        self,
        partition: int,
        epoch: int,
        *,
        settings: TransactionSettings,
        limits: TransactionLimits,
        clock: Clock,
        new_id: NewId,
        send_markers: Callable[[PreparedTransaction], None],
    ) -> None:
        self.partition = partition
        self.epoch = epoch
        self.is_stopped = False
        self._settings = settings
        self._limits = limits
        self._clock = clock
        self._new_id = new_id
        self._send_markers = send_markers
        self._transactions: dict[str, TransactionMetadata] = {}
        self._deadlines = Timers[str]()
        self._changed = Signal()

    @property
    def transactions(self) -> Mapping[str, TransactionMetadata]:
        return self._transactions

    def init_producer(
        self, name: str, claimed: ProducerIdAndEpoch, timeout_ms: int
    ) -> CoordinatorResult[ProducerIdAndEpoch | None]:
        """None if an open transaction had to be aborted first: ask again."""
        before, now_ms = self._transactions.get(name), self._clock.wall_ms()
        if before is None:
            self._limits.check_new_id(name)
            after = TransactionMetadata(ProducerIdAndEpoch(self._new_id(), 0), timeout_ms, now_ms)
        else:
            after = before.initialised(claimed, timeout_ms, now_ms, self._new_id)
        return self._store(name, after, None if after.is_prepared else after.producer)

    def add_partitions(
        self,
        name: str,
        producer: ProducerIdAndEpoch,
        partitions: Sequence[TopicPartition],
        version: int,
    ) -> CoordinatorResult[None]:
        before = self._known(name)
        after = before.extended(producer, partitions, version, self._clock.wall_ms())
        self._limits.check_growth(before, after)
        return self._store(name, after, None)

    def partitions_of(
        self, name: str, producer: ProducerIdAndEpoch
    ) -> CoordinatorResult[Sequence[TopicPartition]]:
        transaction = self._known(name)
        transaction.check_producer(producer)
        transaction.check_settled()
        return CoordinatorResult(transaction.partitions)

    def end(
        self, name: str, producer: ProducerIdAndEpoch, *, committed: bool, bumps_epoch: bool
    ) -> CoordinatorResult[ProducerIdAndEpoch]:
        before, now_ms = self._known(name), self._clock.wall_ms()
        if bumps_epoch:
            after = before.ended_with_bump(producer, committed, now_ms, self._new_id)
        else:
            after = before.ended(producer, committed, now_ms)
        return self._store(name, after, after.successor)

    def complete(self, ending: PreparedTransaction) -> CoordinatorResult[None]:
        """It may be repeated, since a write that timed out is not lost."""
        _, name, prepared = ending
        if self._transactions.get(name) is not prepared:
            return CoordinatorResult(None)
        return self._store(name, prepared.completed(self._clock.wall_ms(), self._new_id), None)

    def settled(self, name: str) -> Condition:
        """Met once no markers of that id are on their way."""

        def is_met() -> bool:
            transaction = self._transactions.get(name)
            return transaction is None or not transaction.is_prepared

        return Condition(is_met, [self._changed])

    def _known(self, name: str) -> TransactionMetadata:
        transaction = self._transactions.get(name)
        if transaction is None:
            message = "The transactional id has expired, or was never initialised."
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)
        return transaction

    def _store(
        self, name: str, after: TransactionMetadata, reply: ReplyT
    ) -> CoordinatorResult[ReplyT]:
        if after is self._transactions.get(name):
            return CoordinatorResult(reply)
        effects = [partial(self._announce, name)] if after.is_prepared else []
        return CoordinatorResult(reply, [to_record(name, after)], effects)

    def _announce(self, name: str) -> None:
        self._send_markers(PreparedTransaction(self, name, self._transactions[name]))

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        name, after = from_record(record)
        self._limits.count(name, self._transactions.get(name), after)
        if after is None:
            self._transactions.pop(name, None)
        else:
            self._transactions[name] = after
        if after is None or after.is_prepared:
            self._deadlines.cancel(name)
        else:
            self._deadlines.set(name, self._deadline_of(after))
            self._changed.fire()

    def _deadline_of(self, transaction: TransactionMetadata) -> int:
        """At the first sweep after its time is up, which lets busy producers share one alarm."""
        left_ms, interval_ms = self._left_and_sweep_ms(transaction)
        return ((self._clock.monotonic_ms() + left_ms) // interval_ms + 1) * interval_ms

    def _left_and_sweep_ms(self, transaction: TransactionMetadata) -> tuple[int, int]:
        """Until it times out if it is open, and otherwise until its id is forgotten."""
        settings = self._settings
        if transaction.state is TransactionState.ONGOING:
            since_ms, allowed_ms = transaction.started_ms, transaction.timeout_ms
            interval_ms = settings.transaction_abort_timed_out_transaction_cleanup_interval_ms
        else:
            since_ms, allowed_ms = transaction.updated_ms, settings.transactional_id_expiration_ms
            interval_ms = settings.transaction_remove_expired_transaction_cleanup_interval_ms
        return allowed_ms - max(self._clock.wall_ms() - since_ms, 0), interval_ms

    def sweep_now(self) -> None:
        """Whatever is overdue need not wait for its sweep."""
        for name, transaction in self._transactions.items():
            if not transaction.is_prepared and self._left_and_sweep_ms(transaction)[0] <= 0:
                self._deadlines.set(name, self._clock.monotonic_ms())

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        """No record here is part of a transaction, so a marker has nothing to end."""

    def start(self) -> CoordinatorResult[None]:
        prepared = [name for name, each in self._transactions.items() if each.is_prepared]
        return CoordinatorResult(None, effects=[partial(self._announce, name) for name in prepared])

    def observe(self, image: MetadataImage) -> CoordinatorResult[None]:
        return CoordinatorResult(None)  # A deleted topic matters only when its marker is due.

    def stop(self) -> None:
        self.is_stopped = True
        while self._transactions:
            self._limits.count(*self._transactions.popitem(), None)
        self._changed.fire()

    @property
    def next_deadline(self) -> int | None:
        return self._deadlines.earliest

    def expire(self, now_ms: int) -> CoordinatorResult[None]:
        """One id at a time, so that no batch is larger than one that has been written before."""
        name = self._deadlines.pop_due(now_ms)
        if name is None:
            return CoordinatorResult(None)
        transaction = self._transactions[name]
        if transaction.state is TransactionState.ONGOING:
            decision = self._store(name, transaction.fenced(self._clock.wall_ms()), None)
        else:
            decision = CoordinatorResult(None, [to_record(name, None)])
        return decision._replace(
            on_failure=lambda _: self._deadlines.set(name, now_ms + _RETRY_EXPIRY_MS)
        )
