"""AddOffsetsToTxn: in the old protocol, adds the partition that holds a group's offsets."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import InternalTopicSettings
from wirebroker.coordinator.routing import partition_for
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import add_offsets_to_txn as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.txn.requests import error_code_for, run_after_markers
from wirebroker.txn.transaction import TRANSACTION_VERSION_0

_FIRST_WITH_FENCED = 2


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    name, producer = (
        request.transactional_id,
        ProducerIdAndEpoch(request.producer_id, request.producer_epoch),
    )
    offsets_partition = TopicPartition(
        OFFSETS_TOPIC, partition_for(request.group_id, _partition_count(context))
    )
    try:
        context.authorize(AclOperation.WRITE, Resource.transactional_id(name))
        context.authorize(AclOperation.READ, Resource.group(request.group_id))
        await run_after_markers(
            context.broker.transactions,
            name,
            lambda shard: shard.add_partitions(
                name, producer, [offsets_partition], TRANSACTION_VERSION_0
            ),
        )
    except ApiError as error:
        return wire.Response(
            0, error_code_for(error, supports_fenced=context.version >= _FIRST_WITH_FENCED)
        )
    return wire.Response()


def _partition_count(context: RequestContext) -> int:
    """A client may send this before its FindCoordinator has created the offsets topic."""
    if topic := context.image.topics.get(OFFSETS_TOPIC):
        return len(topic.partitions)
    return context.broker.settings.view(InternalTopicSettings).offsets_topic_num_partitions
