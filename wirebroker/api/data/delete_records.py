"""DeleteRecords: advances a partition's log start offset, durably, before responding."""

from functools import partial
from typing import NamedTuple

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.host.signal import Condition
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_records as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS, group_by_topic
from wirebroker.replica.partition import Partition
from wirebroker.security.resources import AclOperation, Resource

_TO_HIGH_WATERMARK = -1


class _Deletion(NamedTuple):
    replica: Partition
    offset: int

    def code(self) -> ErrorCode:
        """The deletion is complete when every live replica has advanced its log start offset."""
        try:
            self.replica.check_leader()
        except ApiError as error:
            return error.code
        is_done = self.replica.low_watermark >= self.offset
        return ErrorCode.NONE if is_done else ErrorCode.REQUEST_TIMED_OUT


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    offsets = {(t.name, p.partition_index): p.offset for t in request.topics for p in t.partitions}
    results = {key: wire.DeleteRecordsPartitionResult(key[1], -1) for key in offsets}
    deletions: dict[tuple[str, int], _Deletion] = {}
    for key, offset in offsets.items():
        try:
            deletions[key] = await _advance_start_offset(context, *key, offset)
        except ApiError as error:
            results[key].error_code = error.code
    all_complete = Condition(
        lambda: all(each.code() != ErrorCode.REQUEST_TIMED_OUT for each in deletions.values()),
        [each.replica.changed for each in deletions.values()],
    )
    await context.caller.wait(all_complete, request.timeout_ms)
    for key, deletion in deletions.items():
        results[key].error_code = deletion.code()
        results[key].low_watermark = deletion.replica.low_watermark
    topics = group_by_topic((topic, result) for (topic, _), result in results.items())
    return wire.Response(topics=[wire.DeleteRecordsTopicResult(*each) for each in topics.items()])


async def _advance_start_offset(
    context: RequestContext, topic: str, partition: int, offset: int
) -> _Deletion:
    context.authorize(AclOperation.DELETE, Resource.topic(topic))
    replica = context.broker.replicas.leader(topic, partition)
    log = replica.log
    if topic in INTERNAL_TOPICS:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION)
    if set(log.settings.cleanup_policy) == {"compact"}:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    if offset == _TO_HIGH_WATERMARK:
        offset = replica.high_watermark
    if not 0 <= offset <= replica.high_watermark:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
    is_still_leader = partial(replica.check_leader, replica.state.leader_epoch)
    try:
        await context.broker.log_manager.run_locked(
            log, write_start_offset(log, offset), is_still_leader
        )
    except ApiError as error:
        is_fenced = error.code == ErrorCode.FENCED_LEADER_EPOCH
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER if is_fenced else error.code) from None
    replica.update_high_watermark()
    return _Deletion(replica, offset)
