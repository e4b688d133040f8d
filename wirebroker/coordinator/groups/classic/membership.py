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

# A client that gives up on its first join and tries again leaves a member behind, under an id
# that it never learnt. So a first join may not wait for as long as a later one.
_FIRST_JOIN_TIMEOUT_MS = 5 * 60_000
_MAX_ID_PREFIX_CHARACTERS = 8000  # The id must fit a string on the wire.


def join(group: ClassicGroup, applicant: JoinRequest) -> PendingResponse[join_group.Response]:
    roster = group.roster
    if _is_full(group, roster.get(applicant.member_id)):
        return _refuse_for_size(group, applicant.member_id)
    _check_protocols(group, applicant)
    if applicant.member_id in roster.promised:
        return _redeem_promise(group, applicant)
    if applicant.member_id:
        return _rejoin(
            group, roster.identify(applicant.member_id, applicant.instance_id), applicant
        )
    if holder := roster.holder_of(applicant.instance_id):
        return _take_over(group, holder, applicant)
    group.context.capacity.check_group_size(len(roster) + len(roster.promised) + 1)
    member_id = _new_member_id(group, applicant)
    if applicant.instance_id is None and applicant.joins_in_two_steps:
        return _promise(group, member_id, applicant.terms)
    return _admit(group, member_id, applicant)


def _is_full(group: ClassicGroup, member: ClassicMember | None) -> bool:
    """In a round the seats go to whoever comes first: that is how too big a group shrinks."""
    roster, max_size = group.roster, group.context.settings.group_max_size
    if group.state is ClassicGroupState.PREPARING_REBALANCE:
        return member not in roster.joined and len(roster.joined) >= max_size
    return member is None and len(roster) >= max_size


def _refuse_for_size(group: ClassicGroup, member_id: str) -> PendingResponse[join_group.Response]:
    group.roster.withdraw_promise(member_id)
    if member := group.roster.get(member_id):
        group.evict(member, "group.max.size is reached")
    group.close_round_if_full()
    return _at_once(group, join_group.Response(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED))


def _check_protocols(group: ClassicGroup, applicant: JoinRequest) -> None:
    any_type_fits = group.state is ClassicGroupState.EMPTY and applicant.protocol_type
    is_same_type = (
        group.state is not ClassicGroupState.EMPTY
        and applicant.protocol_type == group.protocol_type
    )
    has_common_protocol = any(map(group.roster.all_support, applicant.terms.protocols))
    if not ((any_type_fits or is_same_type) and has_common_protocol):
        message = "The member shares no protocol with the rest of its group."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)


def _new_member_id(group: ClassicGroup, applicant: JoinRequest) -> str:
    prefix = applicant.client.id if applicant.instance_id is None else applicant.instance_id
    digits = group.context.random.randbytes(16).hex()
    uuid = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
    return f"{prefix[:_MAX_ID_PREFIX_CHARACTERS]}-{uuid}"


def _promise(
    group: ClassicGroup, member_id: str, terms: JoinParameters
) -> PendingResponse[join_group.Response]:
    def lapse() -> None:
        group.roster.withdraw_promise(member_id)
        group.close_round_if_full()

    group.context.capacity.check_member_bytes(seat_bytes(member_id))
    group.roster.promise(member_id, lapse)
    group.context.call_in(terms.session_timeout_ms, lapse)
    return _at_once(
        group, join_group.Response(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id)
    )


def _redeem_promise(
    group: ClassicGroup, applicant: JoinRequest
) -> PendingResponse[join_group.Response]:
    if applicant.instance_id is not None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "That id was not given to a static member.")
    return _admit(group, applicant.member_id, applicant)


def _admit(
    group: ClassicGroup, member_id: str, applicant: JoinRequest
) -> PendingResponse[join_group.Response]:
    member = ClassicMember(
        member_id, applicant.instance_id, applicant.client, applicant.terms, group.on_silence
    )
    reserved_bytes = seat_bytes(member_id) if member_id in group.roster.promised else 0
    group.context.capacity.check_member_bytes(member.size_bytes - reserved_bytes)
    group.roster.withdraw_promise(member_id)
    group.protocol_type = applicant.protocol_type
    group.admit(member)
    group.context.call_in(_FIRST_JOIN_TIMEOUT_MS, member.session)
    return _enter_round(group, member)


def _rejoin(
    group: ClassicGroup, member: ClassicMember, applicant: JoinRequest
) -> PendingResponse[join_group.Response]:
    is_unchanged = list(applicant.terms.protocols.items()) == list(member.terms.protocols.items())
    # A stable group's leader joins again to have the work assigned anew. Others lost our reply.
    wants_round = group.state is ClassicGroupState.STABLE and member is group.roster.leader
    if (
        is_unchanged
        and not wants_round
        and group.state is not ClassicGroupState.PREPARING_REBALANCE
    ):
        return _at_once(group, group.join_reply(member))
    group.context.capacity.check_member_bytes(applicant.terms.size_bytes - member.terms.size_bytes)
    group.roster.amend(member, member.id, applicant.terms)
    return _enter_round(group, member)


def _take_over(
    group: ClassicGroup, member: ClassicMember, applicant: JoinRequest
) -> PendingResponse[join_group.Response]:
    """A restarted static member keeps its place under a new id, which fences the old one."""
    roster, old_id = group.roster, member.id
    group.context.capacity.check_member_bytes(applicant.terms.size_bytes - member.terms.size_bytes)
    undo = partial(roster.amend, member, old_id, member.terms)
    group.turn_away(member, ErrorCode.FENCED_INSTANCE_ID, old_id)
    roster.amend(member, _new_member_id(group, applicant), applicant.terms)
    member.is_new = member.owes_sync = False
    group.keep_alive(member)
    if group.state is not ClassicGroupState.STABLE or roster.vote(group.protocol) != group.protocol:
        return _enter_round(group, member)

    group.store(undo)
    reply = group.join_reply(member)
    # A stable group takes no new assignment, so its leader must not make one. A client that cannot
    # be told so is led to believe that it is a follower.
    if member is roster.leader and applicant.can_skip_assignment:
        reply.skip_assignment = True
    elif member is roster.leader:
        reply.leader, reply.members = old_id, ()
    return _at_once(group, reply)


def _enter_round(
    group: ClassicGroup, member: ClassicMember
) -> PendingResponse[join_group.Response]:
    answer = group.roster.joined.setdefault(member, PendingResponse(group.context.outbox))
    group.rebalance()
    return answer


def _at_once(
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
        raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS, "Join the group again.")
    member.owes_sync = False
    answer = member.sync or PendingResponse(group.context.outbox)
    if group.state is ClassicGroupState.STABLE:
        return answer.give(group.sync_reply(member))
    member.sync = answer
    if member is group.roster.leader:
        group.assign({each.member_id: each.assignment for each in request.assignments})
    return answer


def leave(group: ClassicGroup, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    codes = [_let_go(group, each.member_id, each.group_instance_id) for each in leavers]
    if ErrorCode.NONE in codes and group.state is not ClassicGroupState.EMPTY:
        group.rebalance()
    return codes


def _let_go(group: ClassicGroup, member_id: str, instance_id: str | None) -> ErrorCode:
    roster = group.roster
    if not member_id and (holder := roster.holder_of(instance_id)):
        member_id = holder.id  # An administrator knows a static member by its instance id.
    if not roster.withdraw_promise(member_id):
        try:
            group.evict(roster.identify(member_id, instance_id))
        except ApiError as error:
            return error.code
    return ErrorCode.NONE
