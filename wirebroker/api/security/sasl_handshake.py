"""SaslHandshake: a client picks a mechanism, to log in or to log in again."""

from wirebroker.api.request_context import Call, handles
from wirebroker.api.security.sasl_requests import BrokersMeans
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import sasl_handshake as wire


@handles(wire.Request, is_login=True)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    login = call.caller.login
    if login is None:
        return wire.Response(ErrorCode.ILLEGAL_SASL_STATE)
    try:
        login.begin(request.mechanism, BrokersMeans(call.broker), is_bare=call.version == 0)
    except ApiError as error:
        return wire.Response(error.code, list(login.offers) if login.failure else ())
    return wire.Response(mechanisms=list(login.offers))
