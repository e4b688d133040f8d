"""ConsumerGroupHeartbeat: the one request by which a member joins, stays, confirms and leaves."""

from wirebroker.config.consumer_views import ConsumerGroupSettings
from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import ClientInfo
from wirebroker.coordinator.groups.consumer import conversion, member_removal, target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.members import (
    NOTHING,
    CurrentAssignment,
    MemberMetadata,
    Subscription,
    by_topic_id,
    new_member_id,
)
from wirebroker.coordinator.groups.consumer.reconciliation import Owned
from wirebroker.coordinator.groups.consumer.regex_resolver import compile_pattern
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import AWAY, JOINING, LEAVING, NO_TIMEOUT
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import consumer_group_heartbeat as wire


def heartbeat(context: GroupContext, request: wire.Request, client: ClientInfo) -> wire.Response:
    if request.member_epoch in (LEAVING, AWAY):
        return _leave(context, request)
    member_id, owned = request.member_id or new_member_id(context.random), _owned(request)
    draft = _open(context, request)
    target_assignment.check_room(context, draft.group, member_id, request.instance_id)
    if request.member_epoch == JOINING:
        _claim_instance(draft, member_id, request.instance_id)
    else:
        draft.group.identify(member_id, request.instance_id)
        _check_epoch(draft.group.progress_of(member_id), request.member_epoch, owned)

    before = draft.group.progress_of(member_id)
    profile = _amended(draft.group.members.get(member_id, MemberMetadata()), request, client)
    resubscribed = target_assignment.update_member(context, draft, member_id, profile)
    target_assignment.update_target(context, draft, member_id)
    after = target_assignment.reconcile(
        draft, context.image, member_id, owned, resubscribed=resubscribed
    )

    context.outbox.store(*draft.records)
    if member_id in draft.original.members:
        member_removal.keep_alive(context, draft.original, member_id)
    elif isinstance(upgraded := context.groups.get(request.group_id), ClassicGroup):
        upgraded.dismiss_waiters()
    settings = context.settings_of(ConsumerGroupSettings, request.group_id)
    response = wire.Response(
        member_id=member_id,
        member_epoch=after.epoch,
        heartbeat_interval_ms=settings.consumer_heartbeat_interval_ms,
    )
    if _states_everything(request) or (after is not before and after.assigned != before.assigned):
        topics = [wire.TopicPartitions(*each) for each in by_topic_id(after.assigned).items()]
        response.assignment = wire.Assignment(topics)
    return response


def _open(context: GroupContext, request: wire.Request) -> GroupDelta:
    group = context.groups.get(request.group_id)
    if request.member_epoch == JOINING and group is None:
        context.capacity.check_groups(len(context.groups) + 1)
        return GroupDelta(ConsumerGroup(request.group_id))
    if request.member_epoch == JOINING and isinstance(group, ClassicGroup):
        return conversion.upgrade(context, group)
    return GroupDelta(context.find(ConsumerGroup, request.group_id))


def _claim_instance(draft: GroupDelta, member_id: str, instance_id: str | None) -> None:
    group = draft.group
    if holder := group.holder_of(instance_id):
        # A classic member has no way to say that it will be back.
        if group.progress_of(holder).epoch != AWAY and not group.members[holder].classic:
            message = f"The instance id {instance_id!r} is in use by member {holder!r}."
            raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
        target_assignment.take_over(draft, holder, member_id)


def _check_epoch(progress: CurrentAssignment, epoch: int, owned: Owned) -> None:
    """The previous epoch will do if the reply that raised it was lost, and no harm came of it."""
    if epoch == progress.epoch:
        return
    missed_reply = epoch == progress.previous_epoch and epoch < progress.epoch
    if not (missed_reply and owned is not None and owned <= progress.assigned.keys()):
        message = (
            f"The member's epoch is {progress.epoch}, not {epoch}. "
            "It must give up its partitions and join again."
        )
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _owned(request: wire.Request) -> Owned:
    if request.topic_partitions is None:
        return None
    return {(t.topic_id, index) for t in request.topic_partitions for index in t.partitions}


def _amended(old: MemberMetadata, request: wire.Request, client: ClientInfo) -> MemberMetadata:
    """What a request leaves out stays as it was."""
    names, pattern = request.subscribed_topic_names, request.subscribed_topic_regex
    timeout_ms = request.rebalance_timeout_ms
    if pattern and pattern != old.subscription.pattern:
        compile_pattern(pattern)
    return MemberMetadata(
        client,
        request.instance_id or old.instance_id,
        request.rack_id or old.rack_id,
        Subscription(
            old.subscription.names if names is None else frozenset(names),
            old.subscription.pattern if pattern is None else pattern,
        ),
        request.server_assignor or old.assignor,
        old.rebalance_timeout_ms if timeout_ms == NO_TIMEOUT else timeout_ms,
    )


def _states_everything(request: wire.Request) -> bool:
    """As a member does when it joins, and after any error: it may have missed an assignment."""
    return (
        request.rebalance_timeout_ms != NO_TIMEOUT
        and request.topic_partitions is not None
        and (request.subscribed_topic_names, request.subscribed_topic_regex) != (None, None)
    )


def _leave(context: GroupContext, request: wire.Request) -> wire.Response:
    group, member_id = context.find(ConsumerGroup, request.group_id), request.member_id
    group.identify(member_id, request.instance_id)
    if request.member_epoch == LEAVING:
        member_removal.remove(context, group, [member_id])
    else:
        # Its partitions are kept for it until its session ends. It will begin again from epoch 0.
        progress, draft = group.progress_of(member_id), GroupDelta(group)
        kept = dict.fromkeys(progress.assigned, JOINING)
        draft.set_progress(
            member_id, progress._replace(epoch=AWAY, assigned=kept, revoking=NOTHING)
        )
        context.outbox.store(*draft.records)
    return wire.Response(member_id=member_id, member_epoch=request.member_epoch)
