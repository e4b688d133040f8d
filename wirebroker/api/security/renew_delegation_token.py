"""RenewDelegationToken: the owner or a renewer extends a token's expiry."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.token_requests import at_most, move_expiry
from wirebroker.config.security_views import TokenSettings
from wirebroker.protocol.messages import renew_delegation_token as wire


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    longest_ms = context.broker.settings.view(TokenSettings).delegation_token_expiry_time_ms
    period_ms = at_most(request.renew_period_ms, longest_ms)
    return wire.Response(*await move_expiry(context, request.hmac, period_ms))
