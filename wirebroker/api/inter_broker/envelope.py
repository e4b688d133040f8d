"""Envelope: a client's admin request, which another broker has forwarded to the controller."""

import json
from contextlib import suppress

from wirebroker.api.forwarding import await_metadata_propagation
from wirebroker.api.request_context import (
    BROKERS_ONLY,
    MAX_REQUEST_ELEMENTS,
    ForwardedClient,
    RequestContext,
    handles,
)
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import envelope as wire
from wirebroker.security.resources import Principal


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    frame = memoryview(request.request_data)
    header = frames.RequestHeader(frame)
    api = context.broker.apis.get(header.api_key)
    if api is None or not api.is_forwardable or header.version not in api.request.VERSIONS:
        return wire.Response(error_code=ErrorCode.INVALID_REQUEST)
    if not (context.broker.controller.is_active and context.broker.metadata.has_image):
        return wire.Response(error_code=ErrorCode.NOT_CONTROLLER)
    if (origin := _origin(context, request)) is None:
        return wire.Response(error_code=ErrorCode.PRINCIPAL_DESERIALIZATION_FAILURE)
    inner = RequestContext(context.broker, context.caller, header.version, header.client_id, origin)
    requested = frames.read_request(api.request, header, frame, MAX_REQUEST_ELEMENTS)
    response = await inner.await_response(await api.handler(inner, requested))
    assert response is not None
    await await_metadata_propagation(context)
    (reply,) = frames.write_response(response, header.version, header.correlation_id)
    assert isinstance(reply, bytearray)
    return wire.Response(bytes(reply[frames.LENGTH.size :]))


def _origin(context: RequestContext, request: wire.Request) -> ForwardedClient | None:
    if not request.request_principal:
        return ForwardedClient(context.caller.principal, context.caller.address)
    with suppress(ValueError, RecursionError):
        match json.loads(request.request_principal):
            case [str(kind), str(name), bool(by_token)]:
                return ForwardedClient(
                    Principal(kind, name, by_token), request.client_host_address.decode()
                )
    return None
