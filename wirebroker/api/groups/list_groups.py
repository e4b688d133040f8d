"""ListGroups: the groups that this broker coordinates."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import list_groups as wire
from wirebroker.security.resources import CLUSTER, AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    states = {state.strip().lower() for state in request.states_filter}
    types = {kind.lower() for kind in request.types_filter}
    sees_all = context.is_authorized(AclOperation.DESCRIBE, CLUSTER)

    def read(shard: GroupShard) -> list[wire.ListedGroup]:
        return [
            wire.ListedGroup(group.id, group.protocol_type, group.state.value, group.TYPE)
            for group in shard.groups.values()
            if (not states or group.state.value.lower() in states)
            and (not types or group.TYPE in types)
            and (sees_all or context.is_authorized(AclOperation.DESCRIBE, Resource.group(group.id)))
        ]

    try:
        by_shard = await context.broker.groups.read_all(read, context.caller.yield_if_due)
    except ApiError as error:
        return wire.Response(error_code=error.code)
    return wire.Response(groups=[group for listed in by_shard for group in listed])
