"""Members of a consumer group that use the classic protocol.

Each is treated as a follower in a rebalance of its own: JoinGroup reports its owned partitions,
SyncGroup returns its assignment, and Heartbeat tells it to rejoin when the assignment changes.
"""

from collections.abc import Sequence

from wirebroker.coordinator.groups.classic.members import JoinParameters, JoinRequest
from wirebroker.coordinator.groups.consumer import (
    consumer_protocol,
    conversion,
    member_removal,
    target_assignment,
)
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup, ConsumerGroupState
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.member_removal import ConsumerMemberTimeout
from wirebroker.coordinator.groups.consumer.members import (
    MemberMetadata,
    MemberState,
    new_member_id,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import NO_TIMEOUT, RequestingMember
from wirebroker.coordinator.groups.member_timeouts import TimeoutKind
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, leave_group, sync_group
from wirebroker.protocol.primitives import MalformedMessage


def join(context: GroupContext, group: ConsumerGroup, request: JoinRequest) -> join_group.Response:
    member_id = request.member_id or new_member_id(context.random)
    _validate_join(context, group, request)
    if not request.member_id and request.instance_id is None and request.requires_known_member_id:
        return join_group.Response(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    delta, old_id = GroupDelta(group), group.static_member_id(request.instance_id)
    if request.member_id and request.instance_id is not None:
        group.validate_member(member_id, request.instance_id)
    elif old_id:
        target_assignment.replace_static_member(delta, old_id, member_id)
    protocol, protocol_metadata = _preferred_protocol(request.parameters)
    try:
        parsed = consumer_protocol.read_subscription(protocol_metadata, context.image)
    except MalformedMessage as error:
        message = f"The subscription cannot be read: {error}."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message) from None

    metadata = _updated_metadata(
        delta.group.members.get(member_id, MemberMetadata()), request, parsed
    )
    resubscribed = target_assignment.update_member(context, delta, member_id, metadata)
    replaces_non_classic = old_id is not None and not group.members[old_id].classic
    downgrades = replaces_non_classic and conversion.should_downgrade(context, delta.group)
    current = delta.group.current_assignment(member_id)
    if not downgrades:
        target_assignment.update_target_assignment(context, delta, member_id)
    if not (downgrades and delta.group.state is ConsumerGroupState.ASSIGNING):
        current = target_assignment.reconcile(
            delta, context.image, member_id, parsed.owned, resubscribed=resubscribed
        )

    if downgrades:
        conversion.downgrade(
            context, delta, is_stable=delta.group.state is ConsumerGroupState.STABLE
        )
    else:
        if member_id in group.members:
            member_removal.renew_session(context, group, member_id)
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN).cancel()
        sync_timeout = ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.SYNC)
        sync_timeout.set(metadata.rebalance_timeout_ms)
        context.result_builder.add_records(*delta.records, undo=sync_timeout.cancel)
    return join_group.Response(
        generation_id=current.epoch,
        protocol_type=group.protocol_type,
        protocol_name=protocol,
        member_id=member_id,
    )


def _validate_join(context: GroupContext, group: ConsumerGroup, request: JoinRequest) -> None:
    settings = target_assignment.broker_settings(context)
    if not (settings.allows_upgrade or settings.allows_downgrade):
        message = "group.consumer.migration.policy does not allow classic members in this group."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)
    target_assignment.check_group_size(context, group, request.member_id, request.instance_id)
    # The classic members need a common protocol in case the group is downgraded.
    common = set(request.parameters.protocols)
    for metadata in group.members.values():
        if metadata.classic:
            common &= metadata.classic.protocols.keys()
    if request.protocol_type != group.protocol_type or not common:
        message = "The member has no protocol in common with the group."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)


def _updated_metadata(
    old: MemberMetadata, request: JoinRequest, parsed: consumer_protocol.ClassicSubscription
) -> MemberMetadata:
    parameters = request.parameters
    if parameters.rebalance_timeout_ms == NO_TIMEOUT:
        parameters = parameters._replace(rebalance_timeout_ms=old.rebalance_timeout_ms)
    return MemberMetadata(
        request.client,
        old.instance_id if request.instance_id is None else request.instance_id,
        parsed.rack_id or old.rack_id,
        parsed.subscription,
        old.assignor,
        parameters.rebalance_timeout_ms,
        parameters,
    )


