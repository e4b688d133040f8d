"""AddPartitionsToTxn: adds all of the partitions to a transaction, or none.

Up to v3, clients of the old protocol send it. From v4 a partition's leader does, to add the
partition on a write or only to verify it (KIP-890).
"""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import add_partitions_to_txn as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS, TopicPartition, group_by_topic
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import CLUSTER, AclOperation, Resource
from wirebroker.txn.requests import error_code_for, run_after_markers
from wirebroker.txn.transaction import TRANSACTION_VERSION_0, TRANSACTION_VERSION_2

_FIRST_WITH_FENCED, _FIRST_FROM_BROKERS = 2, 4


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if context.version >= _FIRST_FROM_BROKERS:
        if denial := context.denial(AclOperation.CLUSTER_ACTION, CLUSTER):
            return wire.Response(error_code=denial.code)
        results = [
            wire.AddPartitionsToTxnResult(
                each.transactional_id, _group_by_topic(await _serve(context, each))
            )
            for each in request.transactions
        ]
        return wire.Response(results_by_transaction=results)
    requested = wire.AddPartitionsToTxnTransaction(
        request.v3_and_below_transactional_id,
        request.v3_and_below_producer_id,
        request.v3_and_below_producer_epoch,
        topics=request.v3_and_below_topics,
    )
    return wire.Response(
        results_by_topic_v3_and_below=_group_by_topic(await _serve(context, requested))
    )


async def _serve(
    context: RequestContext, requested: wire.AddPartitionsToTxnTransaction
) -> dict[TopicPartition, ErrorCode]:
    partitions = [TopicPartition(t.name, index) for t in requested.topics for index in t.partitions]
    if context.version < _FIRST_FROM_BROKERS and (
        denial := context.denial(
            AclOperation.WRITE, Resource.transactional_id(requested.transactional_id)
        )
    ):
        return dict.fromkeys(partitions, denial.code)
    if errors := {each: code for each in partitions if (code := _partition_error(context, each))}:
        return dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED) | errors
    runtime, name = context.broker.transactions, requested.transactional_id
    producer = ProducerIdAndEpoch(requested.producer_id, requested.producer_epoch)
    try:
        if requested.verify_only:
            added = set(
                await run_after_markers(runtime, name, lambda s: s.partitions_of(name, producer))
            )
            return {
                each: ErrorCode.NONE if each in added else ErrorCode.TRANSACTION_ABORTABLE
                for each in partitions
            }
        version = (
            TRANSACTION_VERSION_2
            if context.version >= _FIRST_FROM_BROKERS
            else TRANSACTION_VERSION_0
        )
        await run_after_markers(
            runtime, name, lambda shard: shard.add_partitions(name, producer, partitions, version)
        )
    except ApiError as error:
        code = error_code_for(error, supports_fenced=context.version >= _FIRST_WITH_FENCED)
        return dict.fromkeys(partitions, code)
    return dict.fromkeys(partitions, ErrorCode.NONE)


def _partition_error(context: RequestContext, partition: TopicPartition) -> ErrorCode:
    if context.version < _FIRST_FROM_BROKERS and (
        partition.topic in INTERNAL_TOPICS
        or context.denial(AclOperation.WRITE, Resource.topic(partition.topic))
    ):
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED
    if not context.image.has_partition(*partition):
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return ErrorCode.NONE


def _group_by_topic(
    codes: dict[TopicPartition, ErrorCode],
) -> list[wire.AddPartitionsToTxnTopicResult]:
    results = group_by_topic(
        (topic, wire.AddPartitionsToTxnPartitionResult(index, code))
        for (topic, index), code in codes.items()
    )
    return [wire.AddPartitionsToTxnTopicResult(*each) for each in results.items()]
