"""DescribeDelegationToken: the unexpired tokens that the client may see, with their HMACs."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.token_requests import secret_key_for
from wirebroker.metadata.image import Table
from wirebroker.metadata.tokens import DelegationToken, token_hmac, tokens_in
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import describe_delegation_token as wire
from wirebroker.security.resources import AclOperation, Principal, Resource, ResourceType


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        key = secret_key_for(context)
    except ApiError as error:
        return wire.Response(error.code)
    named = {Principal(each.principal_type, each.principal_name) for each in request.owners or ()}
    now_ms = context.broker.host.wall_ms()
    tokens = [
        _to_wire(token, key)
        for token in tokens_in(context.image.rows(Table.TOKENS))
        if token.expires_ms >= now_ms
        and (request.owners is None or not named.isdisjoint(token.principals))
        and _may_see(context, token)
    ]
    return wire.Response(tokens=tokens)


def _may_see(context: RequestContext, token: DelegationToken) -> bool:
    return (
        context.origin.principal in token.principals
        or context.is_authorized(
            AclOperation.DESCRIBE, Resource(ResourceType.DELEGATION_TOKEN, token.id)
        )
        or context.is_authorized(
            AclOperation.DESCRIBE_TOKENS, Resource(ResourceType.USER, str(token.owner))
        )
    )


def _to_wire(token: DelegationToken, key: str) -> wire.DescribedDelegationToken:
    return wire.DescribedDelegationToken(
        token.owner.type,
        token.owner.name,
        token.requester.type,
        token.requester.name,
        token.issued_ms,
        token.expires_ms,
        token.last_ms,
        token.id,
        token_hmac(token.id, key),
        [wire.DescribedDelegationTokenRenewer(each.type, each.name) for each in token.renewers],
    )
