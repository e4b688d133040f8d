"""Transaction metadata: the state of one transactional id, and its state machine.

Each transition returns a new value or raises; none mutates. Under transaction version 2 (KIP-890)
every commit or abort bumps the producer epoch, so a late request cannot join the next transaction.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, IntEnum, auto
from typing import Final, NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_PRODUCER, NO_TIMESTAMP
from wirebroker.records.record import ProducerIdAndEpoch

NO_PRODUCER_ID_AND_EPOCH: Final = ProducerIdAndEpoch(NO_PRODUCER, -1)
# The highest epoch given to a client. The one above is reserved for the markers that fence it.
MAX_PRODUCER_EPOCH: Final = 0x7FFF - 1
TRANSACTION_VERSION_0, TRANSACTION_VERSION_2 = 0, 2

ProducerIdAllocator = Callable[[], int]


class TransactionState(IntEnum):
    """The values are stored in __transaction_state."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def label(self) -> str:
        """The name that clients see, such as PrepareCommit."""
        return self.name.title().replace("_", "")


class TransactionEvent(Enum):
    INIT = auto()
    ADD = auto()
    COMMIT = auto()
    ABORT = auto()
    MARKERS_WRITTEN = auto()  # Every partition has its transaction marker.


TRANSITIONS: Final[Mapping[tuple[TransactionState, TransactionEvent], TransactionState]] = {
    (TransactionState.EMPTY, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.EMPTY, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.ONGOING, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.ONGOING, TransactionEvent.COMMIT): TransactionState.PREPARE_COMMIT,
    (TransactionState.ONGOING, TransactionEvent.ABORT): TransactionState.PREPARE_ABORT,
    (
        TransactionState.PREPARE_COMMIT,
        TransactionEvent.MARKERS_WRITTEN,
    ): TransactionState.COMPLETE_COMMIT,
    (
        TransactionState.PREPARE_ABORT,
        TransactionEvent.MARKERS_WRITTEN,
    ): TransactionState.COMPLETE_ABORT,
    (TransactionState.COMPLETE_COMMIT, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.COMPLETE_COMMIT, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.COMPLETE_ABORT, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.COMPLETE_ABORT, TransactionEvent.ADD): TransactionState.ONGOING,
    # Transaction version 2 only: the client cannot know whether a failed write began one.
    (TransactionState.EMPTY, TransactionEvent.ABORT): TransactionState.PREPARE_ABORT,
    (TransactionState.COMPLETE_COMMIT, TransactionEvent.ABORT): TransactionState.PREPARE_ABORT,
    (TransactionState.COMPLETE_ABORT, TransactionEvent.ABORT): TransactionState.PREPARE_ABORT,
}

_PREPARED: Final = (TransactionState.PREPARE_COMMIT, TransactionState.PREPARE_ABORT)
_COMPLETE: Final = (TransactionState.COMPLETE_COMMIT, TransactionState.COMPLETE_ABORT)


