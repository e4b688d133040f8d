"""ReadShareGroupStateSummary: the progress of share partitions. It does not fence any leader."""

from typing import TYPE_CHECKING

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_state_requests import for_each_partition
from wirebroker.protocol.messages import read_share_group_state_summary as wire

if TYPE_CHECKING:
    from wirebroker.share.persisted_state import PersistedState


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = await for_each_partition(
        context,
        request.group_id,
        request.topics,
        lambda shard, key, _requested: shard.summarize(key),
        wire.PartitionResult,
        _fill,
    )
    return wire.Response([wire.ReadStateSummaryResult(*each) for each in topics])


def _fill(result: wire.PartitionResult, stored: "PersistedState") -> None:
    result.state_epoch, result.leader_epoch = stored.state_epoch, stored.leader_epoch
    result.start_offset, result.delivery_complete_count = stored.start_offset, stored.complete_count
