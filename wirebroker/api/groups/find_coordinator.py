"""FindCoordinator: the leader of the internal partition that a key maps to."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import InternalTopicSettings
from wirebroker.controller.auto_create import auto_create_topics
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import find_coordinator as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC
from wirebroker.security.resources import CLUSTER, AclOperation, Resource
from wirebroker.share.keys import SharePartitionKey

_TOPIC_OF_KEY_TYPE = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC, 2: SHARE_STATE_TOPIC}
_FIRST_WITH_MANY_KEYS, _FIRST_WITH_SHARE_KEYS = 4, 6


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    has_many = context.version >= _FIRST_WITH_MANY_KEYS
    coordinators, has_topic = [], False
    for key in request.coordinator_keys if has_many else [request.key]:
        await context.caller.yield_if_due()
        try:
            topic, hashed = _topic_and_key(context, request.key_type, key)
            if not has_topic:  # A refused key must not create the topic.
                internal = context.broker.settings.view(InternalTopicSettings)
                await auto_create_topics(context.broker.channel, internal, [topic])
                has_topic = True
            coordinators.append(wire.Coordinator(key, *_find(context, topic, hashed)))
        except ApiError as error:
            coordinators.append(wire.Coordinator(key, -1, "", -1, error.code, error.message))
    if has_many:
        return wire.Response(coordinators=coordinators)
    (one,) = coordinators
    message = one.error_message if one.error_code else ErrorCode.NONE.name  # As Kafka sends it.
    return wire.Response(0, one.error_code, message, one.node_id, one.host, one.port)


def _topic_and_key(context: RequestContext, key_type: int, key: str) -> tuple[str, str]:
    topic = _TOPIC_OF_KEY_TYPE.get(key_type)
    if topic is None or (topic == SHARE_STATE_TOPIC and context.version < _FIRST_WITH_SHARE_KEYS):
        message = f"Version {context.version} has no coordinators for keys of type {key_type}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    if topic == SHARE_STATE_TOPIC:
        context.authorize(AclOperation.CLUSTER_ACTION, CLUSTER)
        return topic, str(SharePartitionKey.parse(key))
    target = Resource.group(key) if topic == OFFSETS_TOPIC else Resource.transactional_id(key)
    context.authorize(AclOperation.DESCRIBE, target)
    return topic, key


def _find(context: RequestContext, topic: str, key: str) -> tuple[int, str, int]:
    leader = coordinator_for(context.image, topic, key).leader
    endpoint = context.image.nodes[leader].endpoint(context.caller.listener)
    if endpoint is None:
        message = f"Broker {leader} has no listener {context.caller.listener}."
        raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
    return leader, endpoint.host, endpoint.port