class TransactionMetadata(NamedTuple):
    producer: ProducerIdAndEpoch
    timeout_ms: int
    updated_ms: int
    state: TransactionState = TransactionState.EMPTY
    partitions: tuple[TopicPartition, ...] = ()
    started_ms: int = NO_TIMESTAMP
    version: int = TRANSACTION_VERSION_0
    # The producer id and epoch before the last bump, in case the client missed that response.
    previous: ProducerIdAndEpoch = NO_PRODUCER_ID_AND_EPOCH
    # The producer id to use after the markers, if they exhaust the epoch.
    next_producer_id: int = NO_PRODUCER

    @property
    def is_prepared(self) -> bool:
        """Whether the outcome is decided and the transaction markers are being written."""
        return self.state in _PREPARED

    @property
    def next_producer(self) -> ProducerIdAndEpoch:
        """The producer id and epoch for the client's next transaction."""
        return (
            self.producer
            if self.next_producer_id == NO_PRODUCER
            else ProducerIdAndEpoch(self.next_producer_id, 0)
        )

    def check_not_prepared(self) -> None:
        if self.state in _PREPARED:
            message = "The last transaction's markers are still being written."
            raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS, message)

    def check_producer(self, producer: ProducerIdAndEpoch) -> None:
        if producer.id != self.producer.id:
            message = f"The transactional id does not belong to producer {producer.id}."
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)
        if producer.epoch != self.producer.epoch:
            raise self._fenced_error(producer)

    def prepare_init(
        self, claimed: ProducerIdAndEpoch, timeout_ms: int, now_ms: int, new_id: ProducerIdAllocator
    ) -> "TransactionMetadata":
        """InitProducerId: bump the epoch, which fences older producers with this transactional id.

        A new producer claims NO_PRODUCER_ID_AND_EPOCH, and a recovering one its last id and epoch
        (KIP-360). An ongoing transaction is only aborted, and the caller must then retry.
        """
        self.check_not_prepared()
        if self.state is TransactionState.ONGOING and claimed.id in (NO_PRODUCER, self.producer.id):
            return self.prepare_fence(now_ms)
        if claimed in (NO_PRODUCER_ID_AND_EPOCH, self.producer):
            is_exhausted = self.producer.epoch >= MAX_PRODUCER_EPOCH
            producer = ProducerIdAndEpoch(new_id(), 0) if is_exhausted else _bumped(self.producer)
        elif claimed == self.previous and self.state is not TransactionState.ONGOING:
            producer = self.producer
        else:
            raise self._fenced_error(claimed)
        state = TRANSITIONS[self.state, TransactionEvent.INIT]
        return TransactionMetadata(
            producer, timeout_ms, now_ms, state, version=self.version, previous=claimed
        )

    def prepare_add_partitions(
        self,
        producer: ProducerIdAndEpoch,
        partitions: Iterable[TopicPartition],
        version: int,
        now_ms: int,
    ) -> "TransactionMetadata":
        self.check_not_prepared()
        self.check_producer(producer)
        is_open = self.state is TransactionState.ONGOING
        partitions_after = tuple(dict.fromkeys((*self.partitions, *partitions)))
        if is_open and len(partitions_after) == len(self.partitions):
            return self
        return self._replace(
            state=TRANSITIONS[self.state, TransactionEvent.ADD],
            partitions=partitions_after,
            started_ms=self.started_ms if is_open else now_ms,
            updated_ms=now_ms,
            version=version,
        )

    def prepare_end(
        self, producer: ProducerIdAndEpoch, committed: bool, now_ms: int
    ) -> "TransactionMetadata":
        """EndTxn before transaction version 2, where only the state identifies a retry."""
        self.check_producer(producer)
        self.check_not_prepared()
        if self.state is not TransactionState.ONGOING:
            return self._check_retry(committed)
        state = TRANSITIONS[
            self.state, TransactionEvent.COMMIT if committed else TransactionEvent.ABORT
        ]
        return self._replace(state=state, updated_ms=now_ms, version=TRANSACTION_VERSION_0)

    def prepare_end_with_bump(
        self,
        producer: ProducerIdAndEpoch,
        committed: bool,
        now_ms: int,
        new_id: ProducerIdAllocator,
    ) -> "TransactionMetadata":
        self.check_not_prepared()
        if self.state in _COMPLETE and self._is_one_bump_after(producer):
            return self._check_retry(committed)
        self.check_producer(producer)
        if committed and self.state is not TransactionState.ONGOING:
            raise ApiError(ErrorCode.INVALID_TXN_STATE, "There is no transaction to commit.")
        next_id = new_id() if producer.epoch >= MAX_PRODUCER_EPOCH else NO_PRODUCER
        return self._prepared_with_bump(
            TransactionEvent.COMMIT if committed else TransactionEvent.ABORT, now_ms, next_id
        )

    def prepare_fence(self, now_ms: int) -> "TransactionMetadata":
        """Abort the transaction and bump the epoch to fence its producer, in any version."""
        return self._prepared_with_bump(TransactionEvent.ABORT, now_ms, NO_PRODUCER)

    def prepare_complete(self, now_ms: int, new_id: ProducerIdAllocator) -> "TransactionMetadata":
        producer = self.next_producer
        return self._replace(
            producer=producer
            if producer.epoch <= MAX_PRODUCER_EPOCH
            else ProducerIdAndEpoch(new_id(), 0),
            state=TRANSITIONS[self.state, TransactionEvent.MARKERS_WRITTEN],
            partitions=(),
            updated_ms=now_ms,
            next_producer_id=NO_PRODUCER,
        )

    def _prepared_with_bump(
        self, event: TransactionEvent, now_ms: int, next_id: int
    ) -> "TransactionMetadata":
        return self._replace(
            producer=_bumped(self.producer),
            state=TRANSITIONS[self.state, event],
            started_ms=self.started_ms if self.state is TransactionState.ONGOING else now_ms,
            updated_ms=now_ms,
            version=TRANSACTION_VERSION_2,
            previous=self.producer,
            next_producer_id=next_id,
        )

    def _is_one_bump_after(self, producer: ProducerIdAndEpoch) -> bool:
        if producer.epoch == MAX_PRODUCER_EPOCH:
            return producer == self.previous
        return _bumped(producer) == self.producer

    def _check_retry(self, committed: bool) -> "TransactionMetadata":
        if self.state is not (
            TransactionState.COMPLETE_COMMIT if committed else TransactionState.COMPLETE_ABORT
        ):
            action = "commit" if committed else "abort"
            raise ApiError(ErrorCode.INVALID_TXN_STATE, f"There is no transaction to {action}.")
        return self

    def _fenced_error(self, claimed: ProducerIdAndEpoch) -> ApiError:
        message = f"{claimed} has been replaced by {self.producer}."
        return ApiError(ErrorCode.PRODUCER_FENCED, message)


def _bumped(producer: ProducerIdAndEpoch) -> ProducerIdAndEpoch:
    return ProducerIdAndEpoch(producer.id, producer.epoch + 1)
