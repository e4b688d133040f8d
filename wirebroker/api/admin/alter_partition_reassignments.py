"""AlterPartitionReassignments: starts, changes or cancels partition reassignments (KIP-455)."""

from collections.abc import Callable, Sequence
from functools import partial

from wirebroker.api.large_requests import decide_by_topic
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.reassignment import cancel, reassign
from wirebroker.controller.replica_placement import ReplicaPlacer
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import MetadataRecord
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import alter_partition_reassignments as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        context.authorize(AclOperation.ALTER, CLUSTER)
        if not request.topics:
            return wire.Response()
        decide, names = partial(_alter, request), {topic.name for topic in request.topics}
        results = await decide_by_topic(context, decide, request.topics, names, _refusal)
    except ApiError as error:
        failed = [_refusal(topic, error) for topic in request.topics]
        return wire.Response(error_code=error.code, error_message=error.message, responses=failed)
    return wire.Response(0, request.allow_replication_factor_change, 0, None, results)


def _refusal(topic: wire.ReassignableTopic, error: ApiError) -> wire.ReassignableTopicResponse:
    return _for_each([topic], lambda *_: error)[0]


def _alter(
    request: wire.Request, topics: Sequence[wire.ReassignableTopic], delta: MetadataDelta
) -> list[wire.ReassignableTopicResponse]:
    placer, may_resize = ReplicaPlacer(delta.image), request.allow_replication_factor_change
    # A partition's entries are checked against the state before the request. The last change wins.
    last_changes: dict[tuple[str, int], list[MetadataRecord]] = {}

    def attempt(topic: str, requested: wire.ReassignablePartition) -> ApiError | None:
        try:
            state = delta.image.partition(topic, requested.partition_index)
            if requested.replicas is None:
                cancel(delta, state)
            else:
                reassign(delta, placer, state, requested.replicas, may_resize=may_resize)
        except ApiError as error:
            return error
        if delta.changes:
            last_changes[topic, state.partition], delta.changes = delta.changes, []
        return None

    results = _for_each(topics, attempt)
    delta.changes = [change for changes in last_changes.values() for change in changes]
    return results


def _for_each(
    topics: Sequence[wire.ReassignableTopic],
    error_for: Callable[[str, wire.ReassignablePartition], ApiError | None],
) -> list[wire.ReassignableTopicResponse]:
    def result(
        topic: str, requested: wire.ReassignablePartition
    ) -> wire.ReassignablePartitionResponse:
        index = requested.partition_index
        if error := error_for(topic, requested):
            return wire.ReassignablePartitionResponse(index, error.code, error.message)
        return wire.ReassignablePartitionResponse(index, error_message=None)

    return [
        wire.ReassignableTopicResponse(t.name, [result(t.name, p) for p in t.partitions])
        for t in topics
    ]
