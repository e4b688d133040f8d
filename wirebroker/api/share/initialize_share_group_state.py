"""InitializeShareGroupState: the group coordinator asks to create or reset share partitions."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_state_requests import for_each_partition
from wirebroker.protocol.messages import initialize_share_group_state as wire


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = await for_each_partition(
        context,
        request.group_id,
        request.topics,
        lambda shard, key, requested: shard.initialize(
            key, requested.state_epoch, requested.start_offset
        ),
        wire.PartitionResult,
    )
    return wire.Response([wire.InitializeStateResult(*each) for each in topics])
