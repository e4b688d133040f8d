"""Subscribed topics: the only part of classic member metadata that the coordinator parses."""

from collections.abc import Sequence
from functools import cached_property

from wirebroker.protocol import codec
from wirebroker.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from wirebroker.protocol.primitives import MalformedMessage

CONSUMER_PROTOCOL_TYPE = "consumer"
_VERSION_BYTES = 2
_MAX_TOPICS_PER_MEMBER = 100_000


class SubscribedTopics:
    """The subscribed topics of one generation, parsed only when offsets are to be deleted."""

    def __init__(self, metadata: Sequence[bytes]) -> None:
        self._metadata = metadata

    @cached_property
    def _topics(self) -> frozenset[str] | None:
        try:
            return frozenset(topic for each in self._metadata for topic in read_topics(each))
        except MalformedMessage:
            return None

    def may_include(self, topic: str) -> bool:
        return self._topics is None or topic in self._topics


def read_topics(metadata: bytes) -> Sequence[str]:
    # Every later version starts with the fields of version 0.
    return codec.decode(
        ConsumerProtocolSubscription, 0, metadata, _VERSION_BYTES, _MAX_TOPICS_PER_MEMBER
    ).topics


def have_same_topics(metadata: bytes, other: bytes) -> bool:
    """Their other fields change with each generation. True if either cannot be read."""
    try:
        return metadata == other or set(read_topics(metadata)) == set(read_topics(other))
    except MalformedMessage:
        return True
