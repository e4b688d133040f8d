"""ShareGroupHeartbeat: updates the group epoch, the target assignment, then the current one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wirebroker.coordinator.groups.assignment_checks import (
    NEVER_MS,
    compute_metadata_hash,
    in_assignment_interval,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.share.assignor import Assignment, assign, partitions_in, size_of
from wirebroker.coordinator.groups.share.group import MemberMetadata, ShareGroup, ShareMember
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import MetadataImage, TopicImage
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import share_group_records as stored
from wirebroker.protocol.topics import TopicIdPartition, group_by_topic

_STABLE = 0  # Kafka's MemberState.STABLE, the only state of a share group member.
_UNINITIALIZED_OFFSET = -1  # A start offset that leaves the choice to share.auto.offset.reset.


class TopicSubscribers:
    """The subscribed topics that exist, each with its subscribers."""

    def __init__(self, metadata_by_id: Mapping[str, MemberMetadata], image: MetadataImage) -> None:
        self.subscribers = group_by_topic(
            (image.topics[name].id, member_id)
            for member_id, metadata in metadata_by_id.items()
            for name in metadata.topics
            if name in image.topics
        )
        self._topics: Sequence[TopicImage] = [
            image.topics[image.topic_names[topic_id]] for topic_id in sorted(self.subscribers)
        ]

    @property
    def hash(self) -> int:
        return compute_metadata_hash(self._topics)

    def assignable(self, group: ShareGroup) -> Assignment:
        ready = group.state_partitions.initialized
        return {topic.id: ready[topic.id] for topic in self._topics if ready.get(topic.id)}

    def uninitialized(self, group: ShareGroup) -> dict[TopicIdPartition, int]:
        """Start offsets of partitions with no state. One added to a topic in use starts at 0."""
        starts = {}
        for topic in self._topics:
            ready = set(group.state_partitions.initialized.get(topic.id, ()))
            for index in range(len(topic.partitions)):
                if index not in ready:
                    starts[topic.id, index] = 0 if ready else _UNINITIALIZED_OFFSET
        return starts


def metadata_by_member(group: ShareGroup) -> dict[str, MemberMetadata]:
    return {member.id: member.metadata for member in group.members.values()}


class HeartbeatChanges(NamedTuple):
    records: Sequence[CoordinatorRecord]
    member_epoch: int
    assigned: Assignment
    needs_state: bool  # A subscribed partition has no share state yet.


def compute_changes(
    context: GroupContext,
    group: ShareGroup,
    member: ShareMember,
    metadata: MemberMetadata,
    interval_ms: int,
) -> HeartbeatChanges:
    """The group and the member may be new, in which case replaying the records creates them."""
    image, now_ms = context.image, context.clock.wall_ms()
    is_known = metadata == member.metadata
    if is_known and group.checked_image_version == image.version and member.epoch == group.epoch:
        return HeartbeatChanges((), member.epoch, member.assigned, needs_state=False)
    records = []
    if not is_known:
        key = stored.ShareGroupMemberMetadataKey(group.id, member.id)
        records.append(CoordinatorRecord(key, stored.ShareGroupMemberMetadataValue(*metadata)))
    members = group.members | {member.id: member}
    subscriptions = TopicSubscribers(metadata_by_member(group) | {member.id: metadata}, image)
    assignable, epoch = subscriptions.assignable(group), group.epoch
    in_target = {
        partition_id for each in members.values() for partition_id in partitions_in(each.target)
    }
    if (
        metadata.topics != member.metadata.topics
        or subscriptions.hash != group.metadata_hash
        or (group.assignment_epoch == epoch and not in_target.issuperset(partitions_in(assignable)))
    ):
        records.append(group.epoch_record(subscriptions.hash))
        epoch += 1

    target, target_epoch = member.target, group.assignment_epoch
    # The assignment interval limits work in a busy group. It does not delay a first assignment.
    is_due = not in_assignment_interval(group.assignment_timestamp_ms, now_ms, interval_ms)
    if (
        target_epoch < epoch
        and (is_due or not in_target)
        and not group.size_check.has_rejected(context, epoch)
    ):
        before = {each.id: each.target for each in members.values()}
        targets = assign(assignable, subscriptions.subscribers, before)
        changed = (m for m in members if targets[m] != before[m] or m not in group.members)
        changes = [_target_record(group, each, targets[each]) for each in changed]
        changes.append(_target_epoch_record(group, epoch, now_ms))
        if _has_capacity(context, group, targets) and group.size_check.fits(
            context, epoch, changes, records
        ):
            records += changes
            target, target_epoch = targets[member.id], epoch

    subscribers = subscriptions.subscribers
    assigned = {t: indexes for t, indexes in target.items() if member.id in subscribers.get(t, ())}
    if (target_epoch, assigned) != (member.epoch, member.assigned):
        records.append(_assignment_record(group, member, target_epoch, assigned))
    needs_state = bool(subscriptions.uninitialized(group))
    if not (records or needs_state) and target_epoch == epoch:
        group.checked_image_version = image.version
    return HeartbeatChanges(records, target_epoch, assigned, needs_state)


def _has_capacity(
    context: GroupContext, group: ShareGroup, targets: Mapping[str, Assignment]
) -> bool:
    """Each partition will count twice: in a target assignment and in a current assignment."""
    present = sum(member.partition_entries for member in group.members.values())
    try:
        context.capacity.check_assigned(2 * sum(map(size_of, targets.values())) - present)
    except ApiError:
        return False  # Members keep their assignments. The cause has been logged.
    return True


def leave(group: ShareGroup, member: ShareMember, image: MetadataImage) -> list[CoordinatorRecord]:
    keys = (
        stored.ShareGroupCurrentMemberAssignmentKey,
        stored.ShareGroupTargetAssignmentMemberKey,
        stored.ShareGroupMemberMetadataKey,
    )
    records = [CoordinatorRecord(key(group.id, member.id), None) for key in keys]
    others = metadata_by_member(group)
    del others[member.id]
    records.append(group.epoch_record(TopicSubscribers(others, image).hash))
    if not others:
        records.append(_target_epoch_record(group, group.epoch + 1, NEVER_MS))
    return records


def _target_record(group: ShareGroup, member_id: str, target: Assignment) -> CoordinatorRecord:
    topics = [stored.TopicPartition(*each) for each in target.items()]
    return CoordinatorRecord(
        stored.ShareGroupTargetAssignmentMemberKey(group.id, member_id),
        stored.ShareGroupTargetAssignmentMemberValue(topics),
    )


def _target_epoch_record(group: ShareGroup, epoch: int, now_ms: int) -> CoordinatorRecord:
    return CoordinatorRecord(
        stored.ShareGroupTargetAssignmentMetadataKey(group.id),
        stored.ShareGroupTargetAssignmentMetadataValue(epoch, now_ms),
    )


def _assignment_record(
    group: ShareGroup, member: ShareMember, epoch: int, assigned: Assignment
) -> CoordinatorRecord:
    previous = member.previous_epoch if epoch == member.epoch else member.epoch
    topics = [stored.TopicPartitions(*each) for each in assigned.items()]
    return CoordinatorRecord(
        stored.ShareGroupCurrentMemberAssignmentKey(group.id, member.id),
        stored.ShareGroupCurrentMemberAssignmentValue(epoch, previous, _STABLE, topics),
    )
