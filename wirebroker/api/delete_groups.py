"""DeleteGroups: remove groups that have no members, with their offsets."""

from functools import partial

import trio

from wirebroker.api.call import Call, handles
from wirebroker.api.group_requests import for_each_group
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import delete_groups as wire


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    group_ids = list(dict.fromkeys(request.groups_names))
    return wire.Response(results=await for_each_group(group_ids, partial(_delete, call)))


async def _delete(call: Call, group_id: str) -> wire.DeletableGroupResult:
    try:
        while not await call.broker.groups.run(
            group_id, lambda shard: shard.delete_group(group_id)
        ):
            await trio.lowlevel.checkpoint()
    except ApiError as error:
        return wire.DeletableGroupResult(group_id, error.code, error.message)
    return wire.DeletableGroupResult(group_id)
