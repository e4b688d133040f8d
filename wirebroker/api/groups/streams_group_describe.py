"""StreamsGroupDescribe: the topology, members and tasks of streams groups."""

from functools import partial

from wirebroker.api.groups.group_requests import (
    authorize_group_topics,
    check_duplicates,
    check_group_id,
    for_each_group,
)
from wirebroker.api.groups.streams_group_requests import check_streams_protocol_enabled, topics_in
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.streams.description import describe
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import streams_group_describe as wire
from wirebroker.security.resources import AclOperation, Resource

_DESCRIPTION_NOT_STORED = 1  # Kafka stores one only through a plugin (KIP-1331).


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        check_streams_protocol_enabled(context)
        check_duplicates(request.group_ids)
    except ApiError as error:
        return wire.Response(
            groups=[_error_result(group_id, error) for group_id in request.group_ids]
        )
    groups = await for_each_group(request.group_ids, partial(_describe, context, request))
    return wire.Response(groups=groups)


async def _describe(
    context: RequestContext, request: wire.Request, group_id: str
) -> wire.DescribedGroup:
    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group_id))
        check_group_id(group_id)
        described = await context.broker.groups.read(
            group_id, lambda shard: describe(shard.streams.group(group_id))
        )
        if described.topology:
            authorize_group_topics(context, topics_in(described.topology.subtopologies or ()))
    except ApiError as error:
        return _error_result(group_id, error)
    if request.include_authorized_operations:
        described.authorized_operations = context.authorized_operations(Resource.group(group_id))
    if request.include_topology_description:
        described.topology_description_status = _DESCRIPTION_NOT_STORED
    return described


def _error_result(group_id: str, error: ApiError) -> wire.DescribedGroup:
    return wire.DescribedGroup(error.code, error.message, group_id)
