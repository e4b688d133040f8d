"""What a consumer group knows of one member: what it asks for, and how far it has got."""

from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping
from enum import IntEnum
from random import Random
from types import MappingProxyType
from typing import NamedTuple

from wirebroker.coordinator.groups.classic.members import ClientInfo, JoinParameters, seat_bytes
from wirebroker.coordinator.groups.group import JOINING, NO_TIMEOUT
from wirebroker.protocol.topics import TopicIdPartition

NAME_OVERHEAD_BYTES = 96

PartitionEpochs = Mapping[
    TopicIdPartition, int
]  # Each with the epoch in which the member was given it.
NOTHING: PartitionEpochs = MappingProxyType({})


class Subscription(NamedTuple):
    names: frozenset[str] = frozenset()
    pattern: str = ""  # Empty for none.

    @property
    def size_bytes(self) -> int:
        return NAME_OVERHEAD_BYTES * len(self.names)


class MemberMetadata(NamedTuple):
    """What a member has said of itself. A heartbeat names only what has changed."""

    client: ClientInfo = ClientInfo("", "")
    instance_id: str | None = None
    rack_id: str | None = None
    subscription: Subscription = Subscription()
    assignor: str | None = None
    rebalance_timeout_ms: int = NO_TIMEOUT
    classic: JoinParameters | None = None  # If it speaks JoinGroup and SyncGroup.

    def size_bytes(self, member_id: str) -> int:
        """Members share a subscription's objects, but a description repeats its text for each."""
        seat = seat_bytes(member_id, self.instance_id, self.rack_id, self.client.id)
        text = len(self.subscription.pattern) + sum(len(n) + 1 for n in self.subscription.names)
        return seat + text + (self.classic.size_bytes if self.classic else 0)


class MemberState(IntEnum):
    """By the numbers that are stored."""

    STABLE = 0
    REVOKING = 1  # It stays in its epoch until it confirms that it has let some partitions go.
    WAITING = 2  # For partitions that others have yet to let go.


class CurrentAssignment(NamedTuple):
    """A member's way towards its target."""

    epoch: int = JOINING
    previous_epoch: int = -1
    phase: MemberState = MemberState.STABLE
    assigned: PartitionEpochs = NOTHING
    revoking: PartitionEpochs = NOTHING

    @property
    def held(self) -> list[TopicIdPartition]:
        """Nobody else may be given these."""
        return [*self.assigned, *self.revoking]

    def has_reached(self, target_epoch: int) -> bool:
        return self.phase is MemberState.STABLE and self.epoch == target_epoch


def by_topic_id(partitions: Iterable[TopicIdPartition]) -> dict[bytes, list[int]]:
    indexes: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        indexes.setdefault(topic_id, []).append(index)
    return indexes


def new_member_id(random: Random) -> str:
    return urlsafe_b64encode(random.randbytes(16)).rstrip(b"=").decode()
