"""DescribeTopicPartitions: the topic metadata, one page at a time (KIP-966)."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import ClusterSettings
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import describe_topic_partitions as wire
from wirebroker.protocol.topics import INTERNAL_TOPICS, unknown_topic_error_code
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    image, cursor = context.image, request.cursor or wire.Cursor()
    requested = [topic.name for topic in request.topics]
    if cursor.partition_index < 0 or (
        request.cursor and requested and cursor.topic_name not in requested
    ):
        return wire.Response(topics=[_topic(name, ErrorCode.INVALID_REQUEST) for name in requested])

    names, denied = [], []
    for name in sorted({name for name in requested or image.topics if name >= cursor.topic_name}):
        if context.is_authorized(AclOperation.DESCRIBE, Resource.topic(name)):
            names.append(name)
        elif requested and (denial := context.denial(AclOperation.DESCRIBE, Resource.topic(name))):
            denied.append(_topic(name, denial.code))
    response = _page(context, names, cursor, request.response_partition_limit)
    response.topics = [*response.topics, *denied]
    return response


def _page(
    context: RequestContext, names: list[str], cursor: wire.Cursor, wanted: int
) -> wire.Response:
    image = context.image
    limit = context.broker.settings.view(ClusterSettings).max_request_partition_size_limit
    remaining = max(min(limit, wanted), 1)
    topics: list[wire.DescribeTopicPartitionsResponseTopic] = []
    for name in names:
        if not remaining:
            return wire.Response(topics=topics, next_cursor=wire.Cursor(name, 0))
        topic = image.topics.get(name)
        described = _topic(name, ErrorCode.NONE if topic else unknown_topic_error_code(name))
        described.is_internal = name in INTERNAL_TOPICS
        described.topic_authorized_operations = context.authorized_operations(Resource.topic(name))
        topics.append(described)
        if topic:
            start = cursor.partition_index if name == cursor.topic_name else 0
            page = topic.partitions[start : start + remaining]
            described.topic_id = topic.id
            described.partitions = [_partition(image, state) for state in page]
            if start + remaining < len(topic.partitions):
                return wire.Response(
                    topics=topics, next_cursor=wire.Cursor(name, start + remaining)
                )
            remaining -= len(page)
    return wire.Response(topics=topics)


def _topic(name: str, code: ErrorCode) -> wire.DescribeTopicPartitionsResponseTopic:
    return wire.DescribeTopicPartitionsResponseTopic(code, name)


def _partition(
    image: MetadataImage, state: PartitionState
) -> wire.DescribeTopicPartitionsResponsePartition:
    return wire.DescribeTopicPartitionsResponsePartition(
        partition_index=state.partition,
        leader_id=state.leader,
        leader_epoch=state.leader_epoch,
        replica_nodes=state.replicas,
        isr_nodes=state.isr,
        eligible_leader_replicas=state.elr,
        last_known_elr=state.last_known_elr,
        offline_replicas=image.offline_replicas(state),
    )
