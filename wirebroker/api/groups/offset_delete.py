"""OffsetDelete: delete committed offsets of topics that a group no longer consumes (KIP-496)."""

from wirebroker.api.groups.group_requests import check_group_id
from wirebroker.api.groups.offset_requests import PartitionValidation
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import offset_delete as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import TopicPartition
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_id = request.group_id
    if denial := context.denial(AclOperation.DELETE, Resource.group(group_id)):
        return wire.Response(error_code=denial.code)
    requested = [(topic.name, NO_ID, topic.partitions) for topic in request.topics]
    validation = PartitionValidation(context, requested, by_id=False)
    partitions = [
        TopicPartition(topic.name, each.partition_index)
        for topic, known in validation.valid
        for each in known
    ]
    try:
        check_group_id(group_id)
        codes = await context.broker.groups.run(
            group_id, lambda shard: shard.delete_offsets(group_id, partitions)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code)
    return wire.Response(
        topics=[
            wire.OffsetDeleteResponseTopic(
                name, [wire.OffsetDeleteResponsePartition(*each) for each in results]
            )
            for name, _, results in validation.results(codes)
        ]
    )
