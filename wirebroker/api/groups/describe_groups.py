"""DescribeGroups: the state and members of classic groups."""

from functools import partial

from wirebroker.api.groups.group_requests import check_duplicates, for_each_group
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_groups as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_GROUP_NOT_FOUND = 6


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        check_duplicates(request.groups)
    except ApiError as error:
        return wire.Response(groups=[_error_result(group_id, error) for group_id in request.groups])
    groups = await for_each_group(request.groups, partial(_describe, context))
    if request.include_authorized_operations:
        for group in groups:
            if not group.error_code:
                group.authorized_operations = context.authorized_operations(
                    Resource.group(group.group_id)
                )
    return wire.Response(groups=groups)


async def _describe(context: RequestContext, group_id: str) -> wire.DescribedGroup:
    def read(shard: GroupShard) -> wire.DescribedGroup:
        group = shard.groups.get(group_id)
        return (
            _describe_group(group)
            if isinstance(group, ClassicGroup)
            else _absent(group_id, context.version)
        )

    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group_id))
        return await context.broker.groups.read(group_id, read)
    except ApiError as error:
        return _error_result(group_id, error)


def _describe_group(group: ClassicGroup) -> wire.DescribedGroup:
    # During a rebalance the last generation's protocol is omitted, but its assignment is shown.
    protocol = group.protocol if group.state is ClassicGroupState.STABLE else None
    members = []
    for member in group.members:
        described = wire.DescribedGroupMember(member.id, member.instance_id, *member.client)
        described.member_assignment = member.assignment
        if protocol is not None:
            described.member_metadata = member.parameters.protocols[protocol]
        members.append(described)
    return wire.DescribedGroup(
        group_id=group.id,
        group_state=group.state.value,
        protocol_type=group.protocol_type,
        protocol_data=protocol or "",
        members=members,
    )


def _absent(group_id: str, version: int) -> wire.DescribedGroup:
    described = wire.DescribedGroup(group_id=group_id, group_state="Dead")
    if version >= _FIRST_WITH_GROUP_NOT_FOUND:
        error = ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no classic group {group_id!r}.")
        described.error_code, described.error_message = error.code, error.message
    return described


def _error_result(group_id: str, error: ApiError) -> wire.DescribedGroup:
    return wire.DescribedGroup(error.code, error.message, group_id)
