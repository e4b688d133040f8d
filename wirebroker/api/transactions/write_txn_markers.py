"""WriteTxnMarkers: from a coordinator, or from a tool that aborts a hanging transaction."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import NetworkSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import write_txn_markers as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition, by_topic
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.replica.delayed_produce import DelayedProduce, all_decided
from wirebroker.security.resources import CLUSTER, AclOperation
from wirebroker.txn.transaction import BUMPING_PROTOCOL

_Result = wire.WritableTxnMarkerPartitionResult

# The sender takes __consumer_offsets for a partition like any other.
_COORDINATOR_TROUBLES = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
)


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    by_producer: dict[int, dict[TopicPartition, _Result]] = {}
    waiting: list[tuple[_Result, DelayedProduce]] = []
    for asked in request.markers:
        producer = ProducerIdAndEpoch(asked.producer_id, asked.producer_epoch)
        marker = EndTransactionMarker(producer, asked.transaction_result, asked.coordinator_epoch)
        bumps_epoch = asked.transaction_version >= BUMPING_PROTOCOL
        named = [TopicPartition(t.name, i) for t in asked.topics for i in t.partition_indexes]
        for partition in dict.fromkeys(named):
            await context.caller.take_turns()
            result = _Result(partition.partition)
            by_producer.setdefault(producer.id, {})[partition] = result
            try:
                commit = await _write(context, partition, marker, bumps_epoch)
            except ApiError as error:
                is_away = error.code in _COORDINATOR_TROUBLES
                result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER if is_away else error.code
            else:
                if commit and commit.replica.high_watermark < commit.appended.end_offset:
                    waiting.append((result, commit))
    if waiting:
        await _await_commits(context, waiting)
    return wire.Response([_nest(*each) for each in by_producer.items()])


async def _write(
    context: RequestContext,
    partition: TopicPartition,
    marker: EndTransactionMarker,
    bumps_epoch: bool,
) -> DelayedProduce | None:
    """None if it has been committed already."""
    if not context.may(AclOperation.ALTER, CLUSTER):
        context.require(AclOperation.CLUSTER_ACTION, CLUSTER)
    broker = context.broker
    replica = broker.replicas.get(*partition)
    if replica is None:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"{partition} is not held here.")
    if min(marker.producer) < 0:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A marker needs a producer id and an epoch.")
    if partition.topic == OFFSETS_TOPIC:
        await broker.groups.write_marker(partition.partition, marker, bumps_epoch=bumps_epoch)
        return None
    replica.check_leader()
    appended = replica.append_marker(marker, broker.host.wall_ms(), bumps_epoch=bumps_epoch)
    return DelayedProduce(replica, appended)


async def _await_commits(
    context: RequestContext, waiting: list[tuple[_Result, DelayedProduce]]
) -> None:
    timeout_ms = context.broker.settings.view(NetworkSettings).request_timeout_ms
    await context.caller.wait(all_decided([commit for _, commit in waiting]), timeout_ms)
    for result, commit in waiting:
        try:
            commit.check()
        except ApiError as error:
            result.error_code = error.code


def _nest(producer_id: int, results: dict[TopicPartition, _Result]) -> wire.WritableTxnMarkerResult:
    topics = by_topic((partition.topic, result) for partition, result in results.items())
    return wire.WritableTxnMarkerResult(
        producer_id, [wire.WritableTxnMarkerTopicResult(*each) for each in topics.items()]
    )
