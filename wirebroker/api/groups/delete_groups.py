"""DeleteGroups: remove groups that have no members, with their offsets."""

from functools import partial

import trio

from wirebroker.api.groups.group_requests import for_each_group
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.shard import CoordinatorResult
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import delete_groups as wire
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_ids = list(dict.fromkeys(request.groups_names))
    return wire.Response(results=await for_each_group(group_ids, partial(_delete, context)))


async def _delete(context: RequestContext, group_id: str) -> wire.DeletableGroupResult:
    has_share_state = False

    def step(shard: GroupShard) -> CoordinatorResult[bool]:
        nonlocal has_share_state
        has_share_state = shard.shares.has_state(group_id)
        return CoordinatorResult(False) if has_share_state else shard.delete_group(group_id)

    try:
        context.authorize(AclOperation.DELETE, Resource.group(group_id))
        while not await context.broker.groups.run(group_id, step):
            if has_share_state:
                await _delete_share_state(context, group_id)
            await trio.lowlevel.checkpoint()
    except ApiError as error:
        return wire.DeletableGroupResult(group_id, error.code, error.message)
    return wire.DeletableGroupResult(group_id)


async def _delete_share_state(context: RequestContext, group_id: str) -> None:
    """This comes first, since only the group knows which share partitions have state."""
    for error in (await context.broker.shares.service.offsets.delete(group_id)).values():
        if error:
            raise error
