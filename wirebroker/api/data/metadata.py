"""Metadata: the brokers and each partition's leader. Requesting a topic may auto-create it."""

from collections.abc import Sequence
from functools import partial

from wirebroker.api.forwarding import call_as_client
from wirebroker.api.large_requests import SLICE_SIZE
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import ClusterSettings, InternalTopicSettings
from wirebroker.controller.auto_create import auto_create_topics
from wirebroker.metadata.image import NO_LEADER, MetadataImage, TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import metadata as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import INTERNAL_TOPICS, unknown_topic_error_code
from wirebroker.security.resources import CLUSTER, AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested = request.topics or ()
    if context.version < 12 and any(t.name is None or t.topic_id != NO_ID for t in requested):
        return _invalid_request(requested)
    unknown_ids: list[bytes] = []
    denied: list[wire.MetadataResponseTopic] = []
    creation_errors: dict[str, int] = {}
    if request.topics is None or (context.version == 0 and not requested):
        names = [
            t
            for t in context.image.topics
            if context.is_authorized(AclOperation.DESCRIBE, Resource.topic(t))
        ]
    elif ids := list(dict.fromkeys(t.topic_id for t in requested if t.topic_id != NO_ID)):
        known, names = context.image.topic_names, []
        for topic_id in ids:
            if topic_id not in known:
                unknown_ids.append(topic_id)
            elif denial := context.denial(AclOperation.DESCRIBE, Resource.topic(known[topic_id])):
                denied.append(wire.MetadataResponseTopic(denial.code, None, topic_id))
            else:
                names.append(known[topic_id])
    elif any(t.name is None for t in requested):
        return _invalid_request(requested)
    else:
        settings, names = context.broker.settings, []
        creates = request.allow_auto_topic_creation
        creates = creates and settings.view(ClusterSettings).auto_create_topics_enable
        for name in dict.fromkeys(t.name or "" for t in requested):
            if denial := _denial(context, name, creates=creates):
                denied.append(wire.MetadataResponseTopic(denial.code, name))
            else:
                names.append(name)
        if creates:
            internal = settings.view(InternalTopicSettings)
            send = partial(call_as_client, context)
            creation_errors = await auto_create_topics(
                context.broker.channel, internal, names, send
            )

    image = context.image
    topics = []
    for name in names:
        known_topic = image.topics.get(name)
        topic = _describe(image, known_topic) if known_topic else _absent(name, creation_errors)
        if request.include_topic_authorized_operations:
            topic.topic_authorized_operations = context.authorized_operations(Resource.topic(name))
        topics.append(topic)
        if not len(topics) % SLICE_SIZE:
            await context.caller.yield_if_due()
    response = wire.Response(
        brokers=[
            wire.MetadataResponseBroker(*each) for each in image.addresses(context.caller.listener)
        ],
        cluster_id=image.cluster_id,
        controller_id=context.broker.channel.controller_id,
        topics=[
            *(wire.MetadataResponseTopic(ErrorCode.UNKNOWN_TOPIC_ID, None, i) for i in unknown_ids),
            *topics,
            *denied,
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = context.authorized_operations(CLUSTER)
    return response


def _denial(context: RequestContext, name: str, *, creates: bool) -> ApiError | None:
    denial = context.denial(AclOperation.DESCRIBE, Resource.topic(name))
    if creates and name not in context.image.topics:
        return denial or context.creation_denial(name)
    return denial


def _describe(image: MetadataImage, topic: TopicImage) -> wire.MetadataResponseTopic:
    partitions = [
        wire.MetadataResponsePartition(
            ErrorCode.LEADER_NOT_AVAILABLE if state.leader == NO_LEADER else ErrorCode.NONE,
            state.partition,
            state.leader,
            state.leader_epoch,
            state.replicas,
            state.isr,
            image.offline_replicas(state),
        )
        for state in topic.partitions
    ]
    is_internal = topic.name in INTERNAL_TOPICS
    return wire.MetadataResponseTopic(ErrorCode.NONE, topic.name, topic.id, is_internal, partitions)


def _absent(name: str, creation_errors: dict[str, int]) -> wire.MetadataResponseTopic:
    code = unknown_topic_error_code(name)
    if creation_errors.get(name) == ErrorCode.INVALID_REPLICATION_FACTOR:
        code = ErrorCode.INVALID_REPLICATION_FACTOR  # A retry would never succeed.
    return wire.MetadataResponseTopic(code, name, is_internal=name in INTERNAL_TOPICS)


def _invalid_request(requested: Sequence[wire.MetadataRequestTopic]) -> wire.Response:
    code = ErrorCode.INVALID_REQUEST
    topics = [wire.MetadataResponseTopic(code, t.name or "", t.topic_id) for t in requested]
    return wire.Response(topics=topics, error_code=code)
