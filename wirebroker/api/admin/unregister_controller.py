"""UnregisterController: only the controller in office counts as registered, and it has to stay."""

from wirebroker.api.forwarding import forward
from wirebroker.api.request_context import Call, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import unregister_controller as wire
from wirebroker.security.resources import CLUSTER, Operation


@handles(wire.Request, forwards_itself=True)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    if (reply := await forward(call, request)) is not None:
        return reply
    try:
        call.require(Operation.ALTER, CLUSTER)
        call.broker.controller.check_active()
    except ApiError as error:
        return wire.Response(0, error.code, error.message)
    if request.controller_id == call.broker.link.node_id:
        message = f"Controller {request.controller_id} is in office, and is the only voter."
        return wire.Response(0, ErrorCode.INVALID_REQUEST, message)
    message = f"No controller {request.controller_id} is registered."
    return wire.Response(0, ErrorCode.CONTROLLER_ID_NOT_REGISTERED, message)
