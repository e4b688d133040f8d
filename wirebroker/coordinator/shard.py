"""The contract between the runtime and the state machines that it hosts."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import Message

ReplyT = TypeVar("ReplyT")


class CoordinatorRecord(NamedTuple):
    key: Message
    value: Message | None  # None deletes the key.
    version: int = 0  # Of the value.


class CoordinatorResult(NamedTuple, Generic[ReplyT]):
    """The records go into one batch, so they are kept or lost together."""

    reply: ReplyT
    records: Sequence[CoordinatorRecord] = ()
    # What must not be seen until those records, and all before them, have been committed.
    effects: Sequence[Callable[[], None]] = ()
    # Puts soft state right if the records could not be written. None of them has been replayed.
    on_failure: Callable[[ApiError], None] | None = None


class CoordinatorShard(Protocol):
    """The state that one partition of an internal topic holds.

    Hard state changes only in `replay` and `end_transaction`, live and on loading alike. Soft
    state, such as deadlines, may change in a decision and is lost when the shard moves.
    """

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        """`producer_id` is -1 unless the record is part of a transaction."""

    def end_transaction(self, producer_id: int, committed: bool) -> None: ...

    def start(self) -> CoordinatorResult[None]:
        """The log has been replayed: set the deadlines, and resume what was under way."""

    def observe(self, image: MetadataImage) -> CoordinatorResult[None]:
        """Called after `start`, and whenever the metadata changes."""

    def stop(self) -> None:
        """The shard has moved away: refuse whoever still waits on it."""

    @property
    def next_deadline(self) -> int | None:
        """On the monotonic clock."""

    def expire(self, now_ms: int) -> CoordinatorResult[None]:
        """Deal with something that is due. It is called again for as long as anything is."""
