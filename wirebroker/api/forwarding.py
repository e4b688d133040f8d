"""Any broker takes an admin request, and passes it on to the controller (KIP-590)."""

import json
from contextlib import suppress

from wirebroker.api.request_context import Call
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import envelope
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.resources import ONESELF

_PATIENCE_MS = 10_000


async def forward(call: Call, request: ApiRequest[ResponseT]) -> ResponseT | None:
    """None: serve it here. With no controller in reach, that gives a refusal of the right shape."""
    if call.is_forwarded or call.broker.controller.is_active:
        return None
    try:
        reply = await call.broker.link.call(_envelope(call, request, call.version), _PATIENCE_MS)
    except ApiError:
        return None
    if reply.response_data is None:
        return None
    return frames.read_response(request.RESPONSE, call.version, reply.response_data)[1]


async def ask_for_client(
    call: Call, request: ApiRequest[ResponseT], patience_ms: float
) -> ResponseT:
    """A request that the broker makes on a client's behalf counts against that client's quotas."""
    link, version = call.broker.link, request.VERSIONS[-1]
    if not call.broker.quotas.limits:
        return await link.ask(request, patience_ms)
    reply = await link.ask(_envelope(call, request, version), patience_ms)
    if reply.response_data is None:
        raise ApiError(ErrorCode(reply.error_code), "The controller refused the request.")
    return frames.read_response(request.RESPONSE, version, reply.response_data)[1]


def _envelope(call: Call, request: ApiRequest[ResponseT], version: int) -> envelope.Request:
    frame = frames.write_request(request, version, 0, call.client_id)[frames.LENGTH.size :]
    # A broker's own request has no principal but the one that the controller sees it connect as.
    principal = call.caller.principal
    named = None if principal is ONESELF else json.dumps(principal).encode()
    return envelope.Request(frame, named, call.caller.address.encode())


async def await_visible(call: Call) -> None:
    """So that the client's next request, to whichever broker, finds what this one did."""
    if call.broker.controller.is_active:
        await call.broker.controller.await_spread()
    with suppress(ApiError):
        await call.broker.link.catch_up(_PATIENCE_MS / 10)
