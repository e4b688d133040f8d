"""DeleteTopics: by name, or from v6 by id."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from wirebroker.api.large_requests import decide_in_slices
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import ControllerMutationQuota
from wirebroker.config.views import ClusterSettings
from wirebroker.controller.topics import delete_topics
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import MetadataImage, TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_topics as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.security.resources import CLUSTER, AclOperation, Resource

Reference = tuple[str | None, bytes]

_FIRST_WITH_STRICT_QUOTA = 5


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    references: list[Reference] = [(name, NO_ID) for name in request.topic_names]
    references += [(topic.name, topic.topic_id) for topic in request.topics]
    quota = ControllerMutationQuota(context, _FIRST_WITH_STRICT_QUOTA)
    if not context.broker.settings.view(ClusterSettings).delete_topic_enable:
        code = (
            ErrorCode.TOPIC_DELETION_DISABLED if context.version >= 3 else ErrorCode.INVALID_REQUEST
        )
        error = ApiError(code, "The broker has delete.topic.enable=false.")
        return wire.Response(0, [_refusal(each, error) for each in references])
    occurrences = Counter(references)
    decide = partial(_delete, context, quota, occurrences)
    results = await decide_in_slices(context, decide, list(occurrences), _refusal)
    # A topic that is named by name in one slice and by id in another has one result.
    distinct = {(each.name, each.topic_id, each.error_code): each for each in results}
    return wire.Response(quota.throttle_ms, list(distinct.values()))


def _refusal(reference: Reference, error: ApiError) -> wire.DeletableTopicResult:
    return wire.DeletableTopicResult(*reference, error.code, error.message)


def _delete(
    context: RequestContext,
    quota: ControllerMutationQuota,
    occurrences: Counter[Reference],
    references: Sequence[Reference],
    delta: MetadataDelta,
) -> list[wire.DeletableTopicResult]:
    results: dict[Reference, wire.DeletableTopicResult] = {}
    to_delete = []
    for reference in references:
        try:
            topic = _find(context, delta.image, *reference, occurrences[reference])
            reference = topic.name, reference[1]  # A denial reveals the name, but never the id.
            if not context.is_authorized(AclOperation.DELETE, CLUSTER):
                context.authorize(AclOperation.DELETE, Resource.topic(topic.name))
            reference = topic.name, topic.id
            if occurrences[topic.name, NO_ID] == 1 and (None, topic.id) in occurrences:
                message = "The request names this topic both by name and by id."
                raise ApiError(ErrorCode.INVALID_REQUEST, message)
            quota.charge(len(topic.partitions))
        except ApiError as error:
            results[reference] = _refusal(reference, error)
        else:
            to_delete.append(topic)
            results[None, topic.id] = wire.DeletableTopicResult(*reference)
    delete_topics(delta, to_delete)
    return list(results.values())


def _find(
    context: RequestContext,
    image: MetadataImage,
    name: str | None,
    topic_id: bytes,
    occurrences: int,
) -> TopicImage:
    """Look up the topic, unless the client may not learn its name or whether it exists."""
    if (name is None) == (topic_id == NO_ID):
        raise ApiError(ErrorCode.INVALID_REQUEST, "Give either a topic's name or its id.")
    if occurrences > 1:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
    is_by_id = name is None
    name = image.topic_name(topic_id) if name is None else name
    target = Resource.topic(name)
    if not (
        context.is_authorized(AclOperation.DELETE, CLUSTER)
        or context.is_authorized(AclOperation.DESCRIBE, target)
    ):
        if not is_by_id:
            context.authorize(AclOperation.DELETE, target)
            # Delete implies Describe, unless an ACL denies it.
            context.authorize(AclOperation.DESCRIBE, target)
        elif context.denial(AclOperation.DELETE, target):
            raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)  # Without the topic's name.
    return image.topic(name)
