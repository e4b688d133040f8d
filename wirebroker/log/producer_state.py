"""Producer state per partition: detects duplicate batches, sequence gaps and fenced producers."""

from collections import deque
from itertools import islice
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import SEQUENCE_MODULUS, BatchHeader
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.records.record import ProducerIdAndEpoch

BATCHES_TO_RETAIN = 5  # The most requests an idempotent producer may have in flight.
MAX_PRODUCERS = 20_000  # Per partition. It also limits the verification guards.
MAX_OPEN_TRANSACTIONS = MAX_PRODUCERS // 2  # Their producers cannot be evicted.
_EVICTION_COUNT = MAX_PRODUCERS // 20
_MAX_EPOCH = 0x7FFF
# Not in Kafka: the Nth of these ids may append only at offset N. No producer is given one.
CONDITIONAL_IDS = range(0x5B01 << 48, 0x5B02 << 48)


class BatchMetadata(NamedTuple):
    last_sequence: int
    last_offset: int
    last_offset_delta: int
    timestamp: int

    @property
    def base_offset(self) -> int:
        return self.last_offset - self.last_offset_delta


class ProducerState:
    __slots__ = (
        "batches",
        "coordinator_epoch",
        "epoch",
        "last_timestamp",
        "transaction_first_offset",
    )

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.batches: list[BatchMetadata] = []
        self.last_timestamp = -1
        self.coordinator_epoch = -1
        self.transaction_first_offset: int | None = None

    @property
    def next_sequence(self) -> int:
        return (self.batches[-1].last_sequence + 1) % SEQUENCE_MODULUS if self.batches else 0


class VerificationGuard:
    """A pending check with the coordinator that the partition is in the producer's transaction.

    A marker appended before the response arrives invalidates the guard, since the response may
    refer to the transaction that just ended (KIP-890).
    """

    __slots__ = ("bumps_epoch", "created_ms", "epoch", "lowest_sequence")

    def __init__(self, epoch: int, sequence: int, bumps_epoch: bool, now_ms: int) -> None:
        self.epoch = epoch
        self.lowest_sequence = sequence
        self.bumps_epoch = bumps_epoch  # Transaction version 2.
        self.created_ms = now_ms


