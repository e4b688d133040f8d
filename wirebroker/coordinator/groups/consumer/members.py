"""A consumer group member: its metadata, its subscription and its current assignment."""

from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping
from enum import IntEnum
from random import Random
from types import MappingProxyType
from typing import NamedTuple

from wirebroker.coordinator.groups.classic.members import (
    ClientInfo,
    JoinParameters,
    base_member_bytes,
)
from wirebroker.coordinator.groups.group import JOIN_EPOCH, NO_TIMEOUT
from wirebroker.protocol.topics import TopicIdPartition

NAME_OVERHEAD_BYTES = 96

# The member epoch in which each partition was assigned.
PartitionEpochs = Mapping[TopicIdPartition, int]
NO_PARTITIONS: PartitionEpochs = MappingProxyType({})


class Subscription(NamedTuple):
    names: frozenset[str] = frozenset()
    pattern: str = ""  # Empty for none.

    @property
    def size_bytes(self) -> int:
        return NAME_OVERHEAD_BYTES * len(self.names)


class MemberMetadata(NamedTuple):
    """What a member has reported about itself. A heartbeat carries only the changed fields."""

    client: ClientInfo = ClientInfo("", "")
    instance_id: str | None = None
    rack_id: str | None = None
    subscription: Subscription = Subscription()
    assignor: str | None = None
    rebalance_timeout_ms: int = NO_TIMEOUT
    classic: JoinParameters | None = None  # Set if it uses the classic protocol.

    def size_bytes(self, member_id: str) -> int:
        """Counts subscription text per member: it is shared, but a describe response repeats it."""
        fixed = base_member_bytes(member_id, self.instance_id, self.rack_id, self.client.id)
        text = len(self.subscription.pattern) + sum(len(n) + 1 for n in self.subscription.names)
        return fixed + text + (self.classic.size_bytes if self.classic else 0)


class MemberState(IntEnum):
    """The values are stored in the log."""

    STABLE = 0
    UNREVOKED_PARTITIONS = 1  # It keeps its epoch until it acknowledges the revocation.
    UNRELEASED_PARTITIONS = 2  # Waiting for other members to revoke partitions.


class CurrentAssignment(NamedTuple):
    """A member's current assignment, which reconciliation moves towards its target assignment."""

    epoch: int = JOIN_EPOCH
    previous_epoch: int = -1
    state: MemberState = MemberState.STABLE
    assigned: PartitionEpochs = NO_PARTITIONS
    pending_revocation: PartitionEpochs = NO_PARTITIONS

    @property
    def held(self) -> list[TopicIdPartition]:
        """The partitions that cannot be assigned to another member yet."""
        return [*self.assigned, *self.pending_revocation]

    def is_reconciled_to(self, target_epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == target_epoch


def by_topic_id(partitions: Iterable[TopicIdPartition]) -> dict[bytes, list[int]]:
    indexes: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        indexes.setdefault(topic_id, []).append(index)
    return indexes


def new_member_id(random: Random) -> str:
    return urlsafe_b64encode(random.randbytes(16)).rstrip(b"=").decode()
