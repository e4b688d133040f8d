"""JoinGroup, SyncGroup and LeaveGroup for a classic group."""

from collections.abc import Sequence
from functools import partial

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import (
    ClassicMember,
    JoinParameters,
    JoinRequest,
    seat_bytes,
)
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group, sync_group
from wirebroker.protocol.messages.leave_group import MemberIdentity

# A client that times out on its first JoinGroup and retries leaves behind a member whose id it
# never received. This timeout removes such members.
_NEW_MEMBER_JOIN_TIMEOUT_MS = 5 * 60_000
_MAX_ID_PREFIX_CHARACTERS = 8000  # The id must fit a string on the wire.


def join(group: ClassicGroup, request: JoinRequest) -> PendingResponse[join_group.Response]:
    members = group.roster
    if _is_full(group, members.get(request.member_id)):
        return _reject_group_full(group, request.member_id)
    _check_protocols(group, request)
    if request.member_id in members.promised:
        return _join_pending_member(group, request)
    if request.member_id:
        return _rejoin(group, members.identify(request.member_id, request.instance_id), request)
    if static_member := members.holder_of(request.instance_id):
        return _replace_static_member(group, static_member, request)
    group.context.capacity.check_group_size(len(members) + len(members.promised) + 1)
    member_id = _new_member_id(group, request)
    if request.instance_id is None and request.joins_in_two_steps:
        return _add_pending_member(group, member_id, request.terms)
    return _add_member(group, member_id, request)


def _is_full(group: ClassicGroup, member: ClassicMember | None) -> bool:
    """During a rebalance the first members to join are kept, so an oversized group shrinks."""
    members, max_size = group.roster, group.context.settings.group_max_size
    if group.state is ClassicGroupState.PREPARING_REBALANCE:
        return member not in members.joined and len(members.joined) >= max_size
    return member is None and len(members) >= max_size


def _reject_group_full(group: ClassicGroup, member_id: str) -> PendingResponse[join_group.Response]:
    group.roster.withdraw_promise(member_id)
    if member := group.roster.get(member_id):
        group.evict(member, "group.max.size is reached")
    group.close_round_if_full()
    return _respond_now(group, join_group.Response(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED))


def _check_protocols(group: ClassicGroup, request: JoinRequest) -> None:
    any_type_fits = group.state is ClassicGroupState.EMPTY and request.protocol_type
    is_same_type = (
        group.state is not ClassicGroupState.EMPTY and request.protocol_type == group.protocol_type
    )
    has_common_protocol = any(map(group.roster.all_support, request.terms.protocols))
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
        group.roster.withdraw_promise(member_id)
        group.close_round_if_full()

    group.context.capacity.check_member_bytes(seat_bytes(member_id))
    group.roster.promise(member_id, on_timeout)
    group.context.call_in(parameters.session_timeout_ms, on_timeout)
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
        member_id, request.instance_id, request.client, request.terms, group.on_silence
    )
    reserved_bytes = seat_bytes(member_id) if member_id in group.roster.promised else 0
    group.context.capacity.check_member_bytes(member.size_bytes - reserved_bytes)
    group.roster.withdraw_promise(member_id)
    group.protocol_type = request.protocol_type
    group.admit(member)
    group.context.call_in(_NEW_MEMBER_JOIN_TIMEOUT_MS, member.session)
    return _await_rebalance(group, member)


def _rejoin(
    group: ClassicGroup, member: ClassicMember, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    is_unchanged = list(request.terms.protocols.items()) == list(member.terms.protocols.items())
    # A stable group's leader rejoins to trigger a rebalance. Other members missed the response.
    wants_rebalance = group.state is ClassicGroupState.STABLE and member is group.roster.leader
    if (
        is_unchanged
        and not wants_rebalance
        and group.state is not ClassicGroupState.PREPARING_REBALANCE
    ):
        return _respond_now(group, group.join_reply(member))
    group.context.capacity.check_member_bytes(request.terms.size_bytes - member.terms.size_bytes)
    group.roster.amend(member, member.id, request.terms)
    return _await_rebalance(group, member)


def _replace_static_member(
    group: ClassicGroup, member: ClassicMember, request: JoinRequest
) -> PendingResponse[join_group.Response]:
    """Give a restarted static member a new member id, which fences the old one."""
    members, old_id = group.roster, member.id
    group.context.capacity.check_member_bytes(request.terms.size_bytes - member.terms.size_bytes)
    undo = partial(members.amend, member, old_id, member.terms)
    group.turn_away(member, ErrorCode.FENCED_INSTANCE_ID, old_id)
    members.amend(member, _new_member_id(group, request), request.terms)
    member.is_new = member.owes_sync = False
    group.keep_alive(member)
    if (
        group.state is not ClassicGroupState.STABLE
        or members.vote(group.protocol) != group.protocol
    ):
        return _await_rebalance(group, member)

    group.store(undo)
    reply = group.join_reply(member)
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
    response = group.roster.joined.setdefault(member, PendingResponse(group.context.outbox))
    group.rebalance()
    return response


def _respond_now(
    group: ClassicGroup, reply: join_group.Response
) -> PendingResponse[join_group.Response]:
    return PendingResponse[join_group.Response](group.context.outbox).give(reply)


def sync(group: ClassicGroup, request: sync_group.Request) -> PendingResponse[sync_group.Response]:
    sender = RequestingMember(request.member_id, request.group_instance_id, request.generation_id)
    member = group.authenticate(sender)
    is_same_type = request.protocol_type in (None, group.protocol_type)
    is_same_protocol = group.protocol is None or request.protocol_name in (None, group.protocol)
    if not (is_same_type and is_same_protocol):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "The group chose another protocol.")
    if group.state is ClassicGroupState.PREPARING_REBALANCE:
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "The group is rebalancing. Rejoin it.")
    member.owes_sync = False
    response = member.sync or PendingResponse(group.context.outbox)
    if group.state is ClassicGroupState.STABLE:
        return response.give(group.sync_reply(member))
    member.sync = response
    if member is group.roster.leader:
        group.assign({each.member_id: each.assignment for each in request.assignments})
    return response


def leave(group: ClassicGroup, identities: Sequence[MemberIdentity]) -> list[ErrorCode]:
    codes = [_remove_member(group, each.member_id, each.group_instance_id) for each in identities]
    if ErrorCode.NONE in codes and group.state is not ClassicGroupState.EMPTY:
        group.rebalance()
    return codes


def _remove_member(group: ClassicGroup, member_id: str, instance_id: str | None) -> ErrorCode:
    members = group.roster
    if not member_id and (static_member := members.holder_of(instance_id)):
        member_id = static_member.id  # An admin client identifies a static member by instance id.
    if not members.withdraw_promise(member_id):
        try:
            group.evict(members.identify(member_id, instance_id))
        except ApiError as error:
            return error.code
    return ErrorCode.NONE
