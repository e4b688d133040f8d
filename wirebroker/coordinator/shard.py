"""The interface between the coordinator runtime and its shards, which are state machines."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import Message

ReplyT = TypeVar("ReplyT")


class CoordinatorRecord(NamedTuple):
    key: Message
    value: Message | None  # None is a tombstone.
    version: int = 0  # The value's schema version.


class CoordinatorResult(NamedTuple, Generic[ReplyT]):
    """The result of an operation. Its records are appended atomically, as one batch."""

    reply: ReplyT
    records: Sequence[CoordinatorRecord] = ()
    # Callbacks to run once these records, and all earlier ones, are committed.
    effects: Sequence[Callable[[], None]] = ()
    # Rolls back soft state if the append fails, in which case no record was replayed.
    on_failure: Callable[[ApiError], None] | None = None


class CoordinatorShard(Protocol):
    """The state machine for one partition of an internal topic.

    Hard state changes only in `replay` and `replay_end_transaction_marker`, both while loading and
    afterwards. Soft state, such as timers, may change in any operation and is lost on unloading.
    """

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        """`producer_id` is -1 unless the record is part of a transaction."""

    def replay_end_transaction_marker(self, producer_id: int, committed: bool) -> None: ...

    def on_loaded(self) -> CoordinatorResult[None]:
        """Called once the log is replayed: schedule timers and resume unfinished work."""

    def on_metadata_update(self, image: MetadataImage) -> CoordinatorResult[None]:
        """Called after `on_loaded`, and whenever the metadata image changes."""

    def on_unloaded(self) -> None:
        """Called when this broker stops coordinating the partition: fail waiting requests."""

    @property
    def next_deadline(self) -> int | None:
        """When the earliest timer is due, on the monotonic clock."""

    def run_due_timer(self, now_ms: int) -> CoordinatorResult[None]:
        """Run one timer that is due. The runtime calls this until none is."""
