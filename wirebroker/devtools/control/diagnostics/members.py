"""The members of any kind of group, in one shape."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.subscriptions import read_topics
from wirebroker.coordinator.groups.consumer.consumer_protocol import read_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.share.assignor import partitions_in
from wirebroker.coordinator.groups.share.group import ShareGroup
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.topology import inputs_of
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.topics import TopicIdPartition, TopicPartition


class GroupMember(NamedTuple):
    id: str
    client_id: str
    topics: frozenset[str]
    partitions: list[TopicPartition]


def members_of(group: Group, image: MetadataImage) -> Iterator[GroupMember]:
    def named(partitions: Iterable[TopicIdPartition]) -> list[TopicPartition]:
        names = image.topic_names
        return [TopicPartition(names[id], index) for id, index in partitions if id in names]

    if isinstance(group, ClassicGroup):
        for member in group.members:
            topics, partitions = frozenset[str](), list[TopicPartition]()
            metadata = member.parameters.protocols.get(group.protocol or "")
            if group.uses_consumer_protocol and metadata is not None:
                with suppress(MalformedMessage):
                    topics = frozenset(read_topics(metadata))
                    partitions = named(read_assignment(member.assignment, image)[0])
            yield GroupMember(member.id, member.client.id, topics, partitions)
    elif isinstance(group, ConsumerGroup):
        for id, consumer in group.members.items():
            topics = frozenset(group.topics_of(consumer.subscription))
            partitions = named(group.current_assignment(id).assigned)
            yield GroupMember(id, consumer.client.id, topics, partitions)
    elif isinstance(group, ShareGroup):
        for share in group.members.values():
            topics, partitions = (
                frozenset(share.metadata.topics),
                named(partitions_in(share.assigned)),
            )
            yield GroupMember(share.id, share.metadata.client_id, topics, partitions)
    elif isinstance(group, StreamsGroup):
        subtopologies = group.topology.subtopologies if group.topology else {}
        inputs = {name: inputs_of(each) for name, each in subtopologies.items()}
        topics = frozenset(topic for each in inputs.values() for topic in each)
        for thread in group.members:
            tasks = thread.current.assigned.active
            partitions = [
                TopicPartition(t, index) for name, index in tasks for t in inputs.get(name, ())
            ]
            yield GroupMember(thread.id, thread.metadata.client_id, topics, partitions)
