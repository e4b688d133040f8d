"""Any broker takes an admin request, and passes it on to the controller (KIP-590)."""

import json
from contextlib import suppress

from wirebroker.api.request_context import RequestContext
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import envelope
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.resources import ONESELF

_PATIENCE_MS = 10_000


async def forward(context: RequestContext, request: ApiRequest[ResponseT]) -> ResponseT | None:
    """None: serve it here. With no controller in reach, that gives a refusal of the right shape."""
    if context.is_forwarded or context.broker.controller.is_active:
        return None
    try:
        reply = await context.broker.channel.call(
            _envelope(context, request, context.version), _PATIENCE_MS
        )
    except ApiError:
        return None
    if reply.response_data is None:
        return None
    return frames.read_response(request.RESPONSE, context.version, reply.response_data)[1]


async def ask_for_client(
    context: RequestContext, request: ApiRequest[ResponseT], patience_ms: float
) -> ResponseT:
    """A request that the broker makes on a client's behalf counts against that client's quotas."""
    channel, version = context.broker.channel, request.VERSIONS[-1]
    if not context.broker.quotas.limits:
        return await channel.ask(request, patience_ms)
    reply = await channel.ask(_envelope(context, request, version), patience_ms)
    if reply.response_data is None:
        raise ApiError(ErrorCode(reply.error_code), "The controller refused the request.")
    return frames.read_response(request.RESPONSE, version, reply.response_data)[1]


def _envelope(
    context: RequestContext, request: ApiRequest[ResponseT], version: int
) -> envelope.Request:
    frame = frames.write_request(request, version, 0, context.client_id)[frames.LENGTH.size :]
    # A broker's own request has no principal but the one that the controller sees it connect as.
    principal = context.caller.principal
    named = None if principal is ONESELF else json.dumps(principal).encode()
    return envelope.Request(frame, named, context.caller.address.encode())


async def await_visible(context: RequestContext) -> None:
    """So that the client's next request, to whichever broker, finds what this one did."""
    if context.broker.controller.is_active:
        await context.broker.controller.await_spread()
    with suppress(ApiError):
        await context.broker.channel.catch_up(_PATIENCE_MS / 10)
