"""A classic group's members, indexed so that no request scans them all."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from wirebroker.coordinator.groups.context import GroupContext, TimerTask
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, sync_group

_MEMBER_OVERHEAD_BYTES = 1024
_PROTOCOL_OVERHEAD_BYTES = 128


class ClientInfo(NamedTuple):
    id: str
    host: str


class JoinParameters(NamedTuple):
    """The parameters that a member sends with each JoinGroup."""

    protocols: Mapping[str, bytes]  # In order of preference. Only the leader reads the metadata.
    session_timeout_ms: int
    rebalance_timeout_ms: int

    @property
    def size_bytes(self) -> int:
        sizes = (len(name) + len(metadata) for name, metadata in self.protocols.items())
        return sum(sizes) + _PROTOCOL_OVERHEAD_BYTES * len(self.protocols)


class JoinRequest(NamedTuple):
    """A JoinGroup request, normalized across API versions."""

    member_id: str
    instance_id: str | None
    client: ClientInfo
    protocol_type: str
    parameters: JoinParameters
    requires_known_member_id: bool  # A new member is first sent its id, then rejoins (KIP-394).
    can_skip_assignment: bool  # KIP-814
    reason: str | None = None  # KIP-800


def base_member_bytes(*names: str | None) -> int:
    return _MEMBER_OVERHEAD_BYTES + sum(len(name or "") for name in names)


class ClassicMember:
    __slots__ = (
        "assignment",
        "awaiting_sync",
        "client",
        "id",
        "instance_id",
        "is_new",
        "is_pending_sync",
        "parameters",
        "session_timer",
    )

    def __init__(
        self,
        member_id: str,
        instance_id: str | None,
        client: ClientInfo,
        parameters: JoinParameters,
        on_session_timeout: Callable[["ClassicMember"], None],
    ) -> None:
        self.id = member_id
        self.instance_id = instance_id
        self.client = client
        self.parameters = parameters
        self.assignment = b""
        self.is_new = False  # It has not completed a join phase yet.
        self.is_pending_sync = False
        self.awaiting_sync: PendingResponse[sync_group.Response] | None = None
        self.session_timer: TimerTask = partial(on_session_timeout, self)

    @property
    def size_bytes(self) -> int:
        return (
            base_member_bytes(self.id, self.instance_id, self.client.id)
            + self.parameters.size_bytes
        )


class ClassicMembers:
    def __init__(self, context: GroupContext) -> None:
        self.leader: ClassicMember | None = None
        # Members whose JoinGroup is waiting for the join phase to end.
        self.awaiting_join: dict[ClassicMember, PendingResponse[join_group.Response]] = {}
        # Pending members: given an id, but not yet rejoined.
        self.pending: dict[str, TimerTask] = {}
        self._context = context
        self._by_id: dict[str, ClassicMember] = {}
        self._by_instance: dict[str, ClassicMember] = {}
        self._protocol_counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[ClassicMember]:
        return iter(self._by_id.values())

    def get(self, member_id: str) -> ClassicMember | None:
        return self._by_id.get(member_id)

    def static_member(self, instance_id: str | None) -> ClassicMember | None:
        return None if instance_id is None else self._by_instance.get(instance_id)

    def validate(self, member_id: str, instance_id: str | None) -> ClassicMember:
        member = self.get(member_id) if instance_id is None else self.static_member(instance_id)
        if member is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, "The group has no such member.")
        if member.id != member_id:
            raise ApiError(ErrorCode.FENCED_INSTANCE_ID, "Another member has that instance id.")
        return member

    def add(self, member: ClassicMember) -> None:
        self._index(member)
        self.leader = self.leader or member

    def remove(self, member: ClassicMember) -> None:
        self._unindex(member)
        self._context.timers.cancel(member.session_timer)
        if member is self.leader:
            self.leader = next(iter(self), None)

    def update(self, member: ClassicMember, member_id: str, parameters: JoinParameters) -> None:
        self._unindex(member)
        member.id, member.parameters = member_id, parameters
        self._index(member)

    def _index(self, member: ClassicMember) -> None:
        self._by_id[member.id] = member
        if member.instance_id is not None:
            self._by_instance[member.instance_id] = member
        self._protocol_counts.update(member.parameters.protocols.keys())
        self._context.capacity.member_bytes += member.size_bytes

    def _unindex(self, member: ClassicMember) -> None:
        del self._by_id[member.id]
        if member.instance_id is not None:
            del self._by_instance[member.instance_id]
        for name in member.parameters.protocols:
            self._protocol_counts[name] -= 1
            if not self._protocol_counts[name]:
                del self._protocol_counts[name]
        self._context.capacity.member_bytes -= member.size_bytes

    def add_pending(self, member_id: str, on_timeout: TimerTask) -> None:
        self.pending[member_id] = on_timeout
        self._context.capacity.member_bytes += base_member_bytes(member_id)

    def remove_pending(self, member_id: str) -> bool:
        on_timeout = self.pending.pop(member_id, None)
        if on_timeout:
            self._context.timers.cancel(on_timeout)
            self._context.capacity.member_bytes -= base_member_bytes(member_id)
        return on_timeout is not None

    @property
    def all_joined(self) -> bool:
        return len(self.awaiting_join) == len(self) and not self.pending

    @property
    def rebalance_timeout_ms(self) -> int:
        return max([0, *(member.parameters.rebalance_timeout_ms for member in self)])

    def all_support(self, protocol: str) -> bool:
        return self._protocol_counts[protocol] == len(self)

    def select_protocol(self, current: str | None) -> str:
        """Each member votes for its first protocol that all support. A tie keeps `current`."""
        votes = Counter(
            next(filter(self.all_support, member.parameters.protocols)) for member in self
        )
        return max(votes, key=lambda protocol: (votes[protocol], protocol == current))
