"""StreamsGroupHeartbeat: join, stay in or leave a streams group, and be given tasks (KIP-1071)."""

from collections.abc import Sequence
from itertools import accumulate

from wirebroker.api.forwarding import call_as_client
from wirebroker.api.groups.group_requests import authorize_subscription
from wirebroker.api.groups.streams_group_requests import check_streams_protocol_enabled, topics_in
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.topics import MAX_PARTITIONS_PER_REQUEST
from wirebroker.coordinator.groups.streams.requests import read_heartbeat
from wirebroker.coordinator.groups.streams.statuses import StatusCode, first_few
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import create_topics
from wirebroker.protocol.messages import streams_group_heartbeat as wire

_FIRST_WITH_MISSING_TAGS = 1  # An older client fails on a status that it does not know.
_TIMEOUT_MS = 2000  # The next heartbeat retries.


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        check_streams_protocol_enabled(context)
        topics = topics_in(request.topology.subtopologies) if request.topology else None
        authorize_subscription(context, request.group_id, topics)
        heartbeat = read_heartbeat(request, context.client_id, f"/{context.caller.address}")
        response, topics_to_create = await context.broker.groups.run(
            request.group_id, lambda shard: shard.streams.heartbeat(heartbeat)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)
    failures = await _create(context, topics_to_create) if topics_to_create else []
    response.status = [
        _with_failures(status, failures)
        for status in response.status or ()
        if status.status_code != StatusCode.MISSING_CLIENT_TAGS
        or context.version >= _FIRST_WITH_MISSING_TAGS
    ]
    return response


async def _create(
    context: RequestContext, topics: Sequence[create_topics.CreatableTopic]
) -> list[str]:
    """Create as many topics as fit in one request. Returns the reason for each failure."""
    if denied := [d.message or "" for t in topics if (d := context.creation_denial(t.name))]:
        return denied
    totals = accumulate(topic.num_partitions for topic in topics)
    fitting = sum(total <= MAX_PARTITIONS_PER_REQUEST for total in totals)
    request = create_topics.Request(topics[: max(fitting, 1)])
    try:
        response = await call_as_client(context, request, _TIMEOUT_MS)
    except ApiError as error:
        return [error.message or error.code.name]
    return [
        f"{topic.name} ({topic.error_message})"
        for topic in response.topics
        if topic.error_code and topic.name not in context.image.topics
    ]


def _with_failures(status: wire.Status, failures: Sequence[str]) -> wire.Status:
    if failures and status.status_code == StatusCode.MISSING_INTERNAL_TOPICS:
        detail = f"{status.status_detail} Could not create them: {first_few(failures)}"
        return StatusCode.MISSING_INTERNAL_TOPICS.with_detail(detail)
    return status
