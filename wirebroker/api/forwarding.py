"""Forwarding (KIP-590): any broker accepts an admin request, and sends it to the controller."""

import json
from contextlib import suppress

from wirebroker.api.request_context import RequestContext
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import envelope
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.resources import LOCAL_BROKER

_TIMEOUT_MS = 10_000


async def forward(context: RequestContext, request: ApiRequest[ResponseT]) -> ResponseT | None:
    """The controller's response, or None to serve the request locally.

    If no controller is reachable, the local handler builds an error response of the right shape.
    """
    if context.is_forwarded or context.broker.controller.is_active:
        return None
    timeout_ms = max(_TIMEOUT_MS, getattr(request, "timeout_ms", 0))
    try:
        reply = await context.broker.channel.call(
            _envelope(context, request, context.version), timeout_ms, retry_ms=_TIMEOUT_MS
        )
    except ApiError:
        return None
    if reply.response_data is None:
        return None
    return frames.read_response(request.RESPONSE, context.version, reply.response_data)[1]


async def call_as_client(
    context: RequestContext, request: ApiRequest[ResponseT], timeout_ms: float
) -> ResponseT:
    """Call the controller on a client's behalf, so that the call counts against its quotas."""
    channel, version = context.broker.channel, request.VERSIONS[-1]
    if not context.broker.quotas.limits:
        return await channel.call_and_catch_up(request, timeout_ms)
    reply = await channel.call_and_catch_up(_envelope(context, request, version), timeout_ms)
    if reply.response_data is None:
        raise ApiError(ErrorCode(reply.error_code), "The controller refused the request.")
    return frames.read_response(request.RESPONSE, version, reply.response_data)[1]


def _envelope(
    context: RequestContext, request: ApiRequest[ResponseT], version: int
) -> envelope.Request:
    frame = frames.write_request(request, version, 0, context.client_id)[frames.LENGTH.size :]
    # A broker's own request has no principal, so the controller uses the connection's.
    principal = context.caller.principal
    named = None if principal is LOCAL_BROKER else json.dumps(principal).encode()
    return envelope.Request(frame, named, context.caller.address.encode())


async def await_metadata_propagation(context: RequestContext) -> None:
    """Wait so that the client's next request, to any broker, sees this one's changes."""
    if context.broker.controller.is_active:
        await context.broker.controller.await_propagation()
    with suppress(ApiError):
        await context.broker.channel.catch_up(_TIMEOUT_MS / 10)
