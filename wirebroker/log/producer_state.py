"""What a partition remembers of each producer: enough to spot a retry, a gap and a zombie."""

from collections import deque
from itertools import islice
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import SEQUENCE_MODULUS, BatchHeader
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.records.record import ProducerIdAndEpoch

REMEMBERED_BATCHES = 5  # As many as a producer may have in flight.
MAX_PRODUCERS = 20_000  # In one partition, and as many guards.
MAX_OPEN_TRANSACTIONS = MAX_PRODUCERS // 2  # Those cannot be forgotten to make room.
_FORGOTTEN_AT_ONCE = MAX_PRODUCERS // 20
_MAX_EPOCH = 0x7FFF


class BatchMetadata(NamedTuple):
    last_sequence: int
    last_offset: int
    last_offset_delta: int
    timestamp: int

    @property
    def base_offset(self) -> int:
        return self.last_offset - self.last_offset_delta


class ProducerState:
    __slots__ = ("batches", "coordinator_epoch", "epoch", "last_timestamp", "transaction_start")

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.batches: list[BatchMetadata] = []
        self.last_timestamp = -1
        self.coordinator_epoch = -1
        self.transaction_start: int | None = None

    @property
    def next_sequence(self) -> int:
        return (self.batches[-1].last_sequence + 1) % SEQUENCE_MODULUS if self.batches else 0


class VerificationGuard:
    """Stands for a question to the coordinator: is this partition in the producer's transaction?

    A marker that lands before the answer does voids it, since the answer may be about the
    transaction that has just ended (KIP-890).
    """

    __slots__ = ("asked_ms", "bumps_epoch", "epoch", "lowest_sequence")

    def __init__(self, epoch: int, sequence: int, bumps_epoch: bool, now_ms: int) -> None:
        self.epoch = epoch
        self.lowest_sequence = sequence
        self.bumps_epoch = bumps_epoch  # Transaction version 2.
        self.asked_ms = now_ms


