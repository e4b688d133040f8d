"""SyncGroup: a member asks for its share of the assignment, which the leader's request brings."""

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.group import MemberIdentity
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.sync_group import Request, Response


def sync(group: ClassicGroup, request: Request) -> PendingResponse[Response]:
    sender = MemberIdentity(request.member_id, request.group_instance_id, request.generation_id)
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
