"""UpdateFeatures: every feature has one level here, so only a no-op update succeeds."""

from collections.abc import Mapping

from wirebroker.api.admin.features import feature_levels
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import update_features as wire
from wirebroker.security.resources import CLUSTER, AclOperation

_UPGRADE_TYPES = (1, 2, 3)  # An upgrade, a safe downgrade, an unsafe one.


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.ALTER, CLUSTER):
        return wire.Response(0, denial.code, denial.message)
    levels = feature_levels(context.broker.apis)
    for update in {each.feature: each for each in request.feature_updates}.values():
        if problem := _problem(update, levels):
            return wire.Response(0, ErrorCode.INVALID_UPDATE_VERSION, problem)
    message = ErrorCode.NONE.name  # As Kafka sends it.
    results = [wire.UpdatableFeatureResult(u.feature, 0, message) for u in request.feature_updates]
    return wire.Response(error_message=None, results=results)


def _problem(update: wire.FeatureUpdateKey, levels: Mapping[str, int]) -> str | None:
    name, wanted = update.feature, update.max_version_level
    if update.upgrade_type not in _UPGRADE_TYPES:
        return f"An upgrade type is 1, 2 or 3, not {update.upgrade_type}."
    if name not in levels:
        return f"There is no feature {name[:200]!r}; there are {', '.join(sorted(levels))}."
    if wanted != levels[name]:
        return f"wirebroker supports {name} only at level {levels[name]}, not at {wanted}."
    return None
