"""WriteTxnMarkers: writes a transaction marker, commit or abort, to each partition.

The sender is a transaction coordinator, or a tool that aborts a hanging transaction.
"""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import NetworkSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import write_txn_markers as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition, group_by_topic
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.replica.delayed_produce import DelayedProduce, can_complete_produce
from wirebroker.security.resources import CLUSTER, AclOperation
from wirebroker.txn.transaction import TRANSACTION_VERSION_2

_Result = wire.WritableTxnMarkerPartitionResult

# The sender treats __consumer_offsets like any other partition, so these errors are translated.
_COORDINATOR_ERRORS = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
)


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    by_producer: dict[int, dict[TopicPartition, _Result]] = {}
    waiting: list[tuple[_Result, DelayedProduce]] = []
    for requested in request.markers:
        producer = ProducerIdAndEpoch(requested.producer_id, requested.producer_epoch)
        marker = EndTransactionMarker(
            producer, requested.transaction_result, requested.coordinator_epoch
        )
        bumps_epoch = requested.transaction_version >= TRANSACTION_VERSION_2
        named = [TopicPartition(t.name, i) for t in requested.topics for i in t.partition_indexes]
        for partition in dict.fromkeys(named):
            await context.caller.yield_if_due()
            result = _Result(partition.partition)
            by_producer.setdefault(producer.id, {})[partition] = result
            try:
                delayed = await _write(context, partition, marker, bumps_epoch)
            except ApiError as error:
                is_coordinator_error = error.code in _COORDINATOR_ERRORS
                result.error_code = (
                    ErrorCode.NOT_LEADER_OR_FOLLOWER if is_coordinator_error else error.code
                )
            else:
                if delayed and delayed.replica.high_watermark < delayed.append_info.end_offset:
                    waiting.append((result, delayed))
    if waiting:
        await _await_commits(context, waiting)
    return wire.Response([_group_by_topic(*each) for each in by_producer.items()])


async def _write(
    context: RequestContext,
    partition: TopicPartition,
    marker: EndTransactionMarker,
    bumps_epoch: bool,
) -> DelayedProduce | None:
    """Append the transaction marker. Returns what to wait for, or None if it is committed."""
    if not context.is_authorized(AclOperation.ALTER, CLUSTER):
        context.authorize(AclOperation.CLUSTER_ACTION, CLUSTER)
    broker = context.broker
    replica = broker.replicas.get(*partition)
    if replica is None:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"{partition} has no replica here.")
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
    await context.caller.wait(can_complete_produce([delayed for _, delayed in waiting]), timeout_ms)
    for result, delayed in waiting:
        try:
            delayed.raise_if_failed()
        except ApiError as error:
            result.error_code = error.code


def _group_by_topic(
    producer_id: int, results: dict[TopicPartition, _Result]
) -> wire.WritableTxnMarkerResult:
    topics = group_by_topic((partition.topic, result) for partition, result in results.items())
    return wire.WritableTxnMarkerResult(
        producer_id, [wire.WritableTxnMarkerTopicResult(*each) for each in topics.items()]
    )
