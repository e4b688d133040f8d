"""DeleteRecords: moves a partition's log start forward, durably, before it replies."""

from wirebroker.api.call import Call, handles
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_records as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS, by_topic

_TO_HIGH_WATERMARK = -1


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    offsets = {(t.name, p.partition_index): p.offset for t in request.topics for p in t.partitions}
    results = []
    for (topic, partition), offset in offsets.items():
        try:
            start, code = await _move_start(call, topic, partition, offset), ErrorCode.NONE
        except ApiError as error:
            start, code = -1, error.code
        results.append((topic, wire.DeleteRecordsPartitionResult(partition, start, code)))
    topics = [wire.DeleteRecordsTopicResult(*each) for each in by_topic(results).items()]
    return wire.Response(topics=topics)


async def _move_start(call: Call, topic: str, partition: int, offset: int) -> int:
    replica = call.broker.replicas.leader(topic, partition)
    log = replica.log
    if topic in INTERNAL_TOPICS:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION)
    if set(log.settings.cleanup_policy) == {"compact"}:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    if offset == _TO_HIGH_WATERMARK:
        offset = replica.high_watermark
    if not 0 <= offset <= replica.high_watermark:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
    await call.broker.keeper.work_on(log, write_start_offset(log, offset))
    replica.settle()
    return log.start_offset
