"""JoinGroup, SyncGroup and LeaveGroup for a classic group."""

from collections.abc import Sequence
from functools import partial

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import (
    ClassicMember,
    JoinParameters,
    JoinRequest,
    base_member_bytes,
)
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.classic.subscriptions import have_same_topics
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.coordinator.groups.rebalances import Cause, Reason
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, sync_group
from wirebroker.protocol.messages.leave_group import MemberIdentity

# A client that times out on its first JoinGroup and retries leaves behind a member whose id it
# never received. This timeout removes such members.
_NEW_MEMBER_JOIN_TIMEOUT_MS = 5 * 60_000
_MAX_ID_PREFIX_CHARACTERS = 8000  # The id must fit a string on the wire.


def join(group: ClassicGroup, request: JoinRequest) -> PendingResponse[join_group.Response]:
    members = group.members
    if _is_full(group, members.get(request.member_id)):
        return _reject_group_full(group, request.member_id)
    _check_protocols(group, request)
    if request.member_id in members.pending:
        return _join_pending_member(group, request)
    if request.member_id:
        return _rejoin(group, members.validate(request.member_id, request.instance_id), request)
    if static_member := members.static_member(request.instance_id):
        return _replace_static_member(group, static_member, request)
    group.context.capacity.check_group_size(len(members) + len(members.pending) + 1)
    member_id = _new_member_id(group, request)
    if request.instance_id is None and request.requires_known_member_id:
        return _add_pending_member(group, member_id, request.parameters)
    return _add_member(group, member_id, request)


def _is_full(group: ClassicGroup, member: ClassicMember | None) -> bool:
    """During a rebalance the first members to join are kept, so an oversized group shrinks."""
    members, max_size = group.members, group.context.settings.group_max_size
    if group.state is ClassicGroupState.PREPARING_REBALANCE:
        return member not in members.awaiting_join and len(members.awaiting_join) >= max_size
    return member is None and len(members) >= max_size


def _reject_group_full(group: ClassicGroup, member_id: str) -> PendingResponse[join_group.Response]:
    group.members.remove_pending(member_id)
    if member := group.members.get(member_id):
        group.remove_member(member, Reason.EVICTED, "group.max.size is reached")
    group.maybe_complete_join()
    return _respond_now(group, join_group.Response(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED))


def _check_protocols(group: ClassicGroup, request: JoinRequest) -> None:
    any_type_fits = group.state is ClassicGroupState.EMPTY and request.protocol_type
    is_same_type = (
        group.state is not ClassicGroupState.EMPTY and request.protocol_type == group.protocol_type
    )
    has_common_protocol = any(map(group.members.all_support, request.parameters.protocols))
    if not ((any_type_fits or is_same_type) and has_common_protocol):
        message = "The member has no protocol in common with the group."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)


def _new_member_id(group: ClassicGroup, request: JoinRequest) -> str:
    prefix = request.client.id if request.instance_id is None else request.instance_id
    digits = group.context.random.randbytes(16).hex()
    uuid = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
    return f"{prefix[:_MAX_ID_PREFIX_CHARACTERS]}-{uuid}"


