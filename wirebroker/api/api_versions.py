"""ApiVersions: the supported versions, derived from the handlers so that the two cannot differ."""

import re

from wirebroker.api.admin.features import feature_levels
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions as wire

_SOFTWARE_LABEL = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?")


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if error_code := _check(context, request):
        return wire.Response(error_code)
    features = {name: level for name, level in feature_levels(context.broker.apis).items() if level}
    return wire.Response(
        api_keys=[
            wire.ApiVersion(key, api.advertised[0], api.advertised[-1])
            for key, api in context.broker.apis.items()
            if api.advertised
        ],
        supported_features=[wire.SupportedFeatureKey(f, at, at) for f, at in features.items()],
        finalized_features_epoch=context.image.version,
        finalized_features=[wire.FinalizedFeatureKey(f, at, at) for f, at in features.items()],
    )


def _check(context: RequestContext, request: wire.Request) -> ErrorCode:
    labels = request.client_software_name, request.client_software_version
    if context.version >= 3 and not all(_SOFTWARE_LABEL.fullmatch(label) for label in labels):
        return ErrorCode.INVALID_REQUEST
    if (request.cluster_id is None) != (request.node_id == -1):
        return ErrorCode.INVALID_REQUEST
    expected = request.cluster_id, request.node_id
    if expected not in ((None, -1), (context.image.cluster_id, context.broker.metadata.node_id)):
        return ErrorCode.REBOOTSTRAP_REQUIRED  # The address now belongs to another broker.
    return ErrorCode.NONE


def refuse_unknown_version(api_key: int, version: int) -> wire.Response | None:
    """For an ApiVersions request that is too new. It is sent as v0, with the versions to try."""
    versions = wire.Request.VERSIONS
    if api_key != wire.Request.KEY or version in versions:
        return None
    own_range = wire.ApiVersion(wire.Request.KEY, versions[0], versions[-1])
    return wire.Response(ErrorCode.UNSUPPORTED_VERSION, [own_range])
