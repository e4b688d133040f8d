"""CreateTopics: each topic succeeds or fails independently."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

from wirebroker.api.large_requests import decide_in_slices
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

_Overrides = tuple[tuple[str, str], ...]


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    settings, quota = (
        context.broker.settings,
        ControllerMutationQuota(context, _FIRST_WITH_STRICT_QUOTA),
    )
    occurrences = Counter(topic.name for topic in request.topics)
    topics = [topic for topic in request.topics if occurrences[topic.name] == 1]

    # Topics created together mostly have the same configs, which are slow to describe.
    describe = cache(_describe_configs)
    created: dict[str, range] = {}

    def decide(
        part: Sequence[wire.CreatableTopic], delta: MetadataDelta
    ) -> list[wire.CreatableTopicResult]:
        creator, is_first_slice = TopicCreator(delta, quota.charge, created), part[0] is topics[0]
        if is_first_slice:
            check_partitions_per_request(sum(max(creator.partition_count(t), 1) for t in topics))
        return [_create(context, creator, partial(describe, delta.settings), each) for each in part]

    results = await decide_in_slices(
        context,
        decide,
        topics,
        lambda topic, error: _error_result(topic.name, error),
        dry_run=request.validate_only,
    )
    for topic, result in zip(topics, results, strict=True):
        if not (result.error_code or request.validate_only or topic.name in INTERNAL_TOPICS):
            settings.warn_if_no_effect(TOPIC_RESOURCE, [config.name for config in topic.configs])
    repeated = ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
    results += [_error_result(name, repeated) for name, count in occurrences.items() if count > 1]
    results.sort(key=lambda result: result.name == KRAFT_METADATA_TOPIC)  # Kafka lists it last.
    return wire.Response(quota.throttle_ms, results)


def _create(
    context: RequestContext,
    creator: TopicCreator,
    describe: Callable[[_Overrides], list[wire.CreatableTopicConfigs]],
    wanted: wire.CreatableTopic,
) -> wire.CreatableTopicResult:
    try:
        # The reserved name gets its own error, even for an unauthorized client.
        if wanted.name != KRAFT_METADATA_TOPIC and (denial := context.creation_denial(wanted.name)):
            raise denial
        topic, overrides = creator.create(wanted)
    except ApiError as error:
        return _error_result(wanted.name, error)
    if not context.is_authorized(AclOperation.DESCRIBE_CONFIGS, Resource.topic(topic.name)):
        code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return wire.CreatableTopicResult(
            topic.name, topic.id, error_message=None, topic_config_error_code=code
        )
    return wire.CreatableTopicResult(
        topic.name,
        topic.id,
        error_message=None,
        num_partitions=len(topic.partitions),
        replication_factor=len(topic.partitions[0].replicas),
        configs=describe(tuple(overrides.values.items())),
    )


def _describe_configs(settings: Settings, values: _Overrides) -> list[wire.CreatableTopicConfigs]:
    return [
        wire.CreatableTopicConfigs(e.name, e.value, e.read_only, e.source, e.sensitive)
        for e in settings.describe_new_topic(dict(values))
    ]


def _error_result(name: str, error: ApiError) -> wire.CreatableTopicResult:
    return wire.CreatableTopicResult(name, error_code=error.code, error_message=error.message)
