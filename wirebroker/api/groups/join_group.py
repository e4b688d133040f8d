"""JoinGroup: join a classic group's rebalance, and wait for the new generation."""

from copy import copy

from wirebroker.api.groups.group_requests import await_response, check_group_id
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import GroupSettings
from wirebroker.coordinator.groups.classic.members import ClientInfo, JoinParameters, JoinRequest
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_REBALANCE_TIMEOUT, _FIRST_THAT_REQUIRES_MEMBER_ID = 1, 4
_FIRST_WITH_NULL_PROTOCOL, _FIRST_THAT_SKIPS_ASSIGNMENT = 7, 9
_ERRORS_THAT_ECHO_MEMBER_ID = (
    ErrorCode.INVALID_GROUP_ID,
    ErrorCode.INVALID_SESSION_TIMEOUT,
    ErrorCode.INCONSISTENT_GROUP_PROTOCOL,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_INSTANCE_ID,
)


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_id = request.group_id
    try:
        context.authorize(AclOperation.READ, Resource.group(group_id))
        check_group_id(group_id)
        join_request = _join_request(context, request)
        pending = await context.broker.groups.run(
            group_id, lambda shard: shard.join(group_id, join_request)
        )
        response = await await_response(context, pending)
    except ApiError as error:
        member_id = request.member_id if error.code in _ERRORS_THAT_ECHO_MEMBER_ID else ""
        response = wire.Response(error_code=error.code, member_id=member_id)
    if not response.protocol_name and context.version >= _FIRST_WITH_NULL_PROTOCOL:
        response = copy(response)  # A retry at another version may share it.
        response.protocol_name = None
    return response


def _join_request(context: RequestContext, request: wire.Request) -> JoinRequest:
    settings, session_ms = context.broker.settings.view(GroupSettings), request.session_timeout_ms
    low_ms, high_ms = settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms
    if not low_ms <= session_ms <= high_ms:
        raise ApiError(ErrorCode.INVALID_SESSION_TIMEOUT, f"Use {low_ms} to {high_ms} ms.")
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    has_own_timeout = context.version >= _FIRST_WITH_REBALANCE_TIMEOUT
    return JoinRequest(
        request.member_id,
        request.group_instance_id,
        ClientInfo(context.client_id, f"/{context.caller.address}"),  # As Java prints an address.
        request.protocol_type,
        JoinParameters(
            protocols, session_ms, request.rebalance_timeout_ms if has_own_timeout else session_ms
        ),
        requires_known_member_id=context.version >= _FIRST_THAT_REQUIRES_MEMBER_ID,
        can_skip_assignment=context.version >= _FIRST_THAT_SKIPS_ASSIGNMENT,
        reason=request.reason,
    )
