"""ListPartitionReassignments: the moves between brokers that are under way."""

from wirebroker.api.call import Call, handles
from wirebroker.protocol.messages import list_partition_reassignments as wire
from wirebroker.protocol.topics import by_topic


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    image = call.image
    states = image.partitions()
    if request.topics is not None:
        asked = ((t.name, index) for t in request.topics for index in t.partition_indexes)
        states = (image.partition(*each) for each in asked if image.has_partition(*each))
    moving = by_topic(
        (s.topic, wire.OngoingPartitionReassignment(s.partition, s.replicas, s.adding, s.removing))
        for s in states
        if s.is_reassigning
    )
    topics = [wire.OngoingTopicReassignment(*each) for each in moving.items()]
    return wire.Response(error_message=None, topics=topics)
