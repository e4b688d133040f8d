"""Computes a consumer group's target assignment, as Kafka's TargetAssignmentBuilder does.

A request from a member of either protocol takes three steps: `update_member` bumps the group epoch,
`update_target_assignment` runs the assignor, and `reconcile` updates the current assignment.
"""

from wirebroker.config.consumer_views import ConsumerGroupSettings, ConsumerSettings
from wirebroker.coordinator.groups.assignment_checks import (
    compute_metadata_hash,
    in_assignment_interval,
)
from wirebroker.coordinator.groups.consumer import reconciliation
from wirebroker.coordinator.groups.consumer.assignors import ASSIGNORS, MemberSpec
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import JOIN_EPOCH
from wirebroker.metadata.image import MetadataImage, TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition


def broker_settings(context: GroupContext) -> ConsumerSettings:
    return context.broker_settings.view(ConsumerSettings)


def check_group_size(
    context: GroupContext, group: ConsumerGroup, member_id: str, instance_id: str | None
) -> None:
    if member_id in group.members or group.static_member_id(instance_id):
        return
    max_size = broker_settings(context).group_consumer_max_size
    if len(group.members) >= max_size:
        message = f"Group {group.id!r} has reached group.consumer.max.size, {max_size} members."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    context.capacity.check_group_size(len(group.members) + 1)


def replace_static_member(delta: GroupDelta, old_id: str, new_id: str) -> None:
    """Move a static member to its new member id. It keeps its partitions, with no rebalance."""
    group = delta.group
    metadata, target = group.members[old_id], group.target_assignment(old_id)
    current = group.current_assignment(old_id)._replace(epoch=JOIN_EPOCH, previous_epoch=JOIN_EPOCH)
    delta.remove_member(old_id)
    delta.set_member_metadata(new_id, metadata)
    delta.set_target_assignment(new_id, target)
    delta.set_current_assignment(new_id, current)


def update_member(
    context: GroupContext, delta: GroupDelta, member_id: str, metadata: MemberMetadata
) -> bool:
    """Store the member's metadata, and bump the group epoch if the target assignment is stale.

    Returns whether the subscription changed.
    """
    group, offered = delta.group, broker_settings(context).assignors
    known = group.members.get(member_id)
    old, new = (known or MemberMetadata()).subscription, metadata.subscription
    is_outdated = False
    if known is None or _differ(known, metadata):
        assignor = group.preferred_assignor(offered)
        delta.set_member_metadata(member_id, metadata)
        group = delta.group
        # A pattern that is new to the group takes effect only once it is resolved. It may match
        # nothing, so the old pattern's topics are dropped now.
        has_other_matches = old.pattern != new.pattern and (
            new.pattern in ("", *group.resolved_patterns)
            or bool(group.resolved_patterns.get(old.pattern))
        )
        is_outdated = (
            old.names != new.names
            or has_other_matches
            or group.preferred_assignor(offered) != assignor
        )
    if delta.records:
        delta.remove_unused_patterns()
        group = delta.group
        context.capacity.check_member_bytes(group.size_bytes - delta.original.size_bytes)
    if old != new:
        topics = subscribed_topics(group, context.image)
        context.capacity.check_assigned(_growth(delta, topics))
    if is_outdated or _have_topics_changed(group, context.image):
        bump_group_epoch(delta, context.image)
    return old != new


def _differ(old: MemberMetadata, new: MemberMetadata) -> bool:
    """Also compares the order of a classic member's protocols, which is its preference."""
    if old.classic and new.classic and list(old.classic.protocols) != list(new.classic.protocols):
        return True
    return old != new


def _have_topics_changed(group: ConsumerGroup, image: MetadataImage) -> bool:
    if (
        group.checked_image_version != image.version
        and hash_topics(group, image) == group.metadata_hash
    ):
        group.checked_image_version = image.version
    return group.checked_image_version != image.version


def bump_group_epoch(delta: GroupDelta, image: MetadataImage) -> None:
    delta.set_epoch(delta.group.epoch + 1, hash_topics(delta.group, image))


def subscribed_topics(group: ConsumerGroup, image: MetadataImage) -> list[TopicImage]:
    names = frozenset[str]().union(
        *(each.names for each in group.subscribers), *group.resolved_patterns.values()
    )
    return [image.topics[name] for name in sorted(image.topics.keys() & names)]


