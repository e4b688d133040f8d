"""ListConfigResources: the names of what has settings (KIP-1142)."""

from collections.abc import Iterable

from wirebroker.api.request_context import Call, handles
from wirebroker.config.definitions import Resource
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import list_config_resources as wire
from wirebroker.security.resources import CLUSTER, Operation


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    if denial := call.denial(Operation.DESCRIBE_CONFIGS, CLUSTER):
        return wire.Response(error_code=denial.code)
    # Version 0 was ListClientMetricsResources.
    known = sorted(Resource, reverse=True) if call.version else [Resource.CLIENT_METRICS]
    wanted = set(request.resource_types or known)
    if not wanted.issubset(known):
        return wire.Response(error_code=ErrorCode.UNSUPPORTED_VERSION)
    return wire.Response(
        config_resources=[
            wire.ConfigResource(name, kind)
            for kind in known
            if kind in wanted
            for name in _names(call, kind)
        ]
    )


def _names(call: Call, kind: Resource) -> Iterable[str]:
    if kind == Resource.TOPIC:
        return call.image.topics
    if kind in (Resource.BROKER, Resource.BROKER_LOGGER):
        return (str(address.node_id) for address in call.image.addresses(call.caller.listener))
    return call.image.names_with_overrides(kind)
