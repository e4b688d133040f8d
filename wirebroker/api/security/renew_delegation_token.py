"""RenewDelegationToken: the owner or a renewer extends a token's expiry."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.token_requests import capped_period_ms, update_expiry
from wirebroker.config.security_views import TokenSettings
from wirebroker.protocol.messages import renew_delegation_token as wire


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    longest_ms = context.broker.settings.view(TokenSettings).delegation_token_expiry_time_ms
    period_ms = capped_period_ms(request.renew_period_ms, longest_ms)
    return wire.Response(*await update_expiry(context, request.hmac, period_ms))
