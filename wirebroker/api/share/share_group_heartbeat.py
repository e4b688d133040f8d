"""ShareGroupHeartbeat: join a share group, stay in it or leave, and learn what to fetch."""

from wirebroker.api.groups.group_requests import authorize_subscription
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_requests import check_ids
from wirebroker.coordinator.groups.group import JOIN_EPOCH, LEAVE_EPOCH, check_not_blank
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import share_group_heartbeat as wire

_STATE_WAIT_MS = 2000


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_id, host = request.group_id, f"/{context.caller.address}"
    try:
        check_ids(context, group_id, request.member_id)
        authorize_subscription(context, group_id, request.subscribed_topic_names)
        _check(request)
        response, needs_state = await context.broker.groups.run(
            group_id, lambda shard: shard.shares.heartbeat(request, context.client_id, host)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)
    if needs_state:  # Wait, so that the very next heartbeat can assign the partitions.
        initialized = context.broker.shares.service.offsets.initialize_soon(group_id)
        await context.caller.wait(initialized, _STATE_WAIT_MS)
    return response


def _check(request: wire.Request) -> None:
    check_not_blank(member_id=request.member_id, group_id=request.group_id, rack_id=request.rack_id)
    if request.member_epoch == JOIN_EPOCH and not request.subscribed_topic_names:
        message = "A member that joins must subscribe to a topic."
    elif request.member_epoch < LEAVE_EPOCH:
        message = f"A member epoch is at least {LEAVE_EPOCH}."
    else:
        return
    raise ApiError(ErrorCode.INVALID_REQUEST, message)
