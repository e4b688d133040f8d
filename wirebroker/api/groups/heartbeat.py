"""Heartbeat: keeps a member's session alive, and tells it when to rejoin for a rebalance."""

from wirebroker.api.groups.group_requests import check_group_id
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import heartbeat as wire
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_id = request.group_id
    sender = RequestingMember(request.member_id, request.group_instance_id, request.generation_id)
    try:
        context.authorize(AclOperation.READ, Resource.group(group_id))
        check_group_id(group_id)
        code = await context.broker.groups.run(
            group_id, lambda shard: shard.heartbeat(group_id, sender)
        )
    except ApiError as error:
        # Sessions cannot time out while the shard loads, so the member need not act.
        is_loading = error.code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        code = ErrorCode.NONE if is_loading else error.code
    return wire.Response(error_code=code)
