"""CreateTopics: each topic succeeds or fails by itself."""

from collections import Counter

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import ControllerMutationQuota
from wirebroker.config.settings import Settings
from wirebroker.controller.topics import (
    KRAFT_METADATA_TOPIC,
    TopicCreator,
    check_partitions_per_request,
)
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_topics as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_STRICT_QUOTA = 6


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    settings, meter = (
        context.broker.settings,
        ControllerMutationQuota(context, _FIRST_WITH_STRICT_QUOTA),
    )
    mentions = Counter(topic.name for topic in request.topics)
    topics = [topic for topic in request.topics if mentions[topic.name] == 1]

    def decide(draft: MetadataDelta) -> list[wire.CreatableTopicResult]:
        maker = TopicCreator(draft, meter.charge)
        check_partitions_per_request(sum(max(maker.partition_count(t), 1) for t in topics))
        return [_create(context, maker, draft.settings, topic) for topic in topics]

    try:
        results = await context.broker.controller.decide(decide, dry_run=request.validate_only)
    except ApiError as error:
        return wire.Response(topics=[_refusal(topic.name, error) for topic in request.topics])
    for topic, result in zip(topics, results, strict=True):
        if not (result.error_code or request.validate_only or topic.name in INTERNAL_TOPICS):
            settings.report_idle(TOPIC_RESOURCE, [config.name for config in topic.configs])
    repeated = ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
    results += [_refusal(name, repeated) for name, count in mentions.items() if count > 1]
    results.sort(key=lambda result: result.name == KRAFT_METADATA_TOPIC)  # Kafka lists it last.
    return wire.Response(meter.pause_ms, results)


def _create(
    context: RequestContext, maker: TopicCreator, settings: Settings, wanted: wire.CreatableTopic
) -> wire.CreatableTopicResult:
    try:
        # The reserved name is refused as such, whoever asks.
        if wanted.name != KRAFT_METADATA_TOPIC and (denial := context.creation_denial(wanted.name)):
            raise denial
        topic, overrides = maker.create(wanted)
    except ApiError as error:
        return _refusal(wanted.name, error)
    if not context.may(AclOperation.DESCRIBE_CONFIGS, Resource.topic(topic.name)):
        unseen = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return wire.CreatableTopicResult(
            topic.name, topic.id, error_message=None, topic_config_error_code=unseen
        )
    return wire.CreatableTopicResult(
        topic.name,
        topic.id,
        error_message=None,
        num_partitions=len(topic.partitions),
        replication_factor=len(topic.partitions[0].replicas),
        configs=[
            wire.CreatableTopicConfigs(e.name, e.value, e.read_only, e.source, e.sensitive)
            for e in settings.describe_new_topic(overrides.values)
        ],
    )


def _refusal(name: str, error: ApiError) -> wire.CreatableTopicResult:
    return wire.CreatableTopicResult(name, error_code=error.code, error_message=error.message)
