"""What is known of one transactional id, and every step that it can take.

A step returns the next value or refuses; it changes nothing. Under transaction version 2 (KIP-890)
each ending raises the epoch, so that a late request cannot pass for part of the next transaction.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, IntEnum, auto
from typing import Final, NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_PRODUCER, NO_TIMESTAMP
from wirebroker.records.record import ProducerIdAndEpoch

NOBODY: Final = ProducerIdAndEpoch(NO_PRODUCER, -1)
# No client is given the one epoch above it, which is kept for the markers that fence this one.
LAST_EPOCH: Final = 0x7FFF - 1
OLD_PROTOCOL, BUMPING_PROTOCOL = 0, 2  # Transaction versions.

NewId = Callable[[], int]


class TransactionState(IntEnum):
    """By its number in __transaction_state."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def label(self) -> str:
        """As clients are shown it: PrepareCommit."""
        return self.name.title().replace("_", "")


class TransactionEvent(Enum):
    INIT = auto()
    ADD = auto()
    COMMIT = auto()
    ABORT = auto()
    MARKED = auto()  # Every partition has its marker.


TRANSITIONS: Final[Mapping[tuple[TransactionState, TransactionEvent], TransactionState]] = {
    (TransactionState.EMPTY, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.EMPTY, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.ONGOING, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.ONGOING, TransactionEvent.COMMIT): TransactionState.PREPARE_COMMIT,
    (TransactionState.ONGOING, TransactionEvent.ABORT): TransactionState.PREPARE_ABORT,
    (TransactionState.PREPARE_COMMIT, TransactionEvent.MARKED): TransactionState.COMPLETE_COMMIT,
    (TransactionState.PREPARE_ABORT, TransactionEvent.MARKED): TransactionState.COMPLETE_ABORT,
    (TransactionState.COMPLETE_COMMIT, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.COMPLETE_COMMIT, TransactionEvent.ADD): TransactionState.ONGOING,
    (TransactionState.COMPLETE_ABORT, TransactionEvent.INIT): TransactionState.EMPTY,
    (TransactionState.COMPLETE_ABORT, TransactionEvent.ADD): TransactionState.ONGOING,
    # Version 2 only: its client cannot know whether a failed write began a transaction.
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
    version: int = OLD_PROTOCOL
    # What the same client was called before the last bump, whose reply it may not have had.
    previous: ProducerIdAndEpoch = NOBODY
    # The id that takes over once the markers have used up the last epoch.
    next_id: int = NO_PRODUCER

    @property
    def is_prepared(self) -> bool:
        """Its outcome is decided, and its markers are on their way."""
        return self.state in _PREPARED

    @property
    def successor(self) -> ProducerIdAndEpoch:
        """Who the client is to be in its next transaction."""
        return self.producer if self.next_id == NO_PRODUCER else ProducerIdAndEpoch(self.next_id, 0)

    def check_settled(self) -> None:
        if self.state in _PREPARED:
            message = "The last transaction's markers are still being written."
            raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS, message)

    def check_producer(self, producer: ProducerIdAndEpoch) -> None:
        if producer.id != self.producer.id:
            message = f"The transactional id does not belong to producer {producer.id}."
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)
        if producer.epoch != self.producer.epoch:
            raise self._fenced(producer)

    def initialised(
        self, claimed: ProducerIdAndEpoch, timeout_ms: int, now_ms: int, new_id: NewId
    ) -> "TransactionMetadata":
        """A newcomer claims to be NOBODY; a producer that recovers says who it was (KIP-360).

        An open transaction is only aborted, and the caller must then ask again.
        """
        self.check_settled()
        if self.state is TransactionState.ONGOING and claimed.id in (NO_PRODUCER, self.producer.id):
            return self.fenced(now_ms)
        if claimed in (NOBODY, self.producer):
            is_spent = self.producer.epoch >= LAST_EPOCH
            producer = ProducerIdAndEpoch(new_id(), 0) if is_spent else _bumped(self.producer)
        elif claimed == self.previous and self.state is not TransactionState.ONGOING:
            producer = self.producer
        else:
            raise self._fenced(claimed)
        state = TRANSITIONS[self.state, TransactionEvent.INIT]
        return TransactionMetadata(
            producer, timeout_ms, now_ms, state, version=self.version, previous=claimed
        )

    def extended(
        self,
        producer: ProducerIdAndEpoch,
        partitions: Iterable[TopicPartition],
        version: int,
        now_ms: int,
    ) -> "TransactionMetadata":
        self.check_settled()
        self.check_producer(producer)
        is_open = self.state is TransactionState.ONGOING
        together = tuple(dict.fromkeys((*self.partitions, *partitions)))
        if is_open and len(together) == len(self.partitions):
            return self
        return self._replace(
            state=TRANSITIONS[self.state, TransactionEvent.ADD],
            partitions=together,
            started_ms=self.started_ms if is_open else now_ms,
            updated_ms=now_ms,
            version=version,
        )

    def ended(
        self, producer: ProducerIdAndEpoch, committed: bool, now_ms: int
    ) -> "TransactionMetadata":
        """In the old protocol, where only the state tells a retry from a new request."""
        self.check_producer(producer)
        self.check_settled()
        if self.state is not TransactionState.ONGOING:
            return self._repeated(committed)
        state = TRANSITIONS[
            self.state, TransactionEvent.COMMIT if committed else TransactionEvent.ABORT
        ]
        return self._replace(state=state, updated_ms=now_ms, version=OLD_PROTOCOL)

    def ended_with_bump(
        self, producer: ProducerIdAndEpoch, committed: bool, now_ms: int, new_id: NewId
    ) -> "TransactionMetadata":
        self.check_settled()
        if self.state in _COMPLETE and self._is_one_bump_after(producer):
            return self._repeated(committed)
        self.check_producer(producer)
        if committed and self.state is not TransactionState.ONGOING:
            raise ApiError(ErrorCode.INVALID_TXN_STATE, "There is no transaction to commit.")
        next_id = new_id() if producer.epoch >= LAST_EPOCH else NO_PRODUCER
        return self._prepared_with_bump(
            TransactionEvent.COMMIT if committed else TransactionEvent.ABORT, now_ms, next_id
        )

    def fenced(self, now_ms: int) -> "TransactionMetadata":
        """Aborted over its producer's head, in either protocol."""
        return self._prepared_with_bump(TransactionEvent.ABORT, now_ms, NO_PRODUCER)

    def completed(self, now_ms: int, new_id: NewId) -> "TransactionMetadata":
        producer = self.successor
        return self._replace(
            producer=producer if producer.epoch <= LAST_EPOCH else ProducerIdAndEpoch(new_id(), 0),
            state=TRANSITIONS[self.state, TransactionEvent.MARKED],
            partitions=(),
            updated_ms=now_ms,
            next_id=NO_PRODUCER,
        )

    def _prepared_with_bump(
        self, event: TransactionEvent, now_ms: int, next_id: int
    ) -> "TransactionMetadata":
        return self._replace(
            producer=_bumped(self.producer),
            state=TRANSITIONS[self.state, event],
            started_ms=self.started_ms if self.state is TransactionState.ONGOING else now_ms,
            updated_ms=now_ms,
            version=BUMPING_PROTOCOL,
            previous=self.producer,
            next_id=next_id,
        )

    def _is_one_bump_after(self, producer: ProducerIdAndEpoch) -> bool:
        if producer.epoch == LAST_EPOCH:
            return producer == self.previous
        return _bumped(producer) == self.producer

    def _repeated(self, committed: bool) -> "TransactionMetadata":
        if self.state is not (
            TransactionState.COMPLETE_COMMIT if committed else TransactionState.COMPLETE_ABORT
        ):
            wish = "commit" if committed else "abort"
            raise ApiError(ErrorCode.INVALID_TXN_STATE, f"There is no transaction to {wish}.")
        return self

    def _fenced(self, claimed: ProducerIdAndEpoch) -> ApiError:
        message = f"{claimed} has been replaced by {self.producer}."
        return ApiError(ErrorCode.PRODUCER_FENCED, message)


def _bumped(producer: ProducerIdAndEpoch) -> ProducerIdAndEpoch:
    return ProducerIdAndEpoch(producer.id, producer.epoch + 1)
