"""Maps user endpoints to partitions, so that members can route interactive queries."""

from collections.abc import Iterable

from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.tasks import Task, by_subtopology
from wirebroker.coordinator.groups.streams.topology import Topology, inputs_of
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages import streams_group_heartbeat as wire


def endpoints_changed(before: StreamsMember, after: StreamsMember) -> bool:
    if before.metadata.endpoint != after.metadata.endpoint:
        return True
    return bool(after.metadata.endpoint) and before.current.assigned != after.current.assigned


def list_endpoints(
    members: Iterable[StreamsMember], topology: Topology, image: MetadataImage
) -> list[wire.EndpointToPartitions]:
    def partitions_of(tasks: Iterable[Task]) -> list[wire.TopicPartition]:
        # An input with fewer partitions has none for the subtopology's last tasks.
        return [
            wire.TopicPartition(topic, partitions)
            for name, numbers in by_subtopology(tasks)
            for topic in inputs_of(topology.subtopologies[name])
            if (partitions := [n for n in numbers if image.has_partition(topic, n)])
        ]

    return [
        wire.EndpointToPartitions(
            wire.Endpoint(*member.metadata.endpoint), *map(partitions_of, member.current.assigned)
        )
        for member in members
        if member.metadata.endpoint
    ]
