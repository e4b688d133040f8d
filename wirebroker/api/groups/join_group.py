"""JoinGroup: enter a classic group's round, and wait until it closes."""

from copy import copy

from wirebroker.api.groups.group_requests import check_group_id, wait_for
from wirebroker.api.request_context import Call, handles
from wirebroker.config.views import GroupSettings
from wirebroker.coordinator.groups.classic.members import Applicant, Client, Terms
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import join_group as wire
from wirebroker.security.resources import Operation, Target

_FIRST_WITH_REBALANCE_TIMEOUT, _FIRST_IN_TWO_STEPS = 1, 4
_FIRST_WITH_NULL_PROTOCOL, _FIRST_THAT_SKIPS_ASSIGNMENT = 7, 9
_REFUSALS_THAT_ECHO_THE_ID = (
    ErrorCode.INVALID_GROUP_ID,
    ErrorCode.INVALID_SESSION_TIMEOUT,
    ErrorCode.INCONSISTENT_GROUP_PROTOCOL,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_INSTANCE_ID,
)


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    group_id = request.group_id
    try:
        call.require(Operation.READ, Target.group(group_id))
        check_group_id(group_id)
        applicant = _applicant(call, request)
        answer = await call.broker.groups.run(
            group_id, lambda shard: shard.join(group_id, applicant)
        )
        response = await wait_for(call, answer)
    except ApiError as error:
        member_id = request.member_id if error.code in _REFUSALS_THAT_ECHO_THE_ID else ""
        response = wire.Response(error_code=error.code, member_id=member_id)
    if not response.protocol_name and call.version >= _FIRST_WITH_NULL_PROTOCOL:
        response = copy(response)  # A retry at another version may share it.
        response.protocol_name = None
    return response


def _applicant(call: Call, request: wire.Request) -> Applicant:
    settings, session_ms = call.broker.settings.view(GroupSettings), request.session_timeout_ms
    low_ms, high_ms = settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms
    if not low_ms <= session_ms <= high_ms:
        raise ApiError(ErrorCode.INVALID_SESSION_TIMEOUT, f"Use {low_ms} to {high_ms} ms.")
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    has_own_timeout = call.version >= _FIRST_WITH_REBALANCE_TIMEOUT
    return Applicant(
        request.member_id,
        request.group_instance_id,
        Client(call.client_id, f"/{call.caller.address}"),  # As Java prints an address.
        request.protocol_type,
        Terms(
            protocols, session_ms, request.rebalance_timeout_ms if has_own_timeout else session_ms
        ),
        joins_in_two_steps=call.version >= _FIRST_IN_TWO_STEPS,
        can_skip_assignment=call.version >= _FIRST_THAT_SKIPS_ASSIGNMENT,
    )
