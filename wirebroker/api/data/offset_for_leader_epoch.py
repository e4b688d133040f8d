"""OffsetForLeaderEpoch: an epoch's end offset, so that a reader can detect truncation (KIP-320)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import offset_for_leader_epoch as wire
from wirebroker.security.resources import CLUSTER, AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics = [
        wire.OffsetForLeaderTopicResult(t.topic, [_end(context, t.topic, p) for p in t.partitions])
        for t in request.topics
    ]
    return wire.Response(topics=topics)


def _end(
    context: RequestContext, topic: str, requested: wire.OffsetForLeaderPartition
) -> wire.EpochEndOffset:
    try:
        if not context.is_authorized(AclOperation.CLUSTER_ACTION, CLUSTER):
            context.authorize(AclOperation.DESCRIBE, Resource.topic(topic))
        log = context.broker.replicas.leader(
            topic, requested.partition, requested.current_leader_epoch
        ).log
    except ApiError as error:
        return wire.EpochEndOffset(error.code, requested.partition)
    end = log.epochs.end_offset_for(requested.leader_epoch, log.end_offset)
    return wire.EpochEndOffset(ErrorCode.NONE, requested.partition, *end)
