"""ListLogEnds: reports replicas' log end offsets to the controller, for unclean recovery."""

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.internal import ListLogEnds, ListLogEndsResponse
from wirebroker.replica.follower_log import last_fetched_epoch


@handles(ListLogEnds, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: ListLogEnds) -> ListLogEndsResponse:
    if (
        not context.broker.metadata.has_image
        or request.broker_epoch != context.broker.metadata.broker_epoch
    ):
        return ListLogEndsResponse(ErrorCode.STALE_BROKER_EPOCH)
    try:
        logs = [
            context.broker.replicas.local_partition(
                context.image.topic_name(topic_id), partition
            ).log
            for topic_id, partition in zip(request.topic_ids, request.partitions, strict=False)
        ]
    except ApiError as error:
        return ListLogEndsResponse(error.code)
    return ListLogEndsResponse(
        ErrorCode.NONE, [last_fetched_epoch(log) for log in logs], [log.end_offset for log in logs]
    )
