"""DeleteShareGroupState: the group coordinator asks to delete the state of share partitions."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_state_requests import for_each_partition
from wirebroker.protocol.messages import delete_share_group_state as wire


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = await for_each_partition(
        context,
        request.group_id,
        request.topics,
        lambda shard, key, _requested: shard.delete(key),
        wire.PartitionResult,
    )
    return wire.Response([wire.DeleteStateResult(*each) for each in topics])
