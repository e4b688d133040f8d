"""AddPartitionsToTxn: all of a transaction's new partitions are added, or none.

Clients of the old protocol send it, up to v3. From v4 a partition's leader does, to enrol a write
or only to verify it (KIP-890).
"""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import add_partitions_to_txn as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS, TopicPartition, by_topic
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import CLUSTER, AclOperation, Resource
from wirebroker.txn.requests import code_of, run_settled
from wirebroker.txn.transaction import BUMPING_PROTOCOL, OLD_PROTOCOL

_FIRST_WITH_FENCED, _FIRST_FROM_BROKERS = 2, 4


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if context.version >= _FIRST_FROM_BROKERS:
        if denial := context.denial(AclOperation.CLUSTER_ACTION, CLUSTER):
            return wire.Response(error_code=denial.code)
        results = [
            wire.AddPartitionsToTxnResult(each.transactional_id, _nest(await _serve(context, each)))
            for each in request.transactions
        ]
        return wire.Response(results_by_transaction=results)
    asked = wire.AddPartitionsToTxnTransaction(
        request.v3_and_below_transactional_id,
        request.v3_and_below_producer_id,
        request.v3_and_below_producer_epoch,
        topics=request.v3_and_below_topics,
    )
    return wire.Response(results_by_topic_v3_and_below=_nest(await _serve(context, asked)))


async def _serve(
    context: RequestContext, asked: wire.AddPartitionsToTxnTransaction
) -> dict[TopicPartition, ErrorCode]:
    partitions = [TopicPartition(t.name, index) for t in asked.topics for index in t.partitions]
    if context.version < _FIRST_FROM_BROKERS and (
        denial := context.denial(AclOperation.WRITE, Resource.transaction(asked.transactional_id))
    ):
        return dict.fromkeys(partitions, denial.code)
    if objections := {each: code for each in partitions if (code := _objection(context, each))}:
        return dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED) | objections
    runtime, name = context.broker.transactions, asked.transactional_id
    producer = ProducerIdAndEpoch(asked.producer_id, asked.producer_epoch)
    try:
        if asked.verify_only:
            added = set(await run_settled(runtime, name, lambda s: s.partitions_of(name, producer)))
            return {
                each: ErrorCode.NONE if each in added else ErrorCode.TRANSACTION_ABORTABLE
                for each in partitions
            }
        version = BUMPING_PROTOCOL if context.version >= _FIRST_FROM_BROKERS else OLD_PROTOCOL
        await run_settled(
            runtime, name, lambda shard: shard.add_partitions(name, producer, partitions, version)
        )
    except ApiError as error:
        code = code_of(error, knows_fenced=context.version >= _FIRST_WITH_FENCED)
        return dict.fromkeys(partitions, code)
    return dict.fromkeys(partitions, ErrorCode.NONE)


def _objection(context: RequestContext, partition: TopicPartition) -> ErrorCode:
    if context.version < _FIRST_FROM_BROKERS and (
        partition.topic in INTERNAL_TOPICS
        or context.denial(AclOperation.WRITE, Resource.topic(partition.topic))
    ):
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED
    if not context.image.has_partition(*partition):
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return ErrorCode.NONE


def _nest(codes: dict[TopicPartition, ErrorCode]) -> list[wire.AddPartitionsToTxnTopicResult]:
    results = by_topic(
        (topic, wire.AddPartitionsToTxnPartitionResult(index, code))
        for (topic, index), code in codes.items()
    )
    return [wire.AddPartitionsToTxnTopicResult(*each) for each in results.items()]
