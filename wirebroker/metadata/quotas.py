"""Client quotas, stored as rows of the metadata image."""

import json
import math
from collections.abc import Mapping, Sequence
from ipaddress import ip_address

from wirebroker.metadata.delta import TableEditor
from wirebroker.metadata.image import MetadataImage, Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security import quotas
from wirebroker.security.quotas import CLIENT_ID, IP, USER, Entity

# The maximum of each quota that must be a whole number, and None for the others.
_IP_QUOTAS = {quotas.CONNECTION_CREATION_RATE: 2**31 - 1}
_CLIENT_QUOTAS = {
    quotas.PRODUCER_BYTE_RATE: 2**63,
    quotas.CONSUMER_BYTE_RATE: 2**63,
    quotas.REQUEST_PERCENTAGE: None,
    quotas.CONTROLLER_MUTATION_RATE: None,
}


def quota_changes(
    earlier: MetadataImage, image: MetadataImage
) -> dict[Entity, Mapping[str, float] | None]:
    """The limits of at least each entity whose limits have changed. None if it has none left."""
    rows, keys = image.rows(Table.QUOTAS), image.rows_changed_since(earlier, Table.QUOTAS)
    return {tuple(json.loads(key).items()): rows.get(key) for key in keys}


def parse_entity(parts: Sequence[tuple[str, str | None]]) -> Entity:
    names = dict(parts)
    if not names or len(names) < len(parts) or not names.keys() <= {USER, CLIENT_ID, IP}:
        raise _invalid(f"An entity must name a {USER}, a {CLIENT_ID}, both, or an {IP}.")
    if "" in names.values():
        raise _invalid("An entity name is empty: use null for the default entity.")
    if IP in names and len(names) > 1:
        raise _invalid(f"An {IP} cannot be combined with a {USER} or a {CLIENT_ID}.")
    if address := names.get(IP):
        try:
            names[IP] = str(ip_address(address))
        except ValueError:
            raise _invalid(f"{address!r} is not an IP address.") from None
    return tuple(sorted(names.items()))


def alter_quotas(editor: TableEditor, entity: Entity, changes: Mapping[str, float | None]) -> None:
    """Apply all of the changes or none. A value of None removes that quota."""
    key = json.dumps(dict(entity), ensure_ascii=False)
    limits = dict(editor.rows.get(key, {}))
    for quota, value in changes.items():
        if value is None:
            limits.pop(quota, None)
        else:
            _check(_IP_QUOTAS if entity[0][0] == IP else _CLIENT_QUOTAS, quota, value)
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
    if (maximum := known[quota]) and (value > maximum or value % 1):
        raise _invalid(f"{quota} must be a whole number up to {maximum}.")


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
