"""CreatePartitions: raises a topic's partition count to a new total."""

from collections import Counter
from collections.abc import Sequence

from wirebroker.api.large_requests import decide_in_slices
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import ControllerMutationQuota
from wirebroker.controller.topics import TopicCreator
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_partitions as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_STRICT_QUOTA = 3


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    quota = ControllerMutationQuota(context, _FIRST_WITH_STRICT_QUOTA)
    occurrences = Counter(topic.name for topic in request.topics)
    topics = list({topic.name: topic for topic in request.topics}.values())
    created: dict[str, range] = {}

    def decide(
        part: Sequence[wire.CreatePartitionsTopic], delta: MetadataDelta
    ) -> list[wire.CreatePartitionsTopicResult]:
        creator = TopicCreator(delta, quota.charge, created)
        return [_add_partitions(context, creator, topic, occurrences[topic.name]) for topic in part]

    results = await decide_in_slices(
        context,
        decide,
        topics,
        lambda topic, error: wire.CreatePartitionsTopicResult(
            topic.name, error.code, error.message
        ),
        dry_run=request.validate_only,
    )
    return wire.Response(quota.throttle_ms, results)


def _add_partitions(
    context: RequestContext,
    creator: TopicCreator,
    topic: wire.CreatePartitionsTopic,
    occurrences: int,
) -> wire.CreatePartitionsTopicResult:
    assigned = None if topic.assignments is None else [a.broker_ids for a in topic.assignments]
    try:
        if occurrences > 1:
            raise ApiError(
                ErrorCode.INVALID_REQUEST, "The request names this topic more than once."
            )
        context.authorize(AclOperation.ALTER, Resource.topic(topic.name))
        creator.add_partitions(topic.name, topic.count, assigned)
    except ApiError as error:
        return wire.CreatePartitionsTopicResult(topic.name, error.code, error.message)
    return wire.CreatePartitionsTopicResult(topic.name)
