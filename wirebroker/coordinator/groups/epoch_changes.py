"""Finds the rebalances of consumer, share and streams groups in the records that they write.

Their state changes only by replay, so one comparison here serves every way in which it can.
"""

from collections.abc import Callable
from typing import NamedTuple

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.coordinator.groups.share.group import ShareGroup
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.shard import CoordinatorRecord

EpochGroup = ConsumerGroup | ShareGroup | StreamsGroup


class _Member(NamedTuple):
    client_id: str
    instance_id: str | None
    subscription: object


class _Awaited(NamedTuple):
    epoch: int  # A removal is replayed before the epoch that it causes.
    removed_instance_id: str | None = None


class EpochChanges:
    def __init__(self, context: GroupContext) -> None:
        self.upgraded_members: set[str] = set()  # Their records are new, but they are not.
        self._context = context
        self._awaited: dict[str, _Awaited] = {}

    def on_loaded(self) -> None:
        self.upgraded_members.clear()
        for group in self._context.groups.values():
            if isinstance(group, EpochGroup) and not _is_stable(group):
                self._awaited[group.id] = _Awaited(group.epoch)

    def replay(self, record: CoordinatorRecord, apply: Callable[[CoordinatorRecord], None]) -> None:
        group_id, member_id = (
            getattr(record.key, "group_id", ""),
            getattr(record.key, "member_id", ""),
        )
        old = self._context.groups.get(group_id)
        before, old_epoch = _member(old, member_id), getattr(old, "epoch", None)
        apply(record)
        if not isinstance(group := self._context.groups.get(group_id), EpochGroup):
            self._awaited.pop(group_id, None)
            return
        awaited, tracker = self._awaited.get(group_id), self._context.rebalances
        if before != (after := _member(group, member_id)):
            self._on_member_change(group, member_id, before, after)
        elif group is old and group.epoch != old_epoch and group.members:
            cause = tracker.expected.pop(None, None)
            if cause or not awaited or awaited.epoch < group.epoch:
                tracker.note(group, group.epoch, cause or Cause(Reason.PARTITIONS_CHANGED))
                self._awaited[group_id] = _Awaited(group.epoch)
        awaited = self._awaited.get(group_id)
        if awaited and group.epoch >= awaited.epoch and _is_stable(group):
            del self._awaited[group_id]
            tracker.complete(group, group.epoch, len(group.members), self._context.image)

    def _on_member_change(
        self, group: EpochGroup, member_id: str, before: _Member | None, after: _Member | None
    ) -> None:
        tracker, awaited = self._context.rebalances, _Awaited(group.epoch + 1)
        if before and after:
            if before.subscription == after.subscription:
                return
            cause = Cause(Reason.SUBSCRIPTION_CHANGED, after.client_id)
        elif before:
            downgraded = self._context.pending_conversions.get(group.id)
            if isinstance(downgraded, ClassicGroup) and downgraded.members.get(member_id):
                return
            cause = tracker.expected.pop(member_id, Cause(Reason.LEFT))
            cause = cause._replace(client_id=before.client_id)
            awaited = awaited._replace(removed_instance_id=before.instance_id)
        elif member_id in self.upgraded_members:
            self.upgraded_members.remove(member_id)
            return
        else:
            assert after is not None
            cause = Cause(Reason.JOINED, after.client_id)
            replaced = self._awaited.get(group.id, awaited).removed_instance_id
            if replaced is not None and replaced == after.instance_id:  # That bumps no epoch.
                awaited = _Awaited(group.epoch)
        self._awaited[group.id] = awaited
        tracker.note(group, awaited.epoch, cause._replace(member_id=member_id))


def _member(group: Group | None, member_id: str) -> _Member | None:
    if isinstance(group, ConsumerGroup) and (consumer := group.members.get(member_id)):
        return _Member(consumer.client.id, consumer.instance_id, consumer.subscription)
    if isinstance(group, ShareGroup) and (share := group.members.get(member_id)):
        return _Member(share.metadata.client_id, None, share.metadata.topics)
    if isinstance(group, StreamsGroup) and member_id in group.members:
        metadata = group.members[member_id].metadata
        return _Member(metadata.client_id, metadata.instance_id, metadata.topology_epoch)
    return None


def _is_stable(group: EpochGroup) -> bool:
    if isinstance(group, ShareGroup):  # It calls itself stable whenever it has members.
        return all(member.epoch == group.epoch for member in group.members.values())
    return group.state.value in ("Stable", "Empty")
