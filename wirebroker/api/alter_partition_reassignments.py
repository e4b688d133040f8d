"""AlterPartitionReassignments: starts, redirects or cancels moves between brokers (KIP-455)."""

from collections.abc import Callable

from wirebroker.api.call import Call, handles
from wirebroker.cluster.draft import Draft
from wirebroker.cluster.placement import Placer
from wirebroker.cluster.reassignment import cancel, reassign
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import alter_partition_reassignments as wire


@handles(wire.Request, changes_metadata=True)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    may_resize = request.allow_replication_factor_change
    try:
        refusals = await call.broker.controller.decide(lambda draft: _alter(draft, request))
    except ApiError as error:
        failure = error
        refused = _results(request, lambda _: failure)
        return wire.Response(0, may_resize, error.code, error.message, refused)
    return wire.Response(0, may_resize, 0, None, _results(request, refusals.get))


def _alter(draft: Draft, request: wire.Request) -> dict[tuple[str, int], ApiError]:
    placer, refusals = Placer(draft.image), {}
    may_resize = request.allow_replication_factor_change
    # Of a partition named twice, the last mention counts.
    asked = {(t.name, p.partition_index): p.replicas for t in request.topics for p in t.partitions}
    for partition, target in asked.items():
        try:
            state = draft.image.partition(*partition)
            if target is None:
                cancel(draft, state)
            else:
                reassign(draft, placer, state, target, may_resize=may_resize)
        except ApiError as error:
            refusals[partition] = error
    return refusals


def _results(
    request: wire.Request, refusal_of: Callable[[tuple[str, int]], ApiError | None]
) -> list[wire.ReassignableTopicResponse]:
    def result(topic: str, index: int) -> wire.ReassignablePartitionResponse:
        if error := refusal_of((topic, index)):
            return wire.ReassignablePartitionResponse(index, error.code, error.message)
        return wire.ReassignablePartitionResponse(index, error_message=None)

    return [
        wire.ReassignableTopicResponse(
            t.name, [result(t.name, p.partition_index) for p in t.partitions]
        )
        for t in request.topics
    ]
