"""DescribeTransactions: the coordinator's state for some transactional ids (KIP-664)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_transactions as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.txn.requests import check_transactional_id

MAX_PARTITIONS_PER_REPLY = 1_000_000  # A request may name a large transaction repeatedly.


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    states, remaining = [], MAX_PARTITIONS_PER_REPLY
    for name in request.transactional_ids:
        await context.caller.yield_if_due()
        try:
            states.append(await _describe(context, name, remaining))
            remaining -= sum(len(topic.partitions) for topic in states[-1].topics)
        except ApiError as error:
            states.append(wire.TransactionState(error.code, name))
    return wire.Response(transaction_states=states)


async def _describe(context: RequestContext, name: str, remaining: int) -> wire.TransactionState:
    context.authorize(AclOperation.DESCRIBE, Resource.transactional_id(name))
    check_transactional_id(name)
    found = await context.broker.transactions.read(name, lambda shard: shard.transactions.get(name))
    if found is None:
        raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
    if len(found.partitions) > remaining:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    return wire.TransactionState(
        transactional_id=name,
        transaction_state=found.state.label,
        transaction_timeout_ms=found.timeout_ms,
        transaction_start_time_ms=found.started_ms,
        producer_id=found.producer.id,
        producer_epoch=found.producer.epoch,
        topics=[
            wire.TopicData(topic, partitions)
            for topic, partitions in group_by_topic(found.partitions).items()
            if context.is_authorized(AclOperation.DESCRIBE, Resource.topic(topic))
        ],
    )
