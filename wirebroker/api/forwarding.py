"""Any broker takes an admin request, and passes it on to the controller (KIP-590)."""

import json
from contextlib import suppress

from wirebroker.api.call import Call
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import envelope
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.rights import ONESELF

_PATIENCE_MS = 10_000


async def forward(call: Call, request: ApiRequest[ResponseT]) -> ResponseT | None:
    """None: serve it here. With no controller in reach, that gives a refusal of the right shape."""
    if call.is_forwarded or call.broker.controller.is_active:
        return None
    frame = frames.write_request(request, call.version, 0, call.client_id)[frames.LENGTH.size :]
    # A broker's own request has no principal but the one that the controller sees it connect as.
    principal = call.caller.principal
    named = None if principal is ONESELF else json.dumps(principal).encode()
    sealed = envelope.Request(frame, named, call.caller.address.encode())
    try:
        reply = await call.broker.link.call(sealed, _PATIENCE_MS)
    except ApiError:
        return None
    if reply.response_data is None:
        return None
    return frames.read_response(request.RESPONSE, call.version, reply.response_data)[1]


async def await_visible(call: Call) -> None:
    """So that the client's next request, to whichever broker, finds what this one did."""
    if call.broker.controller.is_active:
        await call.broker.controller.await_spread()
    with suppress(ApiError):
        await call.broker.link.catch_up(_PATIENCE_MS / 10)
