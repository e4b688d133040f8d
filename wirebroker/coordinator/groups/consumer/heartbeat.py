"""ConsumerGroupHeartbeat: how a member joins, renews its session, acknowledges and leaves."""

from wirebroker.config.consumer_views import ConsumerGroupSettings
from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import ClientInfo
from wirebroker.coordinator.groups.consumer import conversion, member_removal, target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.members import (
    NO_PARTITIONS,
    CurrentAssignment,
    MemberMetadata,
    Subscription,
    by_topic_id,
    new_member_id,
)
from wirebroker.coordinator.groups.consumer.reconciliation import OwnedPartitions
from wirebroker.coordinator.groups.consumer.regex_resolver import compile_pattern
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import (
    JOIN_EPOCH,
    LEAVE_EPOCH,
    NO_TIMEOUT,
    STATIC_LEAVE_EPOCH,
)
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import consumer_group_heartbeat as wire


def heartbeat(context: GroupContext, request: wire.Request, client: ClientInfo) -> wire.Response:
    if request.member_epoch in (LEAVE_EPOCH, STATIC_LEAVE_EPOCH):
        return _leave(context, request)
    member_id, owned = request.member_id or new_member_id(context.random), _owned(request)
    delta = _new_delta(context, request)
    target_assignment.check_group_size(context, delta.group, member_id, request.instance_id)
    if request.member_epoch == JOIN_EPOCH:
        _replace_static_member(delta, member_id, request.instance_id)
    else:
        delta.group.validate_member(member_id, request.instance_id)
        _check_epoch(delta.group.current_assignment(member_id), request.member_epoch, owned)

    before = delta.group.current_assignment(member_id)
    metadata = _updated_metadata(
        delta.group.members.get(member_id, MemberMetadata()), request, client
    )
    resubscribed = target_assignment.update_member(context, delta, member_id, metadata)
    target_assignment.update_target_assignment(context, delta, member_id)
    after = target_assignment.reconcile(
        delta, context.image, member_id, owned, resubscribed=resubscribed
    )

    context.result_builder.add_records(*delta.records)
    if member_id in delta.original.members:
        member_removal.renew_session(context, delta.original, member_id)
    elif isinstance(upgraded := context.groups.get(request.group_id), ClassicGroup):
        upgraded.fail_waiting_requests()
    settings = context.group_settings(ConsumerGroupSettings, request.group_id)
    response = wire.Response(
        member_id=member_id,
        member_epoch=after.epoch,
        heartbeat_interval_ms=settings.consumer_heartbeat_interval_ms,
    )
    if _is_full_request(request) or (after is not before and after.assigned != before.assigned):
        topics = [wire.TopicPartitions(*each) for each in by_topic_id(after.assigned).items()]
        response.assignment = wire.Assignment(topics)
    return response


def _new_delta(context: GroupContext, request: wire.Request) -> GroupDelta:
    group = context.groups.get(request.group_id)
    if request.member_epoch == JOIN_EPOCH and group is None:
        context.capacity.check_groups(len(context.groups) + 1)
        return GroupDelta(ConsumerGroup(request.group_id))
    if request.member_epoch == JOIN_EPOCH and isinstance(group, ClassicGroup):
        return conversion.upgrade(context, group)
    return GroupDelta(context.find(ConsumerGroup, request.group_id))


def _replace_static_member(delta: GroupDelta, member_id: str, instance_id: str | None) -> None:
    group = delta.group
    if old_id := group.static_member_id(instance_id):
        # A classic member cannot leave temporarily, so it can always be replaced.
        if (
            group.current_assignment(old_id).epoch != STATIC_LEAVE_EPOCH
            and not group.members[old_id].classic
        ):
            message = f"The instance id {instance_id!r} is in use by member {old_id!r}."
            raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
        target_assignment.replace_static_member(delta, old_id, member_id)


def _check_epoch(current: CurrentAssignment, epoch: int, owned: OwnedPartitions) -> None:
    """Fence a wrong member epoch.

    The previous epoch is accepted if the response that bumped it was lost and the member owns only
    partitions that are still assigned to it.
    """
    if epoch == current.epoch:
        return
    missed_reply = epoch == current.previous_epoch and epoch < current.epoch
    if not (missed_reply and owned is not None and owned <= current.assigned.keys()):
        message = (
            f"The member's epoch is {current.epoch}, not {epoch}. "
            "It must release its partitions and rejoin."
        )
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _owned(request: wire.Request) -> OwnedPartitions:
    if request.topic_partitions is None:
        return None
    return {(t.topic_id, index) for t in request.topic_partitions for index in t.partitions}


def _updated_metadata(
    old: MemberMetadata, request: wire.Request, client: ClientInfo
) -> MemberMetadata:
    """Fields that the request omits keep their old values."""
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


def _is_full_request(request: wire.Request) -> bool:
    """A member sends every field on joining and after an error, so may lack its assignment."""
    return (
        request.rebalance_timeout_ms != NO_TIMEOUT
        and request.topic_partitions is not None
        and (request.subscribed_topic_names, request.subscribed_topic_regex) != (None, None)
    )


def _leave(context: GroupContext, request: wire.Request) -> wire.Response:
    group, member_id = context.find(ConsumerGroup, request.group_id), request.member_id
    group.validate_member(member_id, request.instance_id)
    if request.member_epoch == LEAVE_EPOCH:
        member_removal.remove(context, group, [member_id])
    else:
        # A static member keeps its partitions until its session timeout, and rejoins at epoch 0.
        current, delta = group.current_assignment(member_id), GroupDelta(group)
        kept = dict.fromkeys(current.assigned, JOIN_EPOCH)
        delta.set_current_assignment(
            member_id,
            current._replace(
                epoch=STATIC_LEAVE_EPOCH, assigned=kept, pending_revocation=NO_PARTITIONS
            ),
        )
        context.result_builder.add_records(*delta.records)
    return wire.Response(member_id=member_id, member_epoch=request.member_epoch)
