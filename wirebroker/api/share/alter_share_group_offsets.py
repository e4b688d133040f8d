"""AlterShareGroupOffsets: an empty share group starts anew at given offsets, or comes to be."""

from wirebroker.api.groups.group_requests import check_group_id, topic_denials
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import alter_share_group_offsets as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import by_topic
from wirebroker.security.resources import AclOperation, Resource

_Partition = wire.AlterShareGroupOffsetsResponsePartition


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    image = context.image
    asked = {
        (topic.topic_name, each.partition_index): each.start_offset
        for topic in request.topics
        for each in topic.partitions
    }
    ids = {name: image.topics[name].id for name, _ in asked if name in image.topics}
    try:
        context.require(AclOperation.READ, Resource.group(request.group_id))
        denials = topic_denials(context, AclOperation.READ, (name for name, _ in asked))
        offsets = {
            (ids[name], index): offset
            for (name, index), offset in asked.items()
            if image.has_partition(name, index) and name not in denials
        }
        check_group_id(request.group_id)
        refusals = await context.broker.shares.room.offsets.reset(request.group_id, offsets)
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)

    def answer(name: str, index: int) -> _Partition:
        try:
            if name in denials:
                raise denials[name]
            image.partition(name, index)
            refusal = refusals.get((ids[name], index))
        except ApiError as error:
            refusal = error
        return _Partition(index, refusal.code, refusal.message) if refusal else _Partition(index)

    in_kafkas_order = sorted(asked, key=lambda key: key[0] in ids and key[0] not in denials)
    topics = by_topic((name, answer(name, index)) for name, index in in_kafkas_order)
    return wire.Response(
        responses=[
            wire.AlterShareGroupOffsetsResponseTopic(name, ids.get(name, NO_ID), partitions)
            for name, partitions in topics.items()
        ]
    )
