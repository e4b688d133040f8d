"""ExpireDelegationToken: the owner or a renewer expires a token, now or after a period."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.token_requests import update_expiry
from wirebroker.protocol.messages import expire_delegation_token as wire


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    return wire.Response(*await update_expiry(context, request.hmac, request.expiry_time_period_ms))