def sync(
    context: GroupContext, group: ConsumerGroup, request: sync_group.Request
) -> sync_group.Response:
    member_id = request.member_id
    sender = RequestingMember(member_id, request.group_instance_id, request.generation_id)
    parameters, current = _validate_member(group, sender), group.current_assignment(member_id)
    protocol, protocol_metadata = _preferred_protocol(parameters)
    is_same_type = request.protocol_type in (None, group.protocol_type)
    if not (is_same_type and request.protocol_name in (None, protocol)):
        raise ApiError(
            ErrorCode.INCONSISTENT_GROUP_PROTOCOL,
            "The protocol differs from the JoinGroup response's.",
        )
    # A member with partitions to revoke keeps its old epoch, and needs this response to learn
    # which.
    if (
        current.epoch < group.assignment_epoch
        and current.state is not MemberState.UNREVOKED_PARTITIONS
    ):
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN).set_if_absent(
            parameters.rebalance_timeout_ms
        )
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "The group is rebalancing. Rejoin it.")
    ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.SYNC).cancel()
    member_removal.renew_session(context, group, member_id)
    return sync_group.Response(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=consumer_protocol.write_assignment(
            current.assigned, protocol_metadata, context.image
        ),
    )


def heartbeat(context: GroupContext, group: ConsumerGroup, sender: RequestingMember) -> ErrorCode:
    member_id, parameters = sender.member_id, _validate_member(group, sender)
    member_removal.renew_session(context, group, member_id)
    delta, join_timeout = (
        GroupDelta(group),
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN),
    )
    target_assignment.refresh_if_all_classic(context, delta)
    if delta.records:
        context.result_builder.add_records(*delta.records, undo=join_timeout.cancel)
    if not _must_rejoin(delta.group, member_id):
        return ErrorCode.NONE
    join_timeout.set_if_absent(parameters.rebalance_timeout_ms)
    return ErrorCode.REBALANCE_IN_PROGRESS


def _must_rejoin(group: ConsumerGroup, member_id: str) -> bool:
    current = group.current_assignment(member_id)
    if current.epoch < group.assignment_epoch or current.state is MemberState.UNREVOKED_PARTITIONS:
        return True
    # Rejoining is expensive, so wait until all of its new partitions are released.
    awaited = (each for each in group.target_assignment(member_id) if each not in current.assigned)
    return (
        current.state is MemberState.UNRELEASED_PARTITIONS
        and group.owner_counts.keys().isdisjoint(awaited)
    )


def leave(
    context: GroupContext, group: ConsumerGroup, identities: Sequence[leave_group.MemberIdentity]
) -> list[ErrorCode]:
    """Handle LeaveGroup, by which an admin client also removes members of either protocol."""
    codes, leaving = [], dict[str, Cause]()
    for identity in identities:
        member_id = identity.member_id or group.static_member_id(identity.group_instance_id) or ""
        try:
            group.validate_member(member_id, identity.group_instance_id)
        except ApiError as error:
            codes.append(error.code)
        else:
            codes.append(ErrorCode.NONE)
            leaving[member_id] = Cause(Reason.LEFT, detail=identity.reason or None)
    if leaving:
        context.rebalances.expected = dict(leaving.items())
        member_removal.remove(context, group, leaving)
    return codes


def _validate_member(group: ConsumerGroup, sender: RequestingMember) -> JoinParameters:
    parameters = group.validate_member(sender.member_id, sender.instance_id).classic
    if parameters is None:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, "The member does not use the classic protocol.")
    epoch = group.current_assignment(sender.member_id).epoch
    if sender.generation != epoch:
        raise ApiError(ErrorCode.ILLEGAL_GENERATION, f"The member's generation is {epoch}.")
    return parameters


def _preferred_protocol(parameters: JoinParameters) -> tuple[str, bytes]:
    return next(iter(parameters.protocols.items()))
