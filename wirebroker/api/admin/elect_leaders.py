"""ElectLeaders: preferred or unclean leader election (KIP-460)."""

from collections.abc import Callable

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
        results = await context.broker.controller.decide(lambda delta: _elect_all(delta, request))
    except ApiError as error:
        code, cause = error.code, error.message
        refused = _for_each(request, lambda _, index: wire.PartitionResult(index, code, cause))
        return wire.Response(0, code, refused)
    return wire.Response(replica_election_results=results)


def _elect_all(delta: MetadataDelta, request: wire.Request) -> list[wire.ReplicaElectionResult]:
    decided: dict[tuple[str, int], wire.PartitionResult] = {}  # A partition may be named twice.

    def outcome(topic: str, index: int) -> wire.PartitionResult:
        if (topic, index) not in decided:
            try:
                elect_leader(
                    delta, delta.image.partition(topic, index), ElectionType(request.election_type)
                )
                decided[topic, index] = wire.PartitionResult(index, error_message=None)
            except ApiError as error:
                decided[topic, index] = wire.PartitionResult(index, error.code, error.message)
        return decided[topic, index]

    if request.topic_partitions is not None:
        return _for_each(request, outcome)
    results = []
    for topic in delta.image.topics.values():
        outcomes = (outcome(topic.name, state.partition) for state in topic.partitions)
        needed = [each for each in outcomes if each.error_code != ErrorCode.ELECTION_NOT_NEEDED]
        results.append(wire.ReplicaElectionResult(topic.name, needed))
    return results


def _for_each(
    request: wire.Request, outcome: Callable[[str, int], wire.PartitionResult]
) -> list[wire.ReplicaElectionResult]:
    return [
        wire.ReplicaElectionResult(t.topic, [outcome(t.topic, index) for index in t.partitions])
        for t in request.topic_partitions or ()
    ]
