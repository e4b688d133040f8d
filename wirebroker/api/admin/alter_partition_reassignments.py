"""AlterPartitionReassignments: starts, redirects or cancels moves between brokers (KIP-455)."""

from collections.abc import Callable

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
        context.require(AclOperation.ALTER, CLUSTER)
        if not request.topics:
            return wire.Response()
        results = await context.broker.controller.decide(lambda draft: _alter(draft, request))
    except ApiError as error:
        failure = error
        refused = _for_each(request, lambda *_: failure)
        return wire.Response(error_code=error.code, error_message=error.message, responses=refused)
    return wire.Response(0, request.allow_replication_factor_change, 0, None, results)


def _alter(draft: MetadataDelta, request: wire.Request) -> list[wire.ReassignableTopicResponse]:
    placer, may_resize = ReplicaPlacer(draft.image), request.allow_replication_factor_change
    # Each mention of a partition is judged by the state before the request. The last change counts.
    last_changes: dict[tuple[str, int], list[MetadataRecord]] = {}

    def attempt(topic: str, asked: wire.ReassignablePartition) -> ApiError | None:
        try:
            state = draft.image.partition(topic, asked.partition_index)
            if asked.replicas is None:
                cancel(draft, state)
            else:
                reassign(draft, placer, state, asked.replicas, may_resize=may_resize)
        except ApiError as error:
            return error
        if draft.changes:
            last_changes[topic, state.partition], draft.changes = draft.changes, []
        return None

    results = _for_each(request, attempt)
    draft.changes = [change for changes in last_changes.values() for change in changes]
    return results


def _for_each(
    request: wire.Request, refusal_of: Callable[[str, wire.ReassignablePartition], ApiError | None]
) -> list[wire.ReassignableTopicResponse]:
    def result(topic: str, asked: wire.ReassignablePartition) -> wire.ReassignablePartitionResponse:
        index = asked.partition_index
        if error := refusal_of(topic, asked):
            return wire.ReassignablePartitionResponse(index, error.code, error.message)
        return wire.ReassignablePartitionResponse(index, error_message=None)

    return [
        wire.ReassignableTopicResponse(t.name, [result(t.name, p) for p in t.partitions])
        for t in request.topics
    ]
