"""DescribeDelegationToken: the live tokens that the client may see, secrets and all."""

from wirebroker.api.request_context import Call, handles
from wirebroker.api.security.token_requests import secret_key_for
from wirebroker.metadata.image import Table
from wirebroker.metadata.tokens import Token, secret_of, tokens_in
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import describe_delegation_token as wire
from wirebroker.security.resources import Kind, Operation, Principal, Target


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    try:
        key = secret_key_for(call)
    except ApiError as error:
        return wire.Response(error.code)
    named = {Principal(each.principal_type, each.principal_name) for each in request.owners or ()}
    now_ms = call.broker.host.wall_ms()
    tokens = [
        _shape(token, key)
        for token in tokens_in(call.image.rows(Table.TOKENS))
        if token.expires_ms >= now_ms
        and (request.owners is None or not named.isdisjoint(token.parties))
        and _may_see(call, token)
    ]
    return wire.Response(tokens=tokens)


def _may_see(call: Call, token: Token) -> bool:
    return (
        call.origin.principal in token.parties
        or call.may(Operation.DESCRIBE, Target(Kind.DELEGATION_TOKEN, token.id))
        or call.may(Operation.DESCRIBE_TOKENS, Target(Kind.USER, str(token.owner)))
    )


def _shape(token: Token, key: str) -> wire.DescribedDelegationToken:
    return wire.DescribedDelegationToken(
        token.owner.type,
        token.owner.name,
        token.requester.type,
        token.requester.name,
        token.issued_ms,
        token.expires_ms,
        token.last_ms,
        token.id,
        secret_of(token.id, key),
        [wire.DescribedDelegationTokenRenewer(each.type, each.name) for each in token.renewers],
    )
