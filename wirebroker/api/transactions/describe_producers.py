"""DescribeProducers: a replica's producer state, including open transactions (KIP-664)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.log.producer_state import ProducerState
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_producers as wire
from wirebroker.protocol.topics import check_topic_name
from wirebroker.security.resources import AclOperation, Resource

MAX_PRODUCERS_PER_REPLY = 500_000  # Four request bytes can ask for thousands, repeatedly.


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics, remaining = [], MAX_PRODUCERS_PER_REPLY
    for topic in request.topics:
        partitions = []
        for index in topic.partition_indexes:
            await context.caller.yield_if_due()
            try:
                producers = _producers(context, topic.name, index, remaining)
            except ApiError as error:
                partitions.append(wire.PartitionResponse(index, error.code, error.message))
            else:
                partitions.append(wire.PartitionResponse(index, active_producers=producers))
                remaining -= len(producers)
        topics.append(wire.TopicResponse(topic.name, partitions))
    return wire.Response(topics=topics)


def _producers(
    context: RequestContext, topic: str, partition: int, remaining: int
) -> list[wire.ProducerState]:
    check_topic_name(topic)
    context.authorize(AclOperation.READ, Resource.topic(topic))
    # Followers answer too.
    states = context.broker.replicas.local_partition(topic, partition).log.producers.states
    if len(states) > remaining:
        raise ApiError(ErrorCode.POLICY_VIOLATION, "The reply is full: ask for fewer partitions.")
    return [_to_wire(*each) for each in states.items()]


def _to_wire(producer_id: int, state: ProducerState) -> wire.ProducerState:
    return wire.ProducerState(
        producer_id,
        state.epoch,
        last_sequence=state.batches[-1].last_sequence if state.batches else -1,
        last_timestamp=state.last_timestamp,
        coordinator_epoch=state.coordinator_epoch,
        current_txn_start_offset=-1
        if state.transaction_first_offset is None
        else state.transaction_first_offset,
    )
