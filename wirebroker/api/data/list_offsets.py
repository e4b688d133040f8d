"""ListOffsets: the offset for a timestamp, or for a special one such as earliest or latest."""

from collections import Counter

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.log.timestamps import (
    TimestampAndOffset,
    batches_at_or_after,
    batches_with_max_timestamp,
)
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import list_offsets as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.replica.partition import FetchIsolation, Partition
from wirebroker.security.resources import AclOperation, Resource

_CONSUMER = -1
_LATEST, _EARLIEST, _MAX_TIMESTAMP, _EARLIEST_LOCAL, _LATEST_TIERED, _EARLIEST_PENDING_UPLOAD = (
    range(-1, -7, -1)
)
_NEVER_FOUND = (_LATEST_TIERED, _EARLIEST_PENDING_UPLOAD)  # Nothing is ever in tiered storage.
_FIRST_WITH_OFFSET_NOT_AVAILABLE = 5
_FIRST_VERSION_WITH = {
    _LATEST: 1,
    _EARLIEST: 1,
    _MAX_TIMESTAMP: 7,
    _EARLIEST_LOCAL: 8,
    _LATEST_TIERED: 9,
    _EARLIEST_PENDING_UPLOAD: 11,
}


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested = [((t.name, p.partition_index), p) for t in request.topics for p in t.partitions]
    occurrences = Counter(key for key, _ in requested)
    results = []
    for (topic, index), partition in dict(requested).items():
        await context.caller.yield_if_due()  # A search by timestamp decompresses a batch.
        try:
            context.authorize(AclOperation.DESCRIBE, Resource.topic(topic))
            if occurrences[topic, index] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST)
            found, code = await _look_up(context, request, topic, partition), ErrorCode.NONE
        except ApiError as error:
            found, code = TimestampAndOffset(), error.code
        offset, timestamp, epoch = found
        result = wire.ListOffsetsPartitionResponse(index, code, timestamp, offset, epoch)
        is_denied = code == ErrorCode.TOPIC_AUTHORIZATION_FAILED  # Kafka then answers duplicates.
        results += [(topic, result)] * (occurrences[topic, index] if is_denied else 1)
    topics = [wire.ListOffsetsTopicResponse(*each) for each in group_by_topic(results).items()]
    return wire.Response(topics=topics)


async def _look_up(
    context: RequestContext, request: wire.Request, topic: str, requested: wire.ListOffsetsPartition
) -> TimestampAndOffset:
    isolation = FetchIsolation.for_consumer(request.isolation_level)
    time = requested.timestamp
    if time < 0 and context.version < _FIRST_VERSION_WITH.get(time, context.version + 1):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
    replica = context.broker.replicas.leader(
        topic, requested.partition_index, requested.current_leader_epoch
    )
    limit = replica.max_readable_offset(
        isolation if request.replica_id == _CONSUMER else FetchIsolation.LOG_END
    )
    may_lag = request.replica_id == _CONSUMER and not replica.is_high_watermark_current
    found = await _find(context, replica, time, limit)
    # After an election the high watermark can lag the previous leader's, and the latest offset must
    # not go backwards (KIP-207).
    if may_lag and (time == _LATEST or (found.offset < 0 and time not in _NEVER_FOUND)):
        is_known = context.version >= _FIRST_WITH_OFFSET_NOT_AVAILABLE
        raise ApiError(
            ErrorCode.OFFSET_NOT_AVAILABLE if is_known else ErrorCode.LEADER_NOT_AVAILABLE
        )
    return found


async def _find(
    context: RequestContext, replica: Partition, time: int, limit: int
) -> TimestampAndOffset:
    log = replica.log
    if time == _LATEST:
        return TimestampAndOffset(limit, leader_epoch=replica.state.leader_epoch)
    if time in (_EARLIEST, _EARLIEST_LOCAL):
        return TimestampAndOffset(
            log.start_offset, leader_epoch=log.epochs.epoch_at(log.start_offset)
        )
    if time in _NEVER_FOUND:
        return TimestampAndOffset()
    is_max_timestamp = time == _MAX_TIMESTAMP
    for candidate in (
        batches_with_max_timestamp(log) if is_max_timestamp else batches_at_or_after(log, time)
    ):
        found = await context.broker.decompressor.run(candidate.search, context.caller.flush)
        replica.check_leader()
        if found:
            return found if found.offset < limit else TimestampAndOffset()
    return TimestampAndOffset()
