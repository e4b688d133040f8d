"""AlterConfigs: replaces a resource's dynamic configs, dropping any that the request omits."""

from wirebroker.api.admin.incremental_alter_configs import alter
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.dynamic_configs import ConfigOperation
from wirebroker.protocol.messages import alter_configs as wire
from wirebroker.protocol.messages import incremental_alter_configs as incremental


@handles(wire.Request, forwards_itself=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    outcomes = await alter(context, request, list(map(_as_edits, request.resources)))
    responses = [
        wire.AlterConfigsResourceResponse(
            *outcome, requested.resource_type, requested.resource_name
        )
        for requested, outcome in zip(request.resources, outcomes, strict=True)
    ]
    return wire.Response(responses=responses)


def _as_edits(requested: wire.AlterConfigsResource) -> incremental.AlterConfigsResource:
    configs = [
        incremental.AlterableConfig(c.name, ConfigOperation.SET, c.value) for c in requested.configs
    ]
    return incremental.AlterConfigsResource(
        requested.resource_type, requested.resource_name, configs
    )
