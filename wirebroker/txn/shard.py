"""The transaction coordinator shard: the transactional ids of one __transaction_state partition."""

import logging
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
from wirebroker.records.batch import NO_PRODUCER
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.txn.endings import Outcome, TransactionListener
from wirebroker.txn.limits import TransactionLimits
from wirebroker.txn.records import from_record, to_record
from wirebroker.txn.transaction import ProducerIdAllocator, TransactionMetadata, TransactionState

logger = logging.getLogger("wirebroker.coordinator")

_RETRY_EXPIRY_MS = 1000


class PreparedTransaction(NamedTuple):
    """A transaction whose PREPARE record is committed, so its transaction markers may be sent."""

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
        new_id: ProducerIdAllocator,
        send_markers: Callable[[PreparedTransaction], None],
        listener: TransactionListener | None = None,
    ) -> None:
        self.partition = partition
        self.epoch = epoch
        self.is_stopped = False
        self._settings = settings
        self._limits = limits
        self._clock = clock
        self._new_id = new_id
        self._send_markers = send_markers
        self._listener = listener
        self._transactions: dict[str, TransactionMetadata] = {}
        self._deadlines = Timers[str]()
        self._changed = Signal()

    @property
    def transactions(self) -> Mapping[str, TransactionMetadata]:
        return self._transactions

    def init_producer(
        self, transactional_id: str, claimed: ProducerIdAndEpoch, timeout_ms: int
    ) -> CoordinatorResult[ProducerIdAndEpoch | None]:
        """Returns None if an ongoing transaction had to be aborted first: the caller retries."""
        before, now_ms = self._transactions.get(transactional_id), self._clock.wall_ms()
        if before is None:
            self._limits.check_new_id(transactional_id)
            after = TransactionMetadata(ProducerIdAndEpoch(self._new_id(), 0), timeout_ms, now_ms)
        else:
            after = before.prepare_init(claimed, timeout_ms, now_ms, self._new_id)
        reply = None if after.is_prepared else after.producer
        outcome = Outcome.FENCED if claimed.id == NO_PRODUCER else Outcome.ABORTED
        return self._store(transactional_id, after, reply, outcome)

    def add_partitions(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        partitions: Sequence[TopicPartition],
        version: int,
    ) -> CoordinatorResult[None]:
        before = self._get(transactional_id)
        after = before.prepare_add_partitions(producer, partitions, version, self._clock.wall_ms())
        self._limits.check_growth(before, after)
        return self._store(transactional_id, after, None)

    def partitions_of(
        self, transactional_id: str, producer: ProducerIdAndEpoch
    ) -> CoordinatorResult[Sequence[TopicPartition]]:
        transaction = self._get(transactional_id)
        transaction.check_producer(producer)
        transaction.check_not_prepared()
        return CoordinatorResult(transaction.partitions)

    def end(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        *,
        committed: bool,
        bumps_epoch: bool,
    ) -> CoordinatorResult[ProducerIdAndEpoch]:
        before, now_ms = self._get(transactional_id), self._clock.wall_ms()
        if bumps_epoch:
            after = before.prepare_end_with_bump(producer, committed, now_ms, self._new_id)
        else:
            after = before.prepare_end(producer, committed, now_ms)
        outcome = Outcome.COMMITTED if committed else Outcome.ABORTED
        return self._store(transactional_id, after, after.next_producer, outcome)

    def complete(self, prepared: PreparedTransaction) -> CoordinatorResult[None]:
        """Write the COMPLETE state. Idempotent, since a write that timed out may have succeeded."""
        _, transactional_id, transaction = prepared
        if self._transactions.get(transactional_id) is not transaction:
            return CoordinatorResult(None)
        return self._store(
            transactional_id,
            transaction.prepare_complete(self._clock.wall_ms(), self._new_id),
            None,
        )

    def markers_written(self, transactional_id: str) -> Condition:
        """Met once the transactional id has no transaction markers pending."""

        def is_met() -> bool:
            transaction = self._transactions.get(transactional_id)
            return transaction is None or not transaction.is_prepared

        return Condition(is_met, [self._changed])

    def _get(self, transactional_id: str) -> TransactionMetadata:
        transaction = self._transactions.get(transactional_id)
        if transaction is None:
            message = "The transactional id has expired, or was never initialized."
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)
        return transaction

    def _store(
        self,
        transactional_id: str,
        after: TransactionMetadata,
        reply: ReplyT,
        outcome: Outcome | None = None,
    ) -> CoordinatorResult[ReplyT]:
        """`outcome` applies if this ends an ongoing transaction."""
        if after is (before := self._transactions.get(transactional_id)):
            return CoordinatorResult(reply)
        effects: list[Callable[[], None]] = []
        if after.is_prepared:
            effects.append(partial(self._start_markers, transactional_id))
            if outcome and before and before.state is TransactionState.ONGOING:
                effects.append(partial(self._announce_end, transactional_id, before, outcome))
        return CoordinatorResult(reply, [to_record(transactional_id, after)], effects)

    def _announce_end(
        self, transactional_id: str, transaction: TransactionMetadata, outcome: Outcome
    ) -> None:
        if outcome in (Outcome.TIMED_OUT, Outcome.FENCED):
            logger.info("Aborted the transaction of %.255r: %s.", transactional_id, outcome)
        if self._listener:
            self._listener.on_transaction_end(transactional_id, transaction, outcome)

    def _start_markers(self, transactional_id: str) -> None:
        self._send_markers(
            PreparedTransaction(self, transactional_id, self._transactions[transactional_id])
        )

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        transactional_id, after = from_record(record)
        self._limits.count(transactional_id, self._transactions.get(transactional_id), after)
        if after is None:
            self._transactions.pop(transactional_id, None)
        else:
            self._transactions[transactional_id] = after
        if after is None or after.is_prepared:
            self._deadlines.cancel(transactional_id)
        else:
            self._deadlines.set(transactional_id, self._deadline_of(after))
            self._changed.fire()

    def _deadline_of(self, transaction: TransactionMetadata) -> int:
        """The first cleanup interval after it expires, so that busy producers share one wakeup."""
        left_ms, interval_ms = self._left_and_interval_ms(transaction)
        return ((self._clock.monotonic_ms() + left_ms) // interval_ms + 1) * interval_ms

    def _left_and_interval_ms(self, transaction: TransactionMetadata) -> tuple[int, int]:
        """The time left and the cleanup interval: of the transaction if ongoing, else of its id."""
        settings = self._settings
        if transaction.state is TransactionState.ONGOING:
            since_ms, allowed_ms = transaction.started_ms, transaction.timeout_ms
            interval_ms = settings.transaction_abort_timed_out_transaction_cleanup_interval_ms
        else:
            since_ms, allowed_ms = transaction.updated_ms, settings.transactional_id_expiration_ms
            interval_ms = settings.transaction_remove_expired_transaction_cleanup_interval_ms
        return allowed_ms - max(self._clock.wall_ms() - since_ms, 0), interval_ms

    def expire_overdue(self) -> None:
        """Expire what is overdue now, without waiting for the cleanup interval."""
        for transactional_id, transaction in self._transactions.items():
            if not transaction.is_prepared and self._left_and_interval_ms(transaction)[0] <= 0:
                self._deadlines.set(transactional_id, self._clock.monotonic_ms())

    def replay_end_transaction_marker(self, producer_id: int, committed: bool) -> None:
        """The transaction log itself has no transactional writes."""

    def on_loaded(self) -> CoordinatorResult[None]:
        ids = [key for key, each in self._transactions.items() if each.is_prepared]
        return CoordinatorResult(None, effects=[partial(self._start_markers, each) for each in ids])

    def on_metadata_update(self, image: MetadataImage) -> CoordinatorResult[None]:
        return CoordinatorResult(None)  # A deleted topic matters only when markers are sent.

    def on_unloaded(self) -> None:
        self.is_stopped = True
        while self._transactions:
            self._limits.count(*self._transactions.popitem(), None)
        self._changed.fire()

    @property
    def next_deadline(self) -> int | None:
        return self._deadlines.earliest

    def run_due_timer(self, now_ms: int) -> CoordinatorResult[None]:
        """Abort a timed-out transaction, fencing its producer, or expire a transactional id.

        One id per call, so that no batch is larger than one that was written before.
        """
        transactional_id = self._deadlines.pop_due(now_ms)
        if transactional_id is None:
            return CoordinatorResult(None)
        transaction = self._transactions[transactional_id]
        if transaction.state is TransactionState.ONGOING:
            fenced = transaction.prepare_fence(self._clock.wall_ms())
            result = self._store(transactional_id, fenced, None, Outcome.TIMED_OUT)
        else:
            result = CoordinatorResult(None, [to_record(transactional_id, None)])
        return result._replace(
            on_failure=lambda _: self._deadlines.set(transactional_id, now_ms + _RETRY_EXPIRY_MS)
        )
