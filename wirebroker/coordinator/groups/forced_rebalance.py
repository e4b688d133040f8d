"""Forces a rebalance or a member's eviction, so that users can test their consumers with one."""

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.target_assignment import bump_group_epoch
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.member_timeouts import MemberTimeout, TimeoutKind
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.coordinator.groups.share.group import ShareGroup
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.records import epoch_record
from wirebroker.protocol.errors import ApiError, ErrorCode


def rebalance(context: GroupContext, group: Group, detail: str | None) -> None:
    cause = Cause(Reason.FORCED, detail=detail)
    if isinstance(group, ClassicGroup) and group.members:
        group.note_cause(cause)
        group.rebalance()
        return
    if isinstance(group, ConsumerGroup) and group.members:
        _rotate_partitions(context, group)
    elif isinstance(group, StreamsGroup) and group.members:
        context.result_builder.add_records(
            epoch_record(group.id, group.epoch + 1, group.assignment_inputs)
        )
    elif isinstance(group, ShareGroup) and group.members:
        context.result_builder.add_records(group.epoch_record(group.metadata_hash))
    else:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"Group {group.id!r} has no member to rebalance.")
    context.rebalances.expected = {None: cause}


def evict(context: GroupContext, group: Group, member_id: str, detail: str | None) -> None:
    """Remove the member as its session timeout would. Its next heartbeat is refused."""
    if isinstance(group, ClassicGroup):
        if member := group.members.get(member_id):
            group.remove_member(member, Reason.EVICTED, detail)
            group.rebalance()
        return
    context.rebalances.expected = {member_id: Cause(Reason.EVICTED, detail=detail)}
    for timer in context.timers:
        if isinstance(timer, MemberTimeout) and (timer.group_id, timer.member_id, timer.kind) == (
            group.id,
            member_id,
            TimeoutKind.SESSION,
        ):
            timer.fence_member(undo=lambda: None)


def _rotate_partitions(context: GroupContext, group: ConsumerGroup) -> None:
    """Rotate the target assignments: the assignors are sticky, so an epoch bump moves nothing."""
    delta = GroupDelta(group)
    bump_group_epoch(delta, context.image)
    if group.assignment_epoch == group.epoch and delta.group.metadata_hash == group.metadata_hash:
        by_subscription: dict[object, list[str]] = {}
        for member_id, metadata in group.members.items():
            by_subscription.setdefault(metadata.subscription, []).append(member_id)
        for member_ids in by_subscription.values():
            for donor, receiver in zip(member_ids, member_ids[1:] + member_ids[:1], strict=True):
                delta.set_target_assignment(receiver, group.target_assignment(donor))
        delta.set_assignment_epoch(delta.group.epoch, context.clock.wall_ms())
    context.result_builder.add_records(*delta.records)
