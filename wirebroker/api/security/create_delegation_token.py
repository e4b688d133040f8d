"""CreateDelegationToken: a short-lived SCRAM credential for its owner (KIP-48, KIP-373)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.token_requests import NO_TIME, capped_period_ms, secret_key_for
from wirebroker.config.security_views import TokenSettings
from wirebroker.metadata.delta import MAX_KEY_CHARACTERS, MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.metadata.tokens import DelegationToken, put_token, token_hmac, tokens_in
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_delegation_token as wire
from wirebroker.protocol.topics import id_to_text, new_id
from wirebroker.security.resources import AclOperation, Principal, Resource, ResourceType

# Limited because any user may create tokens, and finding one scans them all.
MAX_TOKENS, MAX_TOKENS_OF_A_USER, MAX_RENEWERS = 10_000, 1000, 10
_MAX_TIMESTAMP_MS = 2**63 - 1


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    owner = requester = context.origin.principal
    if request.owner_principal_name:
        owner = Principal(request.owner_principal_type or "", request.owner_principal_name)
    names = owner.type, owner.name, requester.type, requester.name
    try:
        key = secret_key_for(context)
        if owner != requester:
            context.authorize(AclOperation.CREATE_TOKENS, Resource(ResourceType.USER, str(owner)))
        token = _new_token(context, request, owner)
        await context.broker.controller.decide(lambda delta: _store(delta, token))
    except ApiError as error:
        return wire.Response(error.code, *names, NO_TIME, NO_TIME, NO_TIME)
    times = token.issued_ms, token.expires_ms, token.last_ms
    return wire.Response(ErrorCode.NONE, *names, *times, token.id, token_hmac(token.id, key))


def _new_token(context: RequestContext, request: wire.Request, owner: Principal) -> DelegationToken:
    renewers = tuple(Principal(r.principal_type, r.principal_name) for r in request.renewers)
    if any(each.type != "User" for each in renewers):
        raise ApiError(ErrorCode.INVALID_PRINCIPAL_TYPE)
    characters = sum(len(str(each)) for each in (owner, *renewers))
    if len(renewers) > MAX_RENEWERS or characters > MAX_KEY_CHARACTERS:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    settings, host = context.broker.settings.view(TokenSettings), context.broker.host
    now_ms = host.wall_ms()
    life_ms = capped_period_ms(request.max_lifetime_ms, settings.delegation_token_max_lifetime_ms)
    last_ms = min(now_ms + life_ms, _MAX_TIMESTAMP_MS)
    expires_ms = min(now_ms + settings.delegation_token_expiry_time_ms, last_ms)
    token_id = id_to_text(new_id(host.random))
    return DelegationToken(
        token_id, owner, context.origin.principal, renewers, now_ms, expires_ms, last_ms
    )


def _store(delta: MetadataDelta, token: DelegationToken) -> None:
    editor, own = TableEditor(delta, Table.TOKENS), 0
    for each in tokens_in(delta.image.rows(Table.TOKENS)):
        if each.expires_ms < token.issued_ms:
            editor.remove(each.id)
        else:
            own += each.requester == token.requester
    if len(editor.rows) >= MAX_TOKENS or own >= MAX_TOKENS_OF_A_USER:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    put_token(editor, token)
