"""What every kind of group has in common. They share one id space, and one store of offsets."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import ClassVar, NamedTuple, Protocol

from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicPartition

# The epochs that a heartbeat gives in order to join, to leave, and to leave for a while.
JOINING, LEAVING, AWAY = 0, -1, -2
FIRST_EPOCH = 1  # A member that is sent 0 would take itself for one that has yet to join.
NO_TIMEOUT = -1  # As a rebalance time-out: the same as before.
FIRST_COMMIT_WITH_EPOCH = 9  # A version of OffsetCommit.


_BLANKS = "".join(map(chr, range(ord(" ") + 1)))  # What Java trims from a string.


class RequestingMember(NamedTuple):
    """Who a request says that it is from."""

    member_id: str
    instance_id: str | None
    generation: int  # Or the member's epoch, in a group that the broker assigns.


ANONYMOUS = RequestingMember("", None, -1)


class OffsetCommit(NamedTuple):
    """What a group needs to know to accept offsets, or to refuse them."""

    sender: RequestingMember
    partitions: Sequence[tuple[TopicPartition, bytes]]  # Each with its topic's id.
    is_transactional: bool
    version: int  # Of the request.


class Group(Protocol):
    TYPE: ClassVar[str]  # As ListGroups names it.

    @property
    def id(self) -> str: ...

    @property
    def protocol_type(self) -> str: ...

    @property
    def state(self) -> Enum:
        """Its value is the name that clients are shown."""

    @property
    def is_vacant(self) -> bool:
        """Whether it may be removed unasked, once it has no offsets."""

    def check_empty(self) -> None: ...

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        """Those that remove an empty group, but not its offsets."""

    def accept_commit(self, commit: OffsetCommit) -> None: ...

    def check_offset_reader(self, member_id: str | None, member_epoch: int) -> None: ...

    def check_offsets_deletable(self) -> None: ...

    def is_subscribed_to(self, topic: str) -> bool: ...

    def unused_since(self, topic: str, committed_ms: int) -> int | None:
        """When the retention of an offset began to run (KIP-211). None while it may be in use."""


class GroupManager(Protocol):
    """All of a shard's groups of one kind."""

    RECORDS: ClassVar[Mapping[type[Message], type[Message]]]  # The value that goes with each key.

    def replay(self, record: CoordinatorRecord) -> None:
        """After compaction a group's records may come in any order."""

    def resume(self) -> None:
        """Gives each member a whole session. It follows the first image, which has its length."""

    def observe(self) -> None:
        """The context has a new image."""


def check_not_blank(**ids: str | None) -> None:
    for field, text in ids.items():
        if text is not None and not text.strip(_BLANKS):
            raise ApiError(ErrorCode.INVALID_REQUEST, f"The {field.replace('_', ' ')} is empty.")
