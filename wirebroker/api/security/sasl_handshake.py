"""SaslHandshake: a client selects a mechanism, to authenticate or re-authenticate."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.sasl_requests import BrokerSaslContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import sasl_handshake as wire


@handles(wire.Request, is_sasl=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    authenticator = context.caller.authenticator
    if authenticator is None:
        return wire.Response(ErrorCode.ILLEGAL_SASL_STATE)
    try:
        authenticator.handshake(
            request.mechanism,
            BrokerSaslContext(context.broker),
            uses_raw_tokens=context.version == 0,
        )
    except ApiError as error:
        return wire.Response(
            error.code, list(authenticator.mechanisms) if authenticator.failure else ()
        )
    return wire.Response(mechanisms=list(authenticator.mechanisms))
