"""Client quotas as rows of the image."""

import json
import math
from collections.abc import Mapping, Sequence
from ipaddress import ip_address

from wirebroker.metadata.delta import TableEditor
from wirebroker.metadata.image import MetadataImage, Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security import quotas
from wirebroker.security.quotas import CLIENT_ID, IP, USER, Entity

# For each quota, the most that it may be if it counts whole things.
_OF_ADDRESSES = {quotas.CONNECTIONS: 2**31 - 1}
_OF_CLIENTS = {
    quotas.PRODUCED_BYTES: 2**63,
    quotas.FETCHED_BYTES: 2**63,
    quotas.REQUEST_TIME: None,
    quotas.MUTATIONS: None,
}


def quotas_in(image: MetadataImage) -> dict[Entity, Mapping[str, float]]:
    rows = image.rows(Table.QUOTAS).items()
    return {tuple(json.loads(key).items()): limits for key, limits in rows}


def entity_of(parts: Sequence[tuple[str, str | None]]) -> Entity:
    names = dict(parts)
    if not names or len(names) < len(parts) or not names.keys() <= {USER, CLIENT_ID, IP}:
        raise _invalid(f"An entity names a {USER}, a {CLIENT_ID}, both, or an {IP}.")
    if "" in names.values():
        raise _invalid("A name is empty; for the default, give none.")
    if IP in names and len(names) > 1:
        raise _invalid(f"An {IP} goes with neither a {USER} nor a {CLIENT_ID}.")
    if address := names.get(IP):
        try:
            names[IP] = str(ip_address(address))
        except ValueError:
            raise _invalid(f"{address!r} is not an IP address.") from None
    return tuple(sorted(names.items()))


def alter_quotas(editor: TableEditor, entity: Entity, changes: Mapping[str, float | None]) -> None:
    """All of them or none. None removes one."""
    key = json.dumps(dict(entity), ensure_ascii=False)
    limits = dict(editor.rows.get(key, {}))
    for quota, value in changes.items():
        if value is None:
            limits.pop(quota, None)
        else:
            _check(_OF_ADDRESSES if entity[0][0] == IP else _OF_CLIENTS, quota, value)
            limits[quota] = value
    if limits:
        editor.put(key, limits)
    else:
        editor.remove(key)


def _check(known: Mapping[str, int | None], quota: str, value: float) -> None:
    if quota not in known:
        raise _invalid(f"That entity has no quota {quota!r}; it has {', '.join(known)}.")
    if not 0 < value < math.inf:
        raise _invalid(f"{quota} must be a number above 0.")
    if (most := known[quota]) and (value > most or value % 1):
        raise _invalid(f"{quota} must be a whole number up to {most}.")


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