class ProducerStateManager:
    """The state of a partition's idempotent and transactional producers.

    `check_*` methods only validate and `apply_*` methods only update, so a failed write between the
    two leaves the state unchanged.
    """

    __slots__ = ("_guards", "_ongoing", "_unreplicated", "states")

    def __init__(self, states: dict[int, ProducerState] | None = None) -> None:
        self.states = states or {}
        self._guards: dict[int, VerificationGuard] = {}
        starts = (state.transaction_first_offset for state in self.states.values())
        self._ongoing = dict.fromkeys(sorted(start for start in starts if start is not None))
        # First and marker offsets of ended transactions that may be above the high watermark.
        self._unreplicated: deque[tuple[int, int]] | None = None

    def start_verification(
        self, producer: ProducerIdAndEpoch, sequence: int, *, bumps_epoch: bool, now_ms: int
    ) -> VerificationGuard | None:
        """Return a guard, or None if the transaction is already open here and so is verified."""
        if self._is_in_transaction(producer.id, producer.epoch):
            return None
        guard = self._guards.get(producer.id)
        if guard is None:
            if len(self._guards) >= MAX_PRODUCERS:
                self._guards = dict(islice(self._guards.items(), _EVICTION_COUNT, None))
            guard = self._guards[producer.id] = VerificationGuard(
                producer.epoch, sequence, bumps_epoch, now_ms
            )
        elif (producer.epoch, -sequence) > (guard.epoch, -guard.lowest_sequence):
            guard.epoch, guard.lowest_sequence = producer.epoch, sequence
        return guard

    def _is_in_transaction(self, producer_id: int, epoch: int) -> bool:
        state = self.states.get(producer_id)
        if state is not None and epoch < state.epoch:
            raise _fenced(producer_id, epoch, state)
        return (
            state is not None
            and state.epoch == epoch
            and state.transaction_first_offset is not None
        )

    def find_duplicate_batch(self, header: BatchHeader) -> BatchMetadata | None:
        """If this is a duplicate batch (a producer retry), return the original's metadata."""
        state = self.states.get(header.producer_id)
        if state is not None and state.epoch == header.producer_epoch and header.base_sequence >= 0:
            last_sequence, delta = header.last_sequence, header.last_offset_delta
            for retained in state.batches:
                if retained.last_sequence == last_sequence and retained.last_offset_delta == delta:
                    return retained
        return None

    def check_batch(self, header: BatchHeader, guard: VerificationGuard | None) -> None:
        """Check epoch, sequence and transaction. `guard` is the one that was verified, if any."""
        producer_id = header.producer_id
        state, current_guard = self.states.get(producer_id), self._guards.get(producer_id)
        in_transaction = self._is_in_transaction(producer_id, header.producer_epoch)
        is_verified = in_transaction or (guard is not None and guard is current_guard)
        if header.is_transactional and not is_verified:
            raise ApiError(ErrorCode.INVALID_TXN_STATE, "The batch's transaction has ended.")
        begins_transaction = header.is_transactional and not in_transaction
        if begins_transaction and len(self._ongoing) >= MAX_OPEN_TRANSACTIONS:
            message = f"A partition may have {MAX_OPEN_TRANSACTIONS} transactions open."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if header.base_sequence >= 0:  # A coordinator's batches have no sequence.
            _check_sequence(header, state, current_guard)
        if state and state.transaction_first_offset is not None and not header.is_transactional:
            message = f"Producer {producer_id} has a transaction open, and the batch is outside it."
            raise ApiError(ErrorCode.INVALID_TXN_STATE, message)

    def check_marker(self, marker: EndTransactionMarker, *, bumps_epoch: bool) -> None:
        producer_id, epoch = marker.producer
        state = self.states.get(producer_id)
        if state is None:
            return
        # If every transaction end bumps the epoch, a marker with the open transaction's epoch is a
        # delayed duplicate of the previous transaction's marker.
        in_transaction = self._is_in_transaction(producer_id, epoch)
        if bumps_epoch and in_transaction and epoch != _MAX_EPOCH:
            raise _fenced(producer_id, epoch, state)
        if marker.coordinator_epoch < state.coordinator_epoch:
            raise ApiError(
                ErrorCode.TRANSACTION_COORDINATOR_FENCED,
                f"Coordinator epoch {marker.coordinator_epoch} is below {state.coordinator_epoch}.",
            )

    def apply_batch(self, header: BatchHeader) -> None:
        state = self._touch(header)
        state.batches.append(
            BatchMetadata(
                header.last_sequence,
                header.last_offset,
                header.last_offset_delta,
                header.max_timestamp,
            )
        )
        del state.batches[:-BATCHES_TO_RETAIN]
        if header.is_transactional and state.transaction_first_offset is None:
            state.transaction_first_offset = header.base_offset
            self._ongoing[header.base_offset] = None
        if header.is_transactional:
            self._guards.pop(header.producer_id, None)

    def apply_marker(self, header: BatchHeader, marker: EndTransactionMarker | None) -> int | None:
        """Returns the first offset of the transaction that this ends, if one was open."""
        state = self._touch(header)
        if marker is None:
            return None
        state.coordinator_epoch = marker.coordinator_epoch
        guard = self._guards.get(header.producer_id)
        # In transaction version 2, a guard with the marker's epoch is for the next transaction.
        if guard and not (guard.bumps_epoch and guard.epoch == header.producer_epoch):
            del self._guards[header.producer_id]
        start, state.transaction_first_offset = state.transaction_first_offset, None
        if start is not None:
            del self._ongoing[start]
            self._unreplicated = self._unreplicated or deque()
            self._unreplicated.append((start, header.base_offset))
        return start

    def _touch(self, header: BatchHeader) -> ProducerState:
        state = self.states.pop(header.producer_id, None)  # Reinserted to keep LRU order.
        if state is None:
            if len(self.states) >= MAX_PRODUCERS:
                self._evict_idle_producers()
            state = ProducerState(header.producer_epoch)
        elif state.epoch != header.producer_epoch:
            state.epoch, state.batches = header.producer_epoch, []
        state.last_timestamp = header.max_timestamp
        self.states[header.producer_id] = state
        return state

    def _evict_idle_producers(self) -> None:
        """Expire the least recently used. Rejecting new ones would let a client block others."""
        idle = (key for key, state in self.states.items() if state.transaction_first_offset is None)
        for producer_id in list(islice(idle, _EVICTION_COUNT)):
            del self.states[producer_id]

    def first_open_offset(self, default: int) -> int:
        return next(iter(self._ongoing), default)

    def last_stable_offset(self, high_watermark: int) -> int:
        """The last stable offset (LSO): every transaction below it has a replicated marker."""
        unreplicated = self._unreplicated
        if not (self._ongoing or unreplicated):
            return high_watermark
        stable = min(self.first_open_offset(high_watermark), high_watermark)
        while unreplicated and unreplicated[0][1] < high_watermark:
            unreplicated.popleft()
        return min(stable, *(start for start, _ in unreplicated)) if unreplicated else stable

    def remove_expired(self, idle_since_ms: int) -> None:
        """Remove idle producers, except those with an open transaction, which must still end."""
        self.states = {
            producer_id: state
            for producer_id, state in self.states.items()
            if state.last_timestamp > idle_since_ms or state.transaction_first_offset is not None
        }
        self._guards = {
            producer_id: guard
            for producer_id, guard in self._guards.items()
            if guard.created_ms > idle_since_ms
        }


def _check_sequence(
    header: BatchHeader, state: ProducerState | None, guard: VerificationGuard | None
) -> None:
    sequence = header.base_sequence
    if guard and sequence > guard.lowest_sequence:
        expected = guard.lowest_sequence  # An earlier batch was rejected, and must come first.
    elif state is not None:
        expected = state.next_sequence if state.epoch == header.producer_epoch else 0
    elif guard and guard.bumps_epoch:
        expected = 0
    else:
        return  # The producer's state may have expired, so accept any sequence (KIP-360).
    if sequence != expected:
        raise ApiError(
            ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
            f"Producer {header.producer_id} sent sequence {sequence}; expected {expected}.",
        )


def _fenced(producer_id: int, epoch: int, state: ProducerState) -> ApiError:
    return ApiError(
        ErrorCode.INVALID_PRODUCER_EPOCH,
        f"Producer {producer_id} sent epoch {epoch}, but its current epoch is {state.epoch}.",
    )
