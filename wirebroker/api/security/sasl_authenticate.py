"""SaslAuthenticate: one step of the mechanism that SaslHandshake selected."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.sasl_requests import delay_failed_authentication
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import sasl_authenticate as wire


@handles(wire.Request, is_sasl=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    authenticator = context.caller.authenticator
    if authenticator is None:
        return wire.Response(ErrorCode.ILLEGAL_SASL_STATE, "This listener has no SASL.")
    try:
        reply = await authenticator.authenticate(request.auth_bytes)
    except ApiError as error:
        if authenticator.failure:
            await delay_failed_authentication(context.broker)
        return wire.Response(error.code, error.message)
    return wire.Response(auth_bytes=reply, session_lifetime_ms=authenticator.session_lifetime_ms)
