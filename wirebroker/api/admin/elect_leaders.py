"""ElectLeaders: preferred or unclean leader election (KIP-460)."""

from collections.abc import Callable, Sequence
from functools import partial

from wirebroker.api.large_requests import decide_in_slices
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
        election = ElectionType(request.election_type)
        if request.topic_partitions is None:
            names = list(context.broker.controller.image.topics)
            results = await decide_in_slices(context, partial(_elect_needed, election), names)
        else:
            named = request.topic_partitions
            results = await decide_in_slices(context, partial(_elect, election), named)
    except ApiError as error:
        code, cause = error.code, error.message
        refused = _for_each(
            request.topic_partitions or (),
            lambda _, index: wire.PartitionResult(index, code, cause),
        )
        return wire.Response(0, code, refused)
    return wire.Response(replica_election_results=results)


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

    return _for_each(topics, outcome)


def _elect_needed(
    election: ElectionType, names: Sequence[str], delta: MetadataDelta
) -> list[wire.ReplicaElectionResult]:
    """For every partition of these topics. Those that need no election are not listed."""
    existing = filter(None, map(delta.image.topics.get, names))
    topics = [wire.TopicPartitions(each.name, range(len(each.partitions))) for each in existing]
    results = _elect(election, topics, delta)
    for result in results:
        result.partition_result = [
            each
            for each in result.partition_result
            if each.error_code != ErrorCode.ELECTION_NOT_NEEDED
        ]
    return results


def _for_each(
    topics: Sequence[wire.TopicPartitions], outcome: Callable[[str, int], wire.PartitionResult]
) -> list[wire.ReplicaElectionResult]:
    return [
        wire.ReplicaElectionResult(t.topic, [outcome(t.topic, index) for index in t.partitions])
        for t in topics
    ]
