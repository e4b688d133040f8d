"""AlterShareGroupOffsets: resets an empty share group's start offsets, or creates the group."""

from wirebroker.api.groups.group_requests import check_group_id, topic_denials
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import alter_share_group_offsets as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import group_by_topic
from wirebroker.security.resources import AclOperation, Resource

_Partition = wire.AlterShareGroupOffsetsResponsePartition


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    image = context.image
    requested = {
        (topic.topic_name, each.partition_index): each.start_offset
        for topic in request.topics
        for each in topic.partitions
    }
    ids = {name: image.topics[name].id for name, _ in requested if name in image.topics}
    try:
        context.authorize(AclOperation.READ, Resource.group(request.group_id))
        denials = topic_denials(context, AclOperation.READ, (name for name, _ in requested))
        offsets = {
            (ids[name], index): offset
            for (name, index), offset in requested.items()
            if image.has_partition(name, index) and name not in denials
        }
        check_group_id(request.group_id)
        failures = await context.broker.shares.service.offsets.reset(request.group_id, offsets)
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)

    def response(name: str, index: int) -> _Partition:
        try:
            if name in denials:
                raise denials[name]
            image.partition(name, index)
            failure = failures.get((ids[name], index))
        except ApiError as error:
            failure = error
        return _Partition(index, failure.code, failure.message) if failure else _Partition(index)

    in_kafka_order = sorted(requested, key=lambda key: key[0] in ids and key[0] not in denials)
    topics = group_by_topic((name, response(name, index)) for name, index in in_kafka_order)
    return wire.Response(
        responses=[
            wire.AlterShareGroupOffsetsResponseTopic(name, ids.get(name, NO_ID), partitions)
            for name, partitions in topics.items()
        ]
    )
