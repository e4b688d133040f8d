"""SyncGroup: the group leader sends the assignment, and each member waits for its part."""

from wirebroker.api.groups.group_requests import await_response, check_group_id
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import sync_group as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_THAT_NAMES_THE_PROTOCOL = 5


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    names_protocol = request.protocol_type is not None and request.protocol_name is not None
    if context.version >= _FIRST_THAT_NAMES_THE_PROTOCOL and not names_protocol:
        return wire.Response(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    try:
        context.authorize(AclOperation.READ, Resource.group(request.group_id))
        check_group_id(request.group_id)
        pending = await context.broker.groups.run(
            request.group_id, lambda shard: shard.sync(request)
        )
        return await await_response(context, pending)
    except ApiError as error:
        return wire.Response(error_code=error.code)
