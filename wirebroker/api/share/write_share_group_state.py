"""WriteShareGroupState: a partition's leader stores the state of in-flight records."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_state_requests import for_each_partition
from wirebroker.protocol.messages import write_share_group_state as wire


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = await for_each_partition(
        context,
        request.group_id,
        request.topics,
        lambda shard, key, requested: shard.write(key, requested),
        wire.PartitionResult,
    )
    return wire.Response([wire.WriteStateResult(*each) for each in topics])
