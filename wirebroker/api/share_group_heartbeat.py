"""ShareGroupHeartbeat: join a share group, stay in it or leave, and learn what to fetch."""

from wirebroker.api.call import Call, handles
from wirebroker.api.share_requests import check_ids
from wirebroker.coordinator.groups.share.kind import JOINING_EPOCH, LEAVING_EPOCH
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import share_group_heartbeat as wire

_STATE_WAIT_MS = 2000


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    group_id, host = request.group_id, f"/{call.caller.address}"
    try:
        _check(request)
        response, needs_state = await call.broker.groups.run(
            group_id, lambda shard: shard.shares.heartbeat(request, call.client_id, host)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)
    if needs_state:  # Waiting for it means that the very next heartbeat brings the partitions.
        initialized = call.broker.shares.room.offsets.initialize_soon(group_id)
        await call.caller.wait(initialized, _STATE_WAIT_MS)
    return response


def _check(request: wire.Request) -> None:
    names = *check_ids(request.group_id, request.member_id), request.rack_id
    if any(name is not None and not name.strip() for name in names):
        fault = "A group id, member id or rack id cannot be blank."
    elif request.member_epoch == JOINING_EPOCH and not request.subscribed_topic_names:
        fault = "A member that joins must subscribe to a topic."
    elif request.member_epoch < LEAVING_EPOCH:
        fault = f"A member epoch is at least {LEAVING_EPOCH}."
    else:
        return
    raise ApiError(ErrorCode.INVALID_REQUEST, fault)