def _add_pending_member(
    group: ClassicGroup, member_id: str, parameters: JoinParameters
) -> PendingResponse[join_group.Response]:
    def on_timeout() -> None:
        group.members.remove_pending(member_id)
        group.maybe_complete_join()

    group.context.capacity.check_member_bytes(base_member_bytes(member_id))
    group.members.add_pending(member_id, on_timeout)
    group.context.schedule(parameters.session_timeout_ms, on_timeout)
    return _respond_now(
        group, join_group.Response(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    )


def _join_pending_member(
    group: ClassicGroup, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    if request.instance_id is not None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A static member cannot use a pending member id.")
    return _add_member(group, request.member_id, request)


def _add_member(
    group: ClassicGroup, member_id: str, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    member = ClassicMember(
        member_id, request.instance_id, request.client, request.parameters, group.on_session_timeout
    )
    reserved_bytes = base_member_bytes(member_id) if member_id in group.members.pending else 0
    group.context.capacity.check_member_bytes(member.size_bytes - reserved_bytes)
    group.members.remove_pending(member_id)
    group.protocol_type = request.protocol_type
    group.add_member(member)
    _note_cause(group, Reason.JOINED, member, request)
    group.context.schedule(_NEW_MEMBER_JOIN_TIMEOUT_MS, member.session_timer)
    return _await_rebalance(group, member)


def _rejoin(
    group: ClassicGroup, member: ClassicMember, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    is_unchanged = list(request.parameters.protocols.items()) == list(
        member.parameters.protocols.items()
    )
    # A stable group's leader rejoins to trigger a rebalance. Other members missed the response.
    wants_rebalance = group.state is ClassicGroupState.STABLE and member is group.members.leader
    if (
        is_unchanged
        and not wants_rebalance
        and group.state is not ClassicGroupState.PREPARING_REBALANCE
    ):
        return _respond_now(group, group.join_response(member))
    group.context.capacity.check_member_bytes(
        request.parameters.size_bytes - member.parameters.size_bytes
    )
    old, new = (next(iter(each.parameters.protocols.values())) for each in (member, request))
    if group.uses_consumer_protocol and not have_same_topics(old, new):
        _note_cause(group, Reason.SUBSCRIPTION_CHANGED, member, request)
    elif group.state is not ClassicGroupState.PREPARING_REBALANCE:
        _note_cause(group, Reason.REJOINED, member, request)
    group.members.update(member, member.id, request.parameters)
    return _await_rebalance(group, member)


def _note_cause(
    group: ClassicGroup, reason: Reason, member: ClassicMember, request: JoinRequest
) -> None:
    group.note_cause(Cause(reason, request.client.id, member.id, request.reason or None))


def _replace_static_member(
    group: ClassicGroup, member: ClassicMember, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    """Give a restarted static member a new member id, which fences the old one."""
    members, old_id = group.members, member.id
    group.context.capacity.check_member_bytes(
        request.parameters.size_bytes - member.parameters.size_bytes
    )
    undo = partial(members.update, member, old_id, member.parameters)
    group.fail_request_of(member, ErrorCode.FENCED_INSTANCE_ID, old_id)
    members.update(member, _new_member_id(group, request), request.parameters)
    member.is_new = member.is_pending_sync = False
    group.renew_session(member)
    if (
        group.state is not ClassicGroupState.STABLE
        or members.select_protocol(group.protocol) != group.protocol
    ):
        _note_cause(group, Reason.REJOINED, member, request)
        return _await_rebalance(group, member)

    group.write_snapshot(undo)
    reply = group.join_response(member)
    # A stable group accepts no new assignment, so the leader must not compute one. A client too old
    # for `skip_assignment` is told that it is a follower.
    if member is members.leader and request.can_skip_assignment:
        reply.skip_assignment = True
    elif member is members.leader:
        reply.leader, reply.members = old_id, ()
    return _respond_now(group, reply)


def _await_rebalance(
    group: ClassicGroup, member: ClassicMember
) -> PendingResponse[join_group.Response]:
    response = group.members.awaiting_join.setdefault(
        member, PendingResponse(group.context.result_builder)
    )
    group.rebalance()
    return response


def _respond_now(
    group: ClassicGroup, reply: join_group.Response
) -> PendingResponse[join_group.Response]:
    return PendingResponse[join_group.Response](group.context.result_builder).complete(reply)


def sync(group: ClassicGroup, request: sync_group.Request) -> PendingResponse[sync_group.Response]:
    sender = RequestingMember(request.member_id, request.group_instance_id, request.generation_id)
    member = group.validate_member(sender)
    is_same_type = request.protocol_type in (None, group.protocol_type)
    is_same_protocol = group.protocol is None or request.protocol_name in (None, group.protocol)
    if not (is_same_type and is_same_protocol):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "The group chose another protocol.")
    if group.state is ClassicGroupState.PREPARING_REBALANCE:
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "The group is rebalancing. Rejoin it.")
    member.is_pending_sync = False
    response = member.awaiting_sync or PendingResponse(group.context.result_builder)
    if group.state is ClassicGroupState.STABLE:
        return response.complete(group.sync_response(member))
    member.awaiting_sync = response
    if member is group.members.leader:
        group.assign({each.member_id: each.assignment for each in request.assignments})
    return response


def leave(group: ClassicGroup, identities: Sequence[MemberIdentity]) -> list[ErrorCode]:
    codes = [_remove_member(group, each) for each in identities]
    if ErrorCode.NONE in codes and group.state is not ClassicGroupState.EMPTY:
        group.rebalance()
    return codes


def _remove_member(group: ClassicGroup, identity: MemberIdentity) -> ErrorCode:
    members, member_id, instance_id = group.members, identity.member_id, identity.group_instance_id
    if not member_id and (static_member := members.static_member(instance_id)):
        member_id = static_member.id  # An admin client identifies a static member by instance id.
    if not members.remove_pending(member_id):
        try:
            member = members.validate(member_id, instance_id)
            group.remove_member(member, Reason.LEFT, identity.reason or None)
        except ApiError as error:
            return error.code
    return ErrorCode.NONE
