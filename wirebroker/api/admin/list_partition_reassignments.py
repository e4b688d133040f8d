"""ListPartitionReassignments: the partition reassignments in progress."""

from collections.abc import Iterator, Sequence

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.messages import list_partition_reassignments as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.DESCRIBE, CLUSTER):
        return wire.Response(0, denial.code, denial.message)
    topics = []
    for name, states in _requested_partitions(context.image, request):
        moving = [
            wire.OngoingPartitionReassignment(s.partition, s.replicas, s.adding, s.removing)
            for s in states
            if s.is_reassigning
        ]
        if moving:
            topics.append(wire.OngoingTopicReassignment(name, moving))
    return wire.Response(error_message=None, topics=topics)


def _requested_partitions(
    image: MetadataImage, request: wire.Request
) -> Iterator[tuple[str, Sequence[PartitionState]]]:
    if request.topics is None:
        yield from ((topic.name, topic.partitions) for topic in image.topics.values())
    for requested in request.topics or ():
        indexes = (n for n in requested.partition_indexes if image.has_partition(requested.name, n))
        yield requested.name, [image.partition(requested.name, index) for index in indexes]
