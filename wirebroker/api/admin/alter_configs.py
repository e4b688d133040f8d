"""AlterConfigs: replaces a resource's overrides, so each that it does not name is dropped."""

from wirebroker.api.admin.incremental_alter_configs import alter
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.dynamic_configs import ConfigOperation
from wirebroker.protocol.messages import alter_configs as wire
from wirebroker.protocol.messages import incremental_alter_configs as incremental


@handles(wire.Request, forwards_itself=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    outcomes = await alter(context, request, list(map(_as_edits, request.resources)))
    responses = [
        wire.AlterConfigsResourceResponse(*outcome, asked.resource_type, asked.resource_name)
        for asked, outcome in zip(request.resources, outcomes, strict=True)
    ]
    return wire.Response(responses=responses)


def _as_edits(asked: wire.AlterConfigsResource) -> incremental.AlterConfigsResource:
    configs = [
        incremental.AlterableConfig(c.name, ConfigOperation.SET, c.value) for c in asked.configs
    ]
    return incremental.AlterConfigsResource(asked.resource_type, asked.resource_name, configs)
