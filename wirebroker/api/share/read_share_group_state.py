"""ReadShareGroupState: a partition's leader loads a share partition, fencing earlier leaders."""

from typing import TYPE_CHECKING

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_state_requests import for_each_partition
from wirebroker.protocol.messages import read_share_group_state as wire

if TYPE_CHECKING:
    from wirebroker.share.persisted_state import PersistedState


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = await for_each_partition(
        context,
        request.group_id,
        request.topics,
        lambda shard, key, requested: shard.read(key, requested.leader_epoch),
        wire.PartitionResult,
        _fill,
    )
    return wire.Response([wire.ReadStateResult(*each) for each in topics])


def _fill(result: wire.PartitionResult, stored: "PersistedState") -> None:
    result.state_epoch, result.start_offset = stored.state_epoch, stored.start_offset
    result.state_batches = [wire.StateBatch(*batch) for batch in stored.state_batches]
