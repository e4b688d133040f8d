"""The interface of all group types. They share one group id namespace and one offset store."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import ClassVar, NamedTuple, Protocol

from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicPartition

# Member epochs by which a heartbeat joins, leaves, or leaves temporarily as a static member.
JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH = 0, -1, -2
INITIAL_GROUP_EPOCH = 1  # Not 0: a member given epoch 0 would consider itself still joining.
NO_TIMEOUT = -1  # As a rebalance timeout: unchanged.
MIN_OFFSET_COMMIT_VERSION = 9  # Of OffsetCommit.


_BLANKS = "".join(map(chr, range(ord(" ") + 1)))  # The characters that Java's `trim` removes.


class RequestingMember(NamedTuple):
    """The member identity that a request claims."""

    member_id: str
    instance_id: str | None
    generation: int  # Or the member epoch, in a consumer or streams group.


ANONYMOUS = RequestingMember("", None, -1)


class OffsetCommit(NamedTuple):
    """The parts of an offset commit that a group validates."""

    sender: RequestingMember
    partitions: Sequence[tuple[TopicPartition, bytes]]  # Each with its topic id.
    is_transactional: bool
    version: int  # The request's API version.


class Group(Protocol):
    TYPE: ClassVar[str]  # The group type that ListGroups reports.

    @property
    def id(self) -> str: ...

    @property
    def protocol_type(self) -> str: ...

    @property
    def state(self) -> Enum:
        """The value is the state name that clients see."""

    @property
    def is_removable(self) -> bool:
        """Whether the coordinator may delete the group once it has no offsets."""

    def check_empty(self) -> None: ...

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        """The tombstones that delete an empty group, but not its offsets."""

    def validate_offset_commit(self, commit: OffsetCommit) -> None: ...

    def validate_offset_fetch(self, member_id: str | None, member_epoch: int) -> None: ...

    def validate_offset_delete(self) -> None: ...

    def is_subscribed_to(self, topic: str) -> bool: ...

    def retention_start_ms(self, topic: str, committed_ms: int) -> int | None:
        """When an offset's retention period began (KIP-211). None while it may be in use."""


class GroupManager(Protocol):
    """Manages a shard's groups of one type."""

    RECORDS: ClassVar[Mapping[type[Message], type[Message]]]  # Value class by key class.

    def replay(self, record: CoordinatorRecord) -> None:
        """Apply one record. After compaction, a group's records may come in any order."""

    def on_loaded(self) -> None:
        """Start each member's session timeout. Called after the first image, for its configs."""

    def on_metadata_update(self) -> None:
        """Called when the context has a new metadata image."""


def check_not_blank(**ids: str | None) -> None:
    for field, text in ids.items():
        if text is not None and not text.strip(_BLANKS):
            raise ApiError(ErrorCode.INVALID_REQUEST, f"The {field.replace('_', ' ')} is empty.")
