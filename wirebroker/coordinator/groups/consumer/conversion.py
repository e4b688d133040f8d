"""A classic group becomes a consumer group, and back, while its members go on consuming.

The first member of the new protocol upgrades a group, and the last one to go downgrades it.
A classic generation and a group epoch are the same counter.
"""

from collections.abc import Callable

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import ClassicMember
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.consumer import consumer_protocol, target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
    by_topic_id,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage

_RECORDS_PER_MEMBER = 4  # Three tombstones, and a place in the snapshot.
_FRAMING_BYTES = 128
_BYTES_PER_PARTITION = 10  # With the framing of its topic, should it be alone in that.
_USABLE_SHARE = 0.9  # Of a batch. The rest is for the tombstones of the group and of its leavers.


def upgrade(context: GroupContext, classic: ClassicGroup) -> GroupDelta:
    draft = GroupDelta(ConsumerGroup(classic.id), *classic.tombstones())
    if classic.state is ClassicGroupState.EMPTY:
        return draft
    settings = target_assignment.broker_settings(context)
    if not settings.allows_upgrade:
        raise _no_upgrade(classic, "group.consumer.migration.policy does not allow it")
    if not classic.is_of_consumers:
        raise _no_upgrade(classic, "its members are not consumers")
    if len(classic.roster) > settings.group_consumer_max_size:
        raise _no_upgrade(classic, "it has more members than group.consumer.max.size")
    try:
        for member in classic.roster:
            _carry_over(draft, classic, member)
    except MalformedMessage:
        raise _no_upgrade(classic, "a subscription or an assignment cannot be read") from None
    context.capacity.check_assigned(draft.group.partition_entries)
    # In a round the assignment is out of date. A hash that does not match has it made anew.
    is_current = classic.state is ClassicGroupState.STABLE
    topics_hash = target_assignment.hash_topics(draft.group, context.image) if is_current else 0
    draft.set_epoch(classic.generation, topics_hash)
    draft.set_target_epoch(classic.generation)
    return draft


def _carry_over(draft: GroupDelta, classic: ClassicGroup, member: ClassicMember) -> None:
    image, terms, epoch = classic.context.image, member.terms, classic.generation
    partitions, user_data = consumer_protocol.read_assignment(member.assignment, image)
    if user_data:
        raise _no_upgrade(classic, "the data that its custom assignor hands out would be lost")
    metadata = terms.protocols.get(classic.protocol or "", next(iter(terms.protocols.values())))
    subscription, rack_id, _ = consumer_protocol.read_subscription(metadata, image)
    profile = MemberMetadata(member.client, member.instance_id, rack_id, subscription)
    profile = profile._replace(rebalance_timeout_ms=terms.rebalance_timeout_ms, classic=terms)
    holdings = dict.fromkeys(partitions, epoch)
    draft.set_profile(member.id, profile)
    draft.set_target(member.id, partitions)
    draft.set_progress(member.id, CurrentAssignment(epoch, epoch, MemberState.STABLE, holdings))


def _no_upgrade(classic: ClassicGroup, reason: str) -> ApiError:
    message = f"Classic group {classic.id!r} cannot become a consumer group: {reason}."
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def is_due_for_downgrade(context: GroupContext, group: ConsumerGroup) -> bool:
    return (
        0 < len(group.members) <= context.settings.group_max_size
        and all(profile.classic for profile in group.members.values())
        and target_assignment.broker_settings(context).allows_downgrade
        and _fits_one_batch(context, group)
    )


def _fits_one_batch(context: GroupContext, group: ConsumerGroup) -> bool:
    """An estimate from above. A downgrade that cannot be written would keep a leaver for ever."""
    size_bytes = 0
    for member_id, profile in group.members.items():
        assert profile.classic is not None
        ids = group.id + member_id
        names = ids * _RECORDS_PER_MEMBER + (profile.instance_id or "") + "".join(profile.client)
        metadata_bytes = max(map(len, profile.classic.protocols.values()))
        held = group.progress_of(member_id).held
        names += "".join(context.image.topic_names.get(each, "") for each in by_topic_id(held))
        held_bytes = _BYTES_PER_PARTITION * len(held)
        size_bytes += _FRAMING_BYTES + len(names.encode()) + metadata_bytes + held_bytes
    return size_bytes <= context.max_batch_bytes * _USABLE_SHARE


def downgrade(
    context: GroupContext,
    draft: GroupDelta,
    *,
    is_settled: bool,
    undo: Callable[[], None] | None = None,
) -> None:
    """Stores, in place of the draft's records, a classic group of the draft's members."""
    group, heir = draft.group, ClassicGroup(draft.original.id, context)
    for member_id, profile in group.members.items():
        assert profile.classic is not None
        heir.roster.add(
            ClassicMember(
                member_id, profile.instance_id, profile.client, profile.classic, heir.on_silence
            )
        )
    protocol = heir.roster.vote(None)
    for member in heir.roster:
        # Not its target: an upgrade before the next round takes this for what it is using.
        held, metadata = group.progress_of(member.id).held, member.terms.protocols[protocol]
        member.assignment = consumer_protocol.write_assignment(held, metadata, context.image)
    heir.adopt(draft.original.epoch, protocol)
    if not is_settled:
        heir.rebalance()
    heir.succeed(draft.original, undo)