class ProducerStateManager:
    """`check_*` only refuse and `apply_*` only change, so a failed write between does no harm."""

    __slots__ = ("_ended", "_guards", "_open", "states")

    def __init__(self, states: dict[int, ProducerState] | None = None) -> None:
        self.states = states or {}
        self._guards: dict[int, VerificationGuard] = {}
        starts = (state.transaction_start for state in self.states.values())
        self._open = dict.fromkeys(sorted(start for start in starts if start is not None))
        # First and marker offset of those whose marker may still be above the high watermark.
        self._ended: deque[tuple[int, int]] | None = None

    def guard(
        self, producer: ProducerIdAndEpoch, sequence: int, *, bumps_epoch: bool, now_ms: int
    ) -> VerificationGuard | None:
        """None if the transaction has already written here, so that nobody need be asked."""
        if self._is_in_transaction(producer.id, producer.epoch):
            return None
        guard = self._guards.get(producer.id)
        if guard is None:
            if len(self._guards) >= MAX_PRODUCERS:
                self._guards = dict(islice(self._guards.items(), _FORGOTTEN_AT_ONCE, None))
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
        return state is not None and state.epoch == epoch and state.transaction_start is not None

    def duplicate_of(self, header: BatchHeader) -> BatchMetadata | None:
        state = self.states.get(header.producer_id)
        if state is not None and state.epoch == header.producer_epoch and header.base_sequence >= 0:
            last_sequence, delta = header.last_sequence, header.last_offset_delta
            for written in state.batches:
                if written.last_sequence == last_sequence and written.last_offset_delta == delta:
                    return written
        return None

    def check_data(self, header: BatchHeader, guard: VerificationGuard | None) -> None:
        """`guard` is the one that the coordinator's answer came back to, if it was asked."""
        producer_id = header.producer_id
        state, current_guard = self.states.get(producer_id), self._guards.get(producer_id)
        in_transaction = self._is_in_transaction(producer_id, header.producer_epoch)
        is_verified = in_transaction or (guard is not None and guard is current_guard)
        if header.is_transactional and not is_verified:
            raise ApiError(ErrorCode.INVALID_TXN_STATE, "The batch's transaction has ended.")
        begins_transaction = header.is_transactional and not in_transaction
        if begins_transaction and len(self._open) >= MAX_OPEN_TRANSACTIONS:
            message = f"A partition may have {MAX_OPEN_TRANSACTIONS} transactions open."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if header.base_sequence >= 0:  # A coordinator's own batches have none.
            _check_sequence(header, state, current_guard)
        if state and state.transaction_start is not None and not header.is_transactional:
            message = f"Producer {producer_id} has a transaction open, and the batch is outside it."
            raise ApiError(ErrorCode.INVALID_TXN_STATE, message)

    def check_marker(self, marker: EndTransactionMarker, *, bumps_epoch: bool) -> None:
        producer_id, epoch = marker.producer
        state = self.states.get(producer_id)
        if state is None:
            return
        # Where every ending raises the epoch, a marker of the open transaction's own epoch is a
        # late copy of the one that ended the transaction before.
        in_transaction = self._is_in_transaction(producer_id, epoch)
        if bumps_epoch and in_transaction and epoch != _MAX_EPOCH:
            raise _fenced(producer_id, epoch, state)
        if marker.coordinator_epoch < state.coordinator_epoch:
            raise ApiError(
                ErrorCode.TRANSACTION_COORDINATOR_FENCED,
                f"Coordinator epoch {marker.coordinator_epoch} is under {state.coordinator_epoch}.",
            )

    def apply_data(self, header: BatchHeader) -> None:
        state = self._touch(header)
        state.batches.append(
            BatchMetadata(
                header.last_sequence,
                header.last_offset,
                header.last_offset_delta,
                header.max_timestamp,
            )
        )
        del state.batches[:-REMEMBERED_BATCHES]
        if header.is_transactional and state.transaction_start is None:
            state.transaction_start = header.base_offset
            self._open[header.base_offset] = None
        if header.is_transactional:
            self._guards.pop(header.producer_id, None)

    def apply_marker(self, header: BatchHeader, marker: EndTransactionMarker | None) -> int | None:
        """Returns the first offset of the transaction that this ends, if one was open."""
        state = self._touch(header)
        if marker is None:
            return None
        state.coordinator_epoch = marker.coordinator_epoch
        guard = self._guards.get(header.producer_id)
        # Under version 2, a guard that already has the marker's epoch is the next transaction's.
        if guard and not (guard.bumps_epoch and guard.epoch == header.producer_epoch):
            del self._guards[header.producer_id]
        start, state.transaction_start = state.transaction_start, None
        if start is not None:
            del self._open[start]
            self._ended = self._ended or deque()
            self._ended.append((start, header.base_offset))
        return start

    def _touch(self, header: BatchHeader) -> ProducerState:
        state = self.states.pop(header.producer_id, None)  # Put back last: the order is by use.
        if state is None:
            if len(self.states) >= MAX_PRODUCERS:
                self._forget_quietest()
            state = ProducerState(header.producer_epoch)
        elif state.epoch != header.producer_epoch:
            state.epoch, state.batches = header.producer_epoch, []
        state.last_timestamp = header.max_timestamp
        self.states[header.producer_id] = state
        return state

    def _forget_quietest(self) -> None:
        """As if they had expired. Refusing newcomers would let one client shut out all others."""
        idle = (key for key, state in self.states.items() if state.transaction_start is None)
        for producer_id in list(islice(idle, _FORGOTTEN_AT_ONCE)):
            del self.states[producer_id]

    def first_open_offset(self, otherwise: int) -> int:
        return next(iter(self._open), otherwise)

    def last_stable_offset(self, high_watermark: int) -> int:
        """Below it, every transaction has a marker that every replica holds."""
        ended = self._ended
        if not (self._open or ended):
            return high_watermark
        stable = min(self.first_open_offset(high_watermark), high_watermark)
        while ended and ended[0][1] < high_watermark:
            ended.popleft()
        return min(stable, *(start for start, _ in ended)) if ended else stable

    def expire(self, idle_since_ms: int) -> None:
        """A producer with a transaction open stays, or that transaction could never be ended."""
        self.states = {
            producer_id: state
            for producer_id, state in self.states.items()
            if state.last_timestamp > idle_since_ms or state.transaction_start is not None
        }
        self._guards = {
            producer_id: guard
            for producer_id, guard in self._guards.items()
            if guard.asked_ms > idle_since_ms
        }


def _check_sequence(
    header: BatchHeader, state: ProducerState | None, guard: VerificationGuard | None
) -> None:
    sequence = header.base_sequence
    if guard and sequence > guard.lowest_sequence:
        expected = guard.lowest_sequence  # An earlier batch was turned away, and must come first.
    elif state is not None:
        expected = state.next_sequence if state.epoch == header.producer_epoch else 0
    elif guard and guard.bumps_epoch:
        expected = 0
    else:
        return  # Its state may have expired, so any start is believed (KIP-360).
    if sequence != expected:
        raise ApiError(
            ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
            f"Producer {header.producer_id} sent sequence {sequence}, and {expected} is next.",
        )


def _fenced(producer_id: int, epoch: int, state: ProducerState) -> ApiError:
    return ApiError(
        ErrorCode.INVALID_PRODUCER_EPOCH,
        f"Producer {producer_id} came with epoch {epoch}, and has reached epoch {state.epoch}.",
    )
