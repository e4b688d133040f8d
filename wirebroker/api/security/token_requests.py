"""Helpers shared by the four delegation token handlers."""

from wirebroker.api.request_context import RequestContext
from wirebroker.config.security_views import TokenSettings
from wirebroker.metadata.delta import MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.metadata.tokens import find_token, put_token
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security.resources import ANONYMOUS

NO_TIME = -1


def secret_key_for(context: RequestContext) -> str:
    """Refuses anonymous clients, and token-authenticated ones, whose token could renew itself."""
    principal = context.origin.principal
    if principal.token_authenticated or principal == ANONYMOUS:
        raise ApiError(ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED)
    if not (key := context.broker.settings.view(TokenSettings).delegation_token_secret_key):
        raise ApiError(ErrorCode.DELEGATION_TOKEN_AUTH_DISABLED)
    return key


async def update_expiry(
    context: RequestContext, secret: bytes, period_ms: int
) -> tuple[ErrorCode, int]:
    """Set the token to expire `period_ms` from now. A negative period removes it."""

    def decide(delta: MetadataDelta) -> int:
        editor, now_ms = TableEditor(delta, Table.TOKENS), context.broker.host.wall_ms()
        token = find_token(editor.rows, secret, key)
        if context.origin.principal not in (token.owner, *token.renewers):
            raise ApiError(ErrorCode.DELEGATION_TOKEN_OWNER_MISMATCH)
        if period_ms < 0:
            editor.remove(token.id)
            return now_ms
        if token.expires_ms < now_ms:
            raise ApiError(ErrorCode.DELEGATION_TOKEN_EXPIRED)
        token = token._replace(expires_ms=min(now_ms + period_ms, token.last_ms))
        put_token(editor, token)
        return token.expires_ms

    try:
        key = secret_key_for(context)
        return ErrorCode.NONE, await context.broker.controller.decide(decide)
    except ApiError as error:
        return error.code, NO_TIME


def capped_period_ms(asked_ms: int, longest_ms: int) -> int:
    return asked_ms if 0 < asked_ms < longest_ms else longest_ms
