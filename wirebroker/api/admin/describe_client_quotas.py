"""DescribeClientQuotas: the entities that a filter matches, with their quotas (KIP-546)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_client_quotas as wire
from wirebroker.security.quotas import CLIENT_ID, IP, USER, Entity
from wirebroker.security.resources import CLUSTER, AclOperation

_MATCH_EXACT, _MATCH_DEFAULT, _MATCH_ANY = 0, 1, 2


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        context.authorize(AclOperation.DESCRIBE_CONFIGS, CLUSTER)
        _check(request)
    except ApiError as error:
        return wire.Response(0, error.code, error.message, None)
    entries = [
        wire.EntryData(
            [wire.EntityData(*part) for part in entity],
            [wire.ValueData(*each) for each in limits.items()],
        )
        for entity, limits in context.broker.quotas.limits.items()
        if _matches(request, entity)
    ]
    return wire.Response(entries=entries)


def _check(request: wire.Request) -> None:
    types: set[str] = set()
    for each in request.components:
        if not each.entity_type or each.entity_type in types:
            raise _invalid("An entity type is empty, or is named twice.")
        if each.entity_type not in (USER, CLIENT_ID, IP):
            message = f"An entity type is {USER}, {CLIENT_ID} or {IP}."
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
        if each.match_type not in (_MATCH_EXACT, _MATCH_DEFAULT, _MATCH_ANY):
            raise _invalid(f"A match type is 0, 1 or 2, not {each.match_type}.")
        if (each.match is not None) != (each.match_type == _MATCH_EXACT):
            raise _invalid("An exact match needs a name, and no other match takes one.")
        types.add(each.entity_type)
    if IP in types and len(types) > 1:
        raise _invalid(f"An {IP} cannot be combined with a {USER} or a {CLIENT_ID}.")


def _matches(request: wire.Request, entity: Entity) -> bool:
    names = dict(entity)
    return (not request.strict or len(names) == len(request.components)) and all(
        each.entity_type in names
        and (each.match_type == _MATCH_ANY or names[each.entity_type] == each.match)
        for each in request.components
    )


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
