"""Members that speak the classic protocol to a consumer group.

Each is led to believe that it follows some leader, in a round of its own: JoinGroup reports what
it owns, SyncGroup fetches its assignment, and Heartbeat sends it round again when there is news.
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
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, leave_group, sync_group
from wirebroker.protocol.primitives import MalformedMessage


def join(
    context: GroupContext, group: ConsumerGroup, applicant: JoinRequest
) -> join_group.Response:
    member_id = applicant.member_id or new_member_id(context.random)
    _check_applicant(context, group, applicant)
    if not applicant.member_id and applicant.instance_id is None and applicant.joins_in_two_steps:
        return join_group.Response(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    draft, holder = GroupDelta(group), group.holder_of(applicant.instance_id)
    if applicant.member_id and applicant.instance_id is not None:
        group.identify(member_id, applicant.instance_id)
    elif holder:
        target_assignment.take_over(draft, holder, member_id)
    protocol, metadata = _favourite(applicant.terms)
    try:
        stated = consumer_protocol.read_subscription(metadata, context.image)
    except MalformedMessage as error:
        message = f"The subscription cannot be read: {error}."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message) from None

    profile = _amended(draft.group.members.get(member_id, MemberMetadata()), applicant, stated)
    resubscribed = target_assignment.update_member(context, draft, member_id, profile)
    replaces_new_style = holder is not None and not group.members[holder].classic
    downgrades = replaces_new_style and conversion.is_due_for_downgrade(context, draft.group)
    progress = draft.group.progress_of(member_id)
    if not downgrades:
        target_assignment.update_target(context, draft, member_id)
    if not (downgrades and draft.group.state is ConsumerGroupState.ASSIGNING):
        progress = target_assignment.reconcile(
            draft, context.image, member_id, stated.owned, resubscribed=resubscribed
        )

    if downgrades:
        conversion.downgrade(
            context, draft, is_settled=draft.group.state is ConsumerGroupState.STABLE
        )
    else:
        if member_id in group.members:
            member_removal.keep_alive(context, group, member_id)
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN).cancel()
        sync_deadline = ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.SYNC)
        sync_deadline.set(profile.rebalance_timeout_ms)
        context.outbox.store(*draft.records, undo=sync_deadline.cancel)
    return join_group.Response(
        generation_id=progress.epoch,
        protocol_type=group.protocol_type,
        protocol_name=protocol,
        member_id=member_id,
    )


def _check_applicant(context: GroupContext, group: ConsumerGroup, applicant: JoinRequest) -> None:
    settings = target_assignment.broker_settings(context)
    if not (settings.allows_upgrade or settings.allows_downgrade):
        message = "group.consumer.migration.policy keeps classic members out of consumer groups."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)
    target_assignment.check_room(context, group, applicant.member_id, applicant.instance_id)
    # The classic members need a protocol in common, should the group be downgraded.
    common = set(applicant.terms.protocols)
    for profile in group.members.values():
        if profile.classic:
            common &= profile.classic.protocols.keys()
    if applicant.protocol_type != group.protocol_type or not common:
        message = "The member shares no protocol with the rest of its group."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)


def _amended(
    old: MemberMetadata, applicant: JoinRequest, stated: consumer_protocol.ClassicSubscription
) -> MemberMetadata:
    terms = applicant.terms
    if terms.rebalance_timeout_ms == NO_TIMEOUT:
        terms = terms._replace(rebalance_timeout_ms=old.rebalance_timeout_ms)
    return MemberMetadata(
        applicant.client,
        old.instance_id if applicant.instance_id is None else applicant.instance_id,
        stated.rack_id or old.rack_id,
        stated.subscription,
        old.assignor,
        terms.rebalance_timeout_ms,
        terms,
    )


def sync(
    context: GroupContext, group: ConsumerGroup, request: sync_group.Request
) -> sync_group.Response:
    member_id = request.member_id
    sender = RequestingMember(member_id, request.group_instance_id, request.generation_id)
    terms, progress = _authenticate(group, sender), group.progress_of(member_id)
    protocol, metadata = _favourite(terms)
    is_same_type = request.protocol_type in (None, group.protocol_type)
    if not (is_same_type and request.protocol_name in (None, protocol)):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "It was told another protocol.")
    # One that has partitions to give up is behind until it has learnt which, from this reply.
    if progress.epoch < group.target_epoch and progress.phase is not MemberState.REVOKING:
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN).set_if_absent(
            terms.rebalance_timeout_ms
        )
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "Join the group again.")
    ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.SYNC).cancel()
    member_removal.keep_alive(context, group, member_id)
    return sync_group.Response(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=consumer_protocol.write_assignment(progress.assigned, metadata, context.image),
    )


def heartbeat(context: GroupContext, group: ConsumerGroup, sender: RequestingMember) -> ErrorCode:
    member_id, terms = sender.member_id, _authenticate(group, sender)
    member_removal.keep_alive(context, group, member_id)
    draft, join_deadline = (
        GroupDelta(group),
        ConsumerMemberTimeout(context, group.id, member_id, TimeoutKind.JOIN),
    )
    target_assignment.catch_up(context, draft)
    if draft.records:
        context.outbox.store(*draft.records, undo=join_deadline.cancel)
    if not _has_news(draft.group, member_id):
        return ErrorCode.NONE
    join_deadline.set_if_absent(terms.rebalance_timeout_ms)
    return ErrorCode.REBALANCE_IN_PROGRESS


def _has_news(group: ConsumerGroup, member_id: str) -> bool:
    progress = group.progress_of(member_id)
    if progress.epoch < group.target_epoch or progress.phase is MemberState.REVOKING:
        return True
    # A round is costly, so it is called only when all that it waits for is free.
    awaited = (each for each in group.target_of(member_id) if each not in progress.assigned)
    return progress.phase is MemberState.WAITING and group.holders.keys().isdisjoint(awaited)


def leave(
    context: GroupContext, group: ConsumerGroup, leavers: Sequence[leave_group.MemberIdentity]
) -> list[ErrorCode]:
    """An administrator removes members of either protocol in this way."""
    codes, going = [], dict[str, None]()
    for leaver in leavers:
        member_id = leaver.member_id or group.holder_of(leaver.group_instance_id) or ""
        try:
            group.identify(member_id, leaver.group_instance_id)
        except ApiError as error:
            codes.append(error.code)
        else:
            codes.append(ErrorCode.NONE)
            going[member_id] = None
    if going:
        member_removal.remove(context, group, going)
    return codes


def _authenticate(group: ConsumerGroup, sender: RequestingMember) -> JoinParameters:
    terms = group.identify(sender.member_id, sender.instance_id).classic
    if terms is None:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, "That member does not speak this protocol.")
    epoch = group.progress_of(sender.member_id).epoch
    if sender.generation != epoch:
        raise ApiError(ErrorCode.ILLEGAL_GENERATION, f"The member's generation is {epoch}.")
    return terms


def _favourite(terms: JoinParameters) -> tuple[str, bytes]:
    return next(iter(terms.protocols.items()))
