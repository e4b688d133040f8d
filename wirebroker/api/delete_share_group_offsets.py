"""DeleteShareGroupOffsets: an empty share group forgets its progress through some topics."""

from wirebroker.api.call import Call, handles
from wirebroker.api.group_requests import check_group_id
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_share_group_offsets as wire
from wirebroker.protocol.schema import NO_ID

_Topic = wire.DeleteShareGroupOffsetsResponseTopic


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    topics, names = call.image.topics, (topic.topic_name for topic in request.topics)
    ids = {name: topics[name].id if name in topics else NO_ID for name in names}
    try:
        check_group_id(request.group_id)
        outcomes = await call.broker.shares.room.offsets.delete(request.group_id, [*ids.values()])
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)

    def answer(name: str, topic_id: bytes) -> _Topic:
        if topic_id not in outcomes:
            message = "The group has no offsets for a topic of that name."
            return _Topic(name, NO_ID, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        if refusal := outcomes[topic_id]:
            return _Topic(name, topic_id, refusal.code, refusal.message)
        return _Topic(name, topic_id)

    answers = [answer(*each) for each in ids.items()]
    return wire.Response(responses=sorted(answers, key=lambda topic: bool(topic.error_code)))
