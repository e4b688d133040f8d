"""FindCoordinator: the leader of the internal partition that a group or transaction maps to."""

from wirebroker.api.call import Call, handles
from wirebroker.cluster.auto_create import create_missing
from wirebroker.config.views import InternalTopicSettings
from wirebroker.coordinator.routing import home_of
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import find_coordinator as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC

_TOPIC_OF_KEY_TYPE = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    topic = _TOPIC_OF_KEY_TYPE.get(request.key_type)
    if topic is not None:
        internal = call.broker.settings.view(InternalTopicSettings)
        await create_missing(call.broker.link, internal, [topic])
    if call.version >= 4:
        coordinators = []
        for key in request.coordinator_keys:
            await call.caller.take_turns()
            coordinators.append(_find(call, topic, key))
        return wire.Response(coordinators=coordinators)
    one = _find(call, topic, request.key)
    message = one.error_message if one.error_code else ErrorCode.NONE.name  # As Kafka sends it.
    return wire.Response(0, one.error_code, message, one.node_id, one.host, one.port)


def _find(call: Call, topic: str | None, key: str) -> wire.Coordinator:
    try:
        if topic is None:
            message = "Only groups and transactions have coordinators here."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        leader = home_of(call.image, topic, key).leader
        endpoint = call.image.nodes[leader].endpoint(call.caller.listener)
        if endpoint is None:
            message = f"Broker {leader} has no listener {call.caller.listener}."
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
    except ApiError as error:
        return wire.Coordinator(key, -1, "", -1, error.code, error.message)
    return wire.Coordinator(key, leader, endpoint.host, endpoint.port)