def hash_topics(group: ConsumerGroup, image: MetadataImage) -> int:
    return compute_metadata_hash(subscribed_topics(group, image))


def _growth(delta: GroupDelta, topics: list[TopicImage]) -> int:
    """Each partition will count twice: in a target assignment and in a current assignment."""
    needed = 2 * sum(len(topic.partitions) for topic in topics)
    return max(needed, delta.group.partition_entries) - delta.original.partition_entries


def update_target_assignment(
    context: GroupContext, delta: GroupDelta, sender_id: str | None = None
) -> None:
    """Compute a new target assignment if the assignment epoch is behind the group epoch.

    `sender_id` is the member whose current assignment may be written in the same batch.
    """
    group, now_ms = delta.group, context.clock.wall_ms()
    if group.assignment_epoch >= group.epoch or group.size_check.has_rejected(context, group.epoch):
        return
    settings = context.group_settings(ConsumerGroupSettings, group.id)
    if in_assignment_interval(
        group.assignment_timestamp_ms, now_ms, settings.consumer_assignment_interval_ms
    ):
        return
    topics = subscribed_topics(group, context.image)
    try:
        context.capacity.check_assigned(_growth(delta, topics))
    except ApiError:
        return  # The topics have outgrown the shard's capacity. Members keep their assignments.
    ids = {topic.name: topic.id for topic in topics}
    wanted = {
        subscription: frozenset(ids[name] for name in group.topics_of(subscription) if name in ids)
        for subscription in group.subscribers
    }
    specs = [
        MemberSpec(
            member_id,
            each.instance_id,
            wanted[each.subscription],
            group.target_assignment(member_id),
        )
        for member_id, each in group.members.items()
    ]
    assign = ASSIGNORS[group.preferred_assignor(broker_settings(context).assignors)]
    assignments = assign(specs, {topic.id: len(topic.partitions) for topic in topics})
    assignment, sender_delta = GroupDelta(group), GroupDelta(group)
    for spec, partitions in zip(specs, assignments, strict=True):
        if group.target_assignments.get(spec.id) != frozenset(partitions):
            assignment.set_target_assignment(spec.id, partitions)
    assignment.set_assignment_epoch(group.epoch, now_ms)
    if sender_id is not None:
        sender_delta.set_current_assignment(sender_id, group.current_assignment(sender_id))
    if group.size_check.fits(
        context, group.epoch, assignment.records, delta.records, sender_delta.records
    ):
        delta.records += assignment.records


def refresh_if_all_classic(context: GroupContext, delta: GroupDelta) -> None:
    """Update the group epoch and target assignment of a group that has only classic members.

    In any other group, ConsumerGroupHeartbeat does this.
    """
    group = delta.group
    have_topics_changed = _have_topics_changed(group, context.image)
    is_outdated = have_topics_changed or group.assignment_epoch < group.epoch
    if is_outdated and all(metadata.classic for metadata in group.members.values()):
        if have_topics_changed:
            bump_group_epoch(delta, context.image)
        update_target_assignment(context, delta)


def reconcile(
    delta: GroupDelta,
    image: MetadataImage,
    member_id: str,
    owned: reconciliation.OwnedPartitions,
    *,
    resubscribed: bool,
) -> CurrentAssignment:
    """Take one reconciliation step for the member, and return its current assignment."""
    group = delta.group
    before = group.current_assignment(member_id)
    is_revoking = before.state is MemberState.UNREVOKED_PARTITIONS and reconciliation.may_own(
        owned, before.pending_revocation
    )
    stays = is_revoking or before.is_reconciled_to(group.assignment_epoch)
    if stays and not resubscribed:
        return before
    topics = group.topics_of(group.members[member_id].subscription)

    def is_subscribed(partition: TopicIdPartition) -> bool:
        return image.topic_names.get(partition[0]) in topics

    if stays:
        after = reconciliation.revoke_unsubscribed(before, is_subscribed, owned)
    else:
        target = set(filter(is_subscribed, group.target_assignment(member_id)))
        after = reconciliation.next_assignment(
            before, group.assignment_epoch, target, group.owner_counts, owned
        )
    if after != before:
        delta.set_current_assignment(member_id, after)
    return after
