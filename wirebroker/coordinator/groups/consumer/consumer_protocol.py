"""The consumer protocol: the subscription and assignment formats of classic consumers."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from wirebroker.coordinator.groups.consumer.members import Subscription, by_topic_id
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol import codec
from wirebroker.protocol.messages import consumer_protocol, consumer_protocol_assignment
from wirebroker.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from wirebroker.protocol.messages.consumer_protocol_assignment import ConsumerProtocolAssignment
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicIdPartition

MessageT = TypeVar("MessageT", bound=Message)

_VERSION_BYTES = 2
_MAX_ELEMENTS = 250_000


class ClassicSubscription(NamedTuple):
    subscription: Subscription
    rack_id: str | None
    owned: frozenset[TopicIdPartition]


def read_subscription(metadata: bytes, image: MetadataImage) -> ClassicSubscription:
    parsed = _read(ConsumerProtocolSubscription, metadata)
    owned = _by_id(parsed.owned_partitions, image)
    return ClassicSubscription(
        Subscription(frozenset(parsed.topics)), parsed.rack_id or None, owned
    )


def read_assignment(
    data: bytes, image: MetadataImage
) -> tuple[frozenset[TopicIdPartition], bytes | None]:
    """The assigned partitions, and any user data from a custom assignor."""
    assignment = _read(ConsumerProtocolAssignment, data) if data else ConsumerProtocolAssignment()
    return _by_id(assignment.assigned_partitions, image), assignment.user_data


def write_assignment(
    partitions: Iterable[TopicIdPartition], metadata: bytes, image: MetadataImage
) -> bytes:
    """Encode an assignment in the same version as the member's subscription, `metadata`."""
    topics = [
        consumer_protocol_assignment.TopicPartition(image.topic_names[topic_id], indexes)
        for topic_id, indexes in by_topic_id(partitions).items()
        if topic_id in image.topic_names
    ]
    version = max(_version_of(ConsumerProtocolAssignment, metadata), 0)
    body = codec.encode(ConsumerProtocolAssignment(topics), version)
    return version.to_bytes(_VERSION_BYTES) + body


def _version_of(message: type[Message], data: bytes) -> int:
    """A newer version is read as the latest known one, whose fields it starts with."""
    return min(int.from_bytes(data[:_VERSION_BYTES], signed=True), message.VERSIONS[-1])


def _read(message: type[MessageT], data: bytes) -> MessageT:
    version = _version_of(message, data)
    if version < 0:
        raise MalformedMessage("its version is negative")
    return codec.decode(message, version, data, _VERSION_BYTES, _MAX_ELEMENTS)


def _by_id(
    topics: Iterable[
        consumer_protocol.TopicPartition | consumer_protocol_assignment.TopicPartition
    ],
    image: MetadataImage,
) -> frozenset[TopicIdPartition]:
    return frozenset(
        (image.topics[each.topic].id, index)
        for each in topics
        if each.topic in image.topics
        for index in each.partitions
    )
