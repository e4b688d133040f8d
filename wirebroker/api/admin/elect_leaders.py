"""ElectLeaders: preferred or unclean leader election (KIP-460)."""

from collections.abc import Sequence
from functools import partial

from wirebroker.api.large_requests import decide_by_topic
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.elections import ElectionType, elect_leader
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import elect_leaders as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        context.authorize(AclOperation.ALTER, CLUSTER)
        if request.topic_partitions is not None and not request.topic_partitions:
            return wire.Response()  # Kafka does not look at the election type either.
        if request.election_type not in tuple(ElectionType):
            message = f"An election type is 0 or 1, not {request.election_type}."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        topics = request.topic_partitions or [
            wire.TopicPartitions(topic.name, range(len(topic.partitions)))
            for topic in context.broker.controller.image.topics.values()
        ]
        decide = partial(_elect, ElectionType(request.election_type))
        results = await decide_by_topic(
            context, decide, topics, {t.topic for t in topics}, _refusal
        )
    except ApiError as error:
        refused = [_refusal(topic, error) for topic in request.topic_partitions or ()]
        return wire.Response(0, error.code, refused)
    if request.topic_partitions is None:
        for result in results:
            result.partition_result = [
                each
                for each in result.partition_result
                if each.error_code != ErrorCode.ELECTION_NOT_NEEDED
            ]
    return wire.Response(replica_election_results=results)


def _refusal(topic: wire.TopicPartitions, error: ApiError) -> wire.ReplicaElectionResult:
    refused = [wire.PartitionResult(index, error.code, error.message) for index in topic.partitions]
    return wire.ReplicaElectionResult(topic.topic, refused)


def _elect(
    election: ElectionType, topics: Sequence[wire.TopicPartitions], delta: MetadataDelta
) -> list[wire.ReplicaElectionResult]:
    decided: dict[tuple[str, int], wire.PartitionResult] = {}  # A partition may be named twice.

    def outcome(topic: str, index: int) -> wire.PartitionResult:
        if (topic, index) not in decided:
            try:
                elect_leader(delta, delta.image.partition(topic, index), election)
                decided[topic, index] = wire.PartitionResult(index, error_message=None)
            except ApiError as error:
                decided[topic, index] = wire.PartitionResult(index, error.code, error.message)
        return decided[topic, index]

    return [
        wire.ReplicaElectionResult(t.topic, [outcome(t.topic, index) for index in t.partitions])
        for t in topics
    ]
