"""Removes consumer group members that leave, or that miss a session or rebalance timeout."""

from collections.abc import Callable, Collection

from wirebroker.config.consumer_views import ConsumerGroupSettings
from wirebroker.coordinator.groups.consumer import conversion, target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.member_timeouts import MemberTimeout, TimeoutKind


def remove(
    context: GroupContext,
    group: ConsumerGroup,
    member_ids: Collection[str],
    undo: Callable[[], None] | None = None,
) -> None:
    delta = GroupDelta(group)
    for member_id in member_ids:
        delta.remove_member(member_id)
    if conversion.should_downgrade(context, delta.group):
        conversion.downgrade(context, delta, is_stable=False, undo=undo)
        return
    delta.remove_unused_patterns()
    target_assignment.bump_group_epoch(delta, context.image)
    if not delta.group.members:
        delta.set_assignment_epoch(delta.group.epoch)
    context.result_builder.add_records(*delta.records, undo=undo)


class ConsumerMemberTimeout(MemberTimeout):
    def fence_member(self, undo: Callable[[], None]) -> bool:
        group = self.context.groups.get(self.group_id)
        if not (isinstance(group, ConsumerGroup) and self.member_id in group.members):
            return False
        remove(self.context, group, [self.member_id], undo)
        return True


def renew_session(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    if parameters := group.members[member_id].classic:
        session_ms = parameters.session_timeout_ms
    else:
        session_ms = context.group_settings(
            ConsumerGroupSettings, group.id
        ).consumer_session_timeout_ms
    ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.SESSION).set(session_ms)


def update_rebalance_timeout(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    """Run the rebalance timeout while the member has partitions to revoke.

    A classic member's timeout starts instead when a heartbeat tells it to rejoin.
    """
    timeout, metadata = (
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.REBALANCE),
        group.members[member_id],
    )
    if group.current_assignment(member_id).pending_revocation and not metadata.classic:
        timeout.set(metadata.rebalance_timeout_ms)
    else:
        timeout.cancel()


def cancel_stale_timeouts(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    """Cancel the timeouts that no longer apply, because the member left or changed protocol."""
    metadata, kinds = group.members.get(member_id), list(TimeoutKind)
    if metadata:
        kinds = (
            [TimeoutKind.REBALANCE] if metadata.classic else [TimeoutKind.JOIN, TimeoutKind.SYNC]
        )
    for kind in kinds:
        ConsumerMemberTimeout(context, group.id, member_id, kind).cancel()
