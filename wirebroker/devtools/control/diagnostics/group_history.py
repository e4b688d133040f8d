"""Each group's recent rebalances: who caused each, why, how long it took and what moved."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.devtools.control.diagnostics.bounded import BoundedDict
from wirebroker.devtools.control.diagnostics.members import GroupMember, members_of
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import TopicPartition

MAX_GROUPS, MAX_EVENTS, MAX_MOVES = 200, 200, 50
_KEPT_CHARACTERS, _KEPT_TOPICS = 255, 10

_Owners = Mapping[str, str]  # Client ids by member id. Only in a share group are there several.


class Move(NamedTuple):
    topic: str
    partition: int
    from_client_id: str | None  # None if no member had it.
    to_client_id: str | None


class GroupEvent(NamedTuple):
    """One cause of a rebalance. Those of one rebalance share its `moved` and `members`."""

    group: str
    kind: str  # classic, consumer, share or streams.
    generation: int  # Or the group epoch, that it led to.
    time_ms: int
    reason: str
    client_id: str | None  # None if no member caused it.
    member_id: str | None
    detail: str | None
    duration_ms: int | None = None  # Until the group was stable. None while it is not.
    members: int | None = None
    moved: tuple[Move, ...] = ()  # The first 50.
    moved_count: int = 0

    @property
    def summary(self) -> str:
        cause = Cause(Reason(self.reason), self.client_id, self.member_id, self.detail)
        unit = "generation" if self.kind == "classic" else "epoch"
        head = f"group {self.group!r} {unit} {self.generation}: {cause}"
        if self.duration_ms is None:
            return f"{head}; not stable yet"
        moved = f"{self.moved_count} partition{'' if self.moved_count == 1 else 's'} moved"
        return f"{head}; stable after {self.duration_ms} ms, {moved}"


class IdleMembers(NamedTuple):
    client_id: str  # Of one of them.
    members: int
    partitions: int


class Subscriber(NamedTuple):
    client_id: str
    topics: tuple[str, ...]


class UnequalMembers(NamedTuple):
    first: Subscriber
    other: Subscriber
    members: int


_MistakeT = TypeVar("_MistakeT", IdleMembers, UnequalMembers)


@dataclass
class GroupRecord:
    events: deque[GroupEvent] = field(default_factory=lambda: deque(maxlen=MAX_EVENTS))
    owners: dict[TopicPartition, _Owners] = field(default_factory=dict)
    members: int = 0
    partitions: int = 0  # Of the topics that they subscribe to.
    # The latest that a stable generation has had, until one as large is without it.
    idle: IdleMembers | None = None
    unequal: UnequalMembers | None = None


class GroupHistory:
    def __init__(self, clock: Clock) -> None:
        self.records = BoundedDict[str, GroupRecord](MAX_GROUPS)
        self._clock = clock

    def events(self, group: str | None) -> list[GroupEvent]:
        if group is not None:
            return list(self.records[group].events) if group in self.records else []
        every = (event for record in self.records.values() for event in record.events)
        return sorted(every, key=lambda event: event.time_ms)

    def on_rebalance_cause(self, group: Group, generation: int, cause: Cause) -> None:
        reason, who = cause.reason, cause[1:]
        event = GroupEvent(
            group.id, group.TYPE, generation, self._clock.wall_ms(), reason.value, *who
        )
        self._record(group.id).events.append(event)

    def on_group_stable(self, group: Group, generation: int, image: MetadataImage) -> None:
        record, now_ms = self._record(group.id), self._clock.wall_ms()
        members = list(members_of(group, image))
        owners: dict[TopicPartition, dict[str, str]] = {}
        for member in members:
            for partition in member.partitions:
                owners.setdefault(partition, {})[member.id] = member.client_id[:_KEPT_CHARACTERS]
        moves = list(_moves(record.owners, owners))
        moved = tuple(moves[:MAX_MOVES])
        # A classic group's leader rejoins when it sees new partitions, and need not say why.
        partitions = _partition_count(members, image)
        have_changed = partitions != record.partitions
        events = record.events
        for position in reversed(range(len(events))):
            if (event := events[position]).duration_ms is not None:
                break
            if event.reason == Reason.REJOINED and have_changed:
                event = event._replace(reason=Reason.PARTITIONS_CHANGED.value)
            events[position] = event._replace(
                generation=min(event.generation, generation),
                duration_ms=max(now_ms - event.time_ms, 0),
                members=len(members),
                moved=moved,
                moved_count=len(moves),
            )
        record.owners, record.members = dict(owners.items()), len(members)
        record.partitions = partitions
        if group.TYPE in ("classic", "consumer"):
            record.idle = _idle(members, partitions) or _unless_mended(record.idle, members)
        record.unequal = _unequal(members) or _unless_mended(record.unequal, members)

    def _record(self, group: str) -> GroupRecord:
        """The group that was quiet the longest is forgotten first."""
        record = self.records.pop(group) if group in self.records else GroupRecord()
        return self.records.put(group, record)


def _moves(
    old: Mapping[TopicPartition, _Owners], new: Mapping[TopicPartition, _Owners]
) -> Iterator[Move]:
    for partition in sorted(old.keys() | new.keys()):
        before, after = old.get(partition, {}), new.get(partition, {})
        if before != after:
            lost = next((client for id, client in before.items() if id not in after), None)
            gained = next((client for id, client in after.items() if id not in before), None)
            yield Move(*partition, lost, gained)


def _partition_count(members: list[GroupMember], image: MetadataImage) -> int:
    topics = {topic for member in members for topic in member.topics}
    return sum(len(image.topics[name].partitions) for name in topics if name in image.topics)


def _idle(members: list[GroupMember], partitions: int) -> IdleMembers | None:
    idle = next((member for member in reversed(members) if not member.partitions), None)
    if idle and 0 < partitions < len(members):
        return IdleMembers(idle.client_id[:_KEPT_CHARACTERS], len(members), partitions)
    return None


def _unequal(members: list[GroupMember]) -> UnequalMembers | None:
    def subscriber(member: GroupMember) -> Subscriber:
        topics = (topic[:_KEPT_CHARACTERS] for topic in sorted(member.topics)[:_KEPT_TOPICS])
        return Subscriber(member.client_id[:_KEPT_CHARACTERS], tuple(topics))

    subscribed = [member for member in members if member.topics]  # A pattern may match none yet.
    other = next((each for each in subscribed if each.topics != subscribed[0].topics), None)
    if other is None:
        return None
    return UnequalMembers(subscriber(subscribed[0]), subscriber(other), len(members))


def _unless_mended(earlier: _MistakeT | None, members: list[GroupMember]) -> _MistakeT | None:
    """That members have left, as they do at a test's end, mends nothing."""
    return earlier if earlier and len(members) < earlier.members else None
