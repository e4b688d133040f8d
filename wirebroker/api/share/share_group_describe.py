"""ShareGroupDescribe: the members of share groups, and what each is assigned."""

from functools import partial

from wirebroker.api.groups.group_requests import (
    authorize_group_topics,
    check_duplicates,
    check_group_id,
    for_each_group,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import share_group_describe as wire
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        check_duplicates(request.group_ids)
    except ApiError as error:
        return wire.Response(
            groups=[_error_result(g, error) for g in dict.fromkeys(request.group_ids)]
        )
    groups = await for_each_group(request.group_ids, partial(_describe, context))
    if request.include_authorized_operations:
        for group in groups:
            if not group.error_code:
                group.authorized_operations = context.authorized_operations(
                    Resource.group(group.group_id)
                )
    return wire.Response(groups=groups)


async def _describe(context: RequestContext, group_id: str) -> wire.DescribedGroup:
    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group_id))
        check_group_id(group_id)
        group = await context.broker.groups.read(group_id, lambda s: s.shares.describe(group_id))
        assignments = (member.assignment for member in group.members)
        authorize_group_topics(
            context, (t.topic_name for each in assignments if each for t in each.topic_partitions)
        )
    except ApiError as error:
        return _error_result(group_id, error)
    return group


def _error_result(group_id: str, error: ApiError) -> wire.DescribedGroup:
    return wire.DescribedGroup(error.code, error.message, group_id)
