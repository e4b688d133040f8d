"""LeaveGroup: a member leaves, or an administrator removes static members."""

from wirebroker.api.groups.group_requests import check_group_id
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import leave_group as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_SEVERAL_MEMBERS = 3


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_id, is_batch = request.group_id, context.version >= _FIRST_WITH_SEVERAL_MEMBERS
    members = request.members if is_batch else [wire.MemberIdentity(request.member_id)]
    try:
        context.authorize(AclOperation.READ, Resource.group(group_id))
        check_group_id(group_id)
        codes = await context.broker.groups.run(
            group_id, lambda shard: shard.leave(group_id, members)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code)
    if not is_batch:
        return wire.Response(error_code=codes[0])
    return wire.Response(
        members=[
            wire.MemberResponse(member.member_id, member.group_instance_id, code)
            for member, code in zip(members, codes, strict=True)
        ]
    )
