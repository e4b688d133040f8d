"""A rebalance on demand, for those who test how their consumers take one."""

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.target_assignment import begin_epoch
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.share.group import ShareGroup
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.records import epoch_record
from wirebroker.protocol.errors import ApiError, ErrorCode


def rebalance(context: GroupContext, group: Group) -> None:
    if isinstance(group, ClassicGroup) and group.roster:
        group.rebalance()
    elif isinstance(group, ConsumerGroup) and group.members:
        _pass_partitions_round(context, group)
    elif isinstance(group, StreamsGroup) and group.roster:
        context.outbox.store(epoch_record(group.id, group.epoch + 1, group.basis))
    elif isinstance(group, ShareGroup) and group.members:
        context.outbox.store(group.epoch_record(group.metadata_hash))
    else:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"Group {group.id!r} has no member to rebalance.")


def _pass_partitions_round(context: GroupContext, group: ConsumerGroup) -> None:
    """The assignors are sticky, so a new epoch alone would move nothing."""
    draft = GroupDelta(group)
    begin_epoch(draft, context.image)
    if group.target_epoch == group.epoch and draft.group.topics_hash == group.topics_hash:
        alike: dict[object, list[str]] = {}
        for member_id, profile in group.members.items():
            alike.setdefault(profile.subscription, []).append(member_id)
        for ring in alike.values():
            for giver, taker in zip(ring, ring[1:] + ring[:1], strict=True):
                draft.set_target(taker, group.target_of(giver))
        draft.set_target_epoch(draft.group.epoch, context.clock.wall_ms())
    context.outbox.store(*draft.records)
