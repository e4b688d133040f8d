"""DeleteShareGroupOffsets: deletes an empty share group's offsets for some topics."""

from wirebroker.api.groups.group_requests import check_group_id, topic_denials
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_share_group_offsets as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.security.resources import AclOperation, Resource

_Topic = wire.DeleteShareGroupOffsetsResponseTopic


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    topics, names = context.image.topics, (topic.topic_name for topic in request.topics)
    ids = {name: topics[name].id if name in topics else NO_ID for name in names}
    try:
        context.authorize(AclOperation.DELETE, Resource.group(request.group_id))
        denials = topic_denials(context, AclOperation.READ, ids)
        check_group_id(request.group_id)
        allowed = [topic_id for name, topic_id in ids.items() if name not in denials]
        outcomes = await context.broker.shares.service.offsets.delete(request.group_id, allowed)
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)

    def response(name: str, topic_id: bytes) -> _Topic:
        if denial := denials.get(name):
            return _Topic(name, NO_ID, denial.code, denial.message)
        if topic_id not in outcomes:
            message = "The group has no offsets for a topic of that name."
            return _Topic(name, NO_ID, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        if failure := outcomes[topic_id]:
            return _Topic(name, topic_id, failure.code, failure.message)
        return _Topic(name, topic_id)

    responses = [response(*each) for each in ids.items()]
    return wire.Response(responses=sorted(responses, key=lambda topic: bool(topic.error_code)))
