"""ConsumerGroupHeartbeat: join, stay in or leave a consumer group, and get partitions (KIP-848)."""

from wirebroker.api.groups.group_requests import (
    authorize_subscription,
    check_consumer_protocol_enabled,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.consumer_views import ConsumerSettings
from wirebroker.coordinator.groups.classic.members import ClientInfo
from wirebroker.coordinator.groups.group import (
    JOIN_EPOCH,
    LEAVE_EPOCH,
    NO_TIMEOUT,
    STATIC_LEAVE_EPOCH,
    check_not_blank,
)
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import consumer_group_heartbeat as wire

_FIRST_WITH_OWN_MEMBER_ID = 1  # KIP-1082


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    # The host is formatted as Java prints an address.
    client = ClientInfo(context.client_id, f"/{context.caller.address}")
    try:
        check_consumer_protocol_enabled(context)
        authorize_subscription(context, request.group_id, request.subscribed_topic_names)
        _check_ids(request, context.version)
        if message := _request_error(request):
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        _check_assignor(context, request.server_assignor)
        return await context.broker.groups.run(
            request.group_id,
            lambda shard: shard.consumers.heartbeat(request, client, context.describe_filter()),
        )
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)


def _check_ids(request: wire.Request, version: int) -> None:
    epoch = request.member_epoch
    needs_id = version >= _FIRST_WITH_OWN_MEMBER_ID or epoch > JOIN_EPOCH or epoch == LEAVE_EPOCH
    check_not_blank(
        member_id=request.member_id if needs_id else None,
        group_id=request.group_id,
        instance_id=request.instance_id,
        rack_id=request.rack_id,
    )


def _request_error(request: wire.Request) -> str | None:
    epoch = request.member_epoch
    if epoch < STATIC_LEAVE_EPOCH:
        return f"{epoch} is not a valid member epoch."
    if epoch == STATIC_LEAVE_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave temporarily."
    return _join_error(request) if epoch == JOIN_EPOCH else None


def _join_error(request: wire.Request) -> str | None:
    if request.rebalance_timeout_ms == NO_TIMEOUT:
        return "A member that joins must give its rebalance timeout."
    if request.topic_partitions is None or request.topic_partitions:
        return "A member that joins must give an empty list of the partitions that it owns."
    if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        return "A member that joins must give a list of topics, or a pattern."
    return None


def _check_assignor(context: RequestContext, name: str | None) -> None:
    if name is not None:
        offered = context.broker.settings.view(ConsumerSettings).assignors
        if name not in offered:
            message = f"There is no assignor {name[:100]!r}. Use one of: {', '.join(offered)}."
            raise ApiError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)
