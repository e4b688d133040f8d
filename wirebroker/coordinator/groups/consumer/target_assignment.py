"""The steps from what a member says to what it is assigned, whichever protocol it speaks."""

from wirebroker.config.consumer_views import ConsumerGroupSettings, ConsumerSettings
from wirebroker.coordinator.groups.assignment_checks import hash_of, is_too_soon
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
from wirebroker.coordinator.groups.group import JOINING
from wirebroker.metadata.image import MetadataImage, TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition


def broker_settings(context: GroupContext) -> ConsumerSettings:
    return context.broker_settings.view(ConsumerSettings)


def check_room(
    context: GroupContext, group: ConsumerGroup, member_id: str, instance_id: str | None
) -> None:
    if member_id in group.members or group.holder_of(instance_id):
        return
    max_size = broker_settings(context).group_consumer_max_size
    if len(group.members) >= max_size:
        message = f"Group {group.id!r} has reached group.consumer.max.size, {max_size} members."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    context.capacity.check_group_size(len(group.members) + 1)


def take_over(draft: GroupDelta, old_id: str, new_id: str) -> None:
    """A static member is back under a new id. It keeps its partitions, and nobody rebalances."""
    group = draft.group
    profile, target = group.members[old_id], group.target_of(old_id)
    progress = group.progress_of(old_id)._replace(epoch=JOINING, previous_epoch=JOINING)
    draft.remove_member(old_id)
    draft.set_profile(new_id, profile)
    draft.set_target(new_id, target)
    draft.set_progress(new_id, progress)


def update_member(
    context: GroupContext, draft: GroupDelta, member_id: str, profile: MemberMetadata
) -> bool:
    """Begins an epoch if the assignment is now out of date. Says whether it has resubscribed."""
    group, offered = draft.group, broker_settings(context).assignors
    known = group.members.get(member_id)
    old, new = (known or MemberMetadata()).subscription, profile.subscription
    is_outdated = False
    if known is None or _differ(known, profile):
        assignor = group.assignor(offered)
        draft.set_profile(member_id, profile)
        group = draft.group
        # A pattern that is new to the group counts only once its topics have been looked up.
        # There may be none, so what the old one matched is given up now.
        has_other_matches = old.pattern != new.pattern and (
            new.pattern in ("", *group.matches) or bool(group.matches.get(old.pattern))
        )
        is_outdated = (
            old.names != new.names or has_other_matches or group.assignor(offered) != assignor
        )
    if draft.records:
        draft.remove_unused_patterns()
        group = draft.group
        context.capacity.check_member_bytes(group.size_bytes - draft.original.size_bytes)
    if old != new:
        topics = subscribed_topics(group, context.image)
        context.capacity.check_assigned(_growth(draft, topics))
    if is_outdated or _have_topics_changed(group, context.image):
        begin_epoch(draft, context.image)
    return old != new


def _differ(old: MemberMetadata, new: MemberMetadata) -> bool:
    """The order of a classic member's protocols is its order of preference."""
    if old.classic and new.classic and list(old.classic.protocols) != list(new.classic.protocols):
        return True
    return old != new


def _have_topics_changed(group: ConsumerGroup, image: MetadataImage) -> bool:
    if group.checked_image != image.version and hash_topics(group, image) == group.topics_hash:
        group.checked_image = image.version
    return group.checked_image != image.version


def begin_epoch(draft: GroupDelta, image: MetadataImage) -> None:
    draft.set_epoch(draft.group.epoch + 1, hash_topics(draft.group, image))


def subscribed_topics(group: ConsumerGroup, image: MetadataImage) -> list[TopicImage]:
    names = frozenset[str]().union(
        *(each.names for each in group.subscribers), *group.matches.values()
    )
    return [image.topics[name] for name in sorted(image.topics.keys() & names)]


def hash_topics(group: ConsumerGroup, image: MetadataImage) -> int:
    return hash_of(subscribed_topics(group, image))


def _growth(draft: GroupDelta, topics: list[TopicImage]) -> int:
    """Each partition will be in one target, and be held by one member."""
    needed = 2 * sum(len(topic.partitions) for topic in topics)
    return max(needed, draft.group.partition_entries) - draft.original.partition_entries


def update_target(context: GroupContext, draft: GroupDelta, sender_id: str | None = None) -> None:
    """The sender is the member whose progress may be stored in the same batch."""
    group, now_ms = draft.group, context.clock.wall_ms()
    if group.target_epoch >= group.epoch or group.size_gate.has_refused(context, group.epoch):
        return
    settings = context.settings_of(ConsumerGroupSettings, group.id)
    if is_too_soon(group.target_made_ms, now_ms, settings.consumer_assignment_interval_ms):
        return
    topics = subscribed_topics(group, context.image)
    try:
        context.capacity.check_assigned(_growth(draft, topics))
    except ApiError:
        return  # Its topics have grown. The members go on with what they have.
    ids = {topic.name: topic.id for topic in topics}
    wanted = {
        subscription: frozenset(ids[name] for name in group.topics_of(subscription) if name in ids)
        for subscription in group.subscribers
    }
    candidates = [
        MemberSpec(
            member_id, each.instance_id, wanted[each.subscription], group.target_of(member_id)
        )
        for member_id, each in group.members.items()
    ]
    assign = ASSIGNORS[group.assignor(broker_settings(context).assignors)]
    shares = assign(candidates, {topic.id: len(topic.partitions) for topic in topics})
    assignment, holdings = GroupDelta(group), GroupDelta(group)
    for candidate, share in zip(candidates, shares, strict=True):
        if group.targets.get(candidate.id) != frozenset(share):
            assignment.set_target(candidate.id, share)
    assignment.set_target_epoch(group.epoch, now_ms)
    if sender_id is not None:
        holdings.set_progress(sender_id, group.progress_of(sender_id))
    if group.size_gate.admits(
        context, group.epoch, assignment.records, draft.records, holdings.records
    ):
        draft.records += assignment.records


def catch_up(context: GroupContext, draft: GroupDelta) -> None:
    """Does for a group of classic members what the others' heartbeats would, if it had any."""
    group = draft.group
    have_topics_changed = _have_topics_changed(group, context.image)
    is_outdated = have_topics_changed or group.target_epoch < group.epoch
    if is_outdated and all(profile.classic for profile in group.members.values()):
        if have_topics_changed:
            begin_epoch(draft, context.image)
        update_target(context, draft)


def reconcile(
    draft: GroupDelta,
    image: MetadataImage,
    member_id: str,
    owned: reconciliation.Owned,
    *,
    resubscribed: bool,
) -> CurrentAssignment:
    group = draft.group
    before = group.progress_of(member_id)
    is_revoking = before.phase is MemberState.REVOKING and reconciliation.may_own(
        owned, before.revoking
    )
    stays = is_revoking or before.has_reached(group.target_epoch)
    if stays and not resubscribed:
        return before
    topics = group.topics_of(group.members[member_id].subscription)

    def is_wanted(partition: TopicIdPartition) -> bool:
        return image.topic_names.get(partition[0]) in topics

    if stays:
        after = reconciliation.narrow(before, is_wanted, owned)
    else:
        target = set(filter(is_wanted, group.target_of(member_id)))
        after = reconciliation.advance(before, group.target_epoch, target, group.holders, owned)
    if after != before:
        draft.set_progress(member_id, after)
    return after
