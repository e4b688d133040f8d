"""SaslHandshake: a client picks a mechanism, to log in or to log in again."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.sasl_requests import BrokerSaslContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import sasl_handshake as wire


@handles(wire.Request, is_login=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    login = context.caller.login
    if login is None:
        return wire.Response(ErrorCode.ILLEGAL_SASL_STATE)
    try:
        login.begin(
            request.mechanism, BrokerSaslContext(context.broker), is_bare=context.version == 0
        )
    except ApiError as error:
        return wire.Response(error.code, list(login.offers) if login.failure else ())
    return wire.Response(mechanisms=list(login.offers))
