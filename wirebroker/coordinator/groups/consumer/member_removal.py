"""Members go: because they say so, or because they have missed a deadline."""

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
    draft = GroupDelta(group)
    for member_id in member_ids:
        draft.remove_member(member_id)
    if conversion.is_due_for_downgrade(context, draft.group):
        conversion.downgrade(context, draft, is_settled=False, undo=undo)
        return
    draft.remove_unused_patterns()
    target_assignment.begin_epoch(draft, context.image)
    if not draft.group.members:
        draft.set_target_epoch(draft.group.epoch)
    context.outbox.store(*draft.records, undo=undo)


class ConsumerMemberTimeout(MemberTimeout):
    def evict(self, undo: Callable[[], None]) -> bool:
        group = self.context.groups.get(self.group_id)
        if not (isinstance(group, ConsumerGroup) and self.member_id in group.members):
            return False
        remove(self.context, group, [self.member_id], undo)
        return True


def keep_alive(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    if terms := group.members[member_id].classic:
        session_ms = terms.session_timeout_ms
    else:
        session_ms = context.settings_of(
            ConsumerGroupSettings, group.id
        ).consumer_session_timeout_ms
    ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.HEARTBEAT).set(session_ms)


def watch_revocation(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    """A classic member's time runs from when a heartbeat has told it to join again."""
    deadline, profile = (
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.REVOKE),
        group.members[member_id],
    )
    if group.progress_of(member_id).revoking and not profile.classic:
        deadline.set(profile.rebalance_timeout_ms)
    else:
        deadline.cancel()


def release_duties(context: GroupContext, group: ConsumerGroup, member_id: str) -> None:
    """Those that no longer apply, since it has gone or has changed its protocol."""
    profile, duties = group.members.get(member_id), list(TimeoutKind)
    if profile:
        duties = [TimeoutKind.REVOKE] if profile.classic else [TimeoutKind.JOIN, TimeoutKind.SYNC]
    for duty in duties:
        ConsumerMemberTimeout(context, group.id, member_id, duty).cancel()
