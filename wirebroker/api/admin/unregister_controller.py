"""UnregisterController: only the active controller is registered, and it cannot be removed."""

from wirebroker.api.forwarding import forward
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import unregister_controller as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, forwards_itself=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if (reply := await forward(context, request)) is not None:
        return reply
    try:
        context.authorize(AclOperation.ALTER, CLUSTER)
        context.broker.controller.check_active()
    except ApiError as error:
        return wire.Response(0, error.code, error.message)
    if request.controller_id == context.broker.metadata.node_id:
        message = f"Controller {request.controller_id} is active, and is the only voter."
        return wire.Response(0, ErrorCode.INVALID_REQUEST, message)
    message = f"No controller {request.controller_id} is registered."
    return wire.Response(0, ErrorCode.CONTROLLER_ID_NOT_REGISTERED, message)
