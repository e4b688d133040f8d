"""ListConfigResources: the names of the resources that have configs (KIP-1142)."""

from collections.abc import Iterable

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import list_config_resources as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.DESCRIBE_CONFIGS, CLUSTER):
        return wire.Response(error_code=denial.code)
    # Version 0 was ListClientMetricsResources.
    known = (
        sorted(ConfigResourceType, reverse=True)
        if context.version
        else [ConfigResourceType.CLIENT_METRICS]
    )
    wanted = set(request.resource_types or known)
    if not wanted.issubset(known):
        return wire.Response(error_code=ErrorCode.UNSUPPORTED_VERSION)
    return wire.Response(
        config_resources=[
            wire.ConfigResource(name, kind)
            for kind in known
            if kind in wanted
            for name in _names(context, kind)
        ]
    )


def _names(context: RequestContext, kind: ConfigResourceType) -> Iterable[str]:
    if kind == ConfigResourceType.TOPIC:
        return context.image.topics
    if kind in (ConfigResourceType.BROKER, ConfigResourceType.BROKER_LOGGER):
        return (
            str(address.node_id) for address in context.image.addresses(context.caller.listener)
        )
    return context.image.names_with_overrides(kind)
