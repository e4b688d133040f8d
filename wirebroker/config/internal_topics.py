"""The broker settings from which the internal topics are created.

Kafka accepts values for them that no topic may have, and then never creates the topic.
"""

from typing import Final

from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import invalid_value

INTERNAL_TOPIC_PREFIXES: Final = (
    "offsets.topic",
    "transaction.state.log",
    "share.coordinator.state.topic",
)
SEGMENT_SETTINGS: Final = tuple(f"{prefix}.segment.bytes" for prefix in INTERNAL_TOPIC_PREFIXES)

_MIN_SEGMENT_BYTES: Final = 1024 * 1024  # The minimum of a topic's segment.bytes.
_MAX_PARTITIONS: Final = 10_000  # The limit of one CreateTopics request.


def check_internal_topics(broker: BrokerValues) -> None:
    for prefix in INTERNAL_TOPIC_PREFIXES:
        if (count := broker.get_int(name := f"{prefix}.num.partitions")) > _MAX_PARTITIONS:
            remedy = f"use at most {_MAX_PARTITIONS}, since no larger topic can be created"
            raise invalid_value(name, str(count), remedy)


def segment_bytes(broker: BrokerValues, name: str) -> int:
    return max(broker.get_int(name), _MIN_SEGMENT_BYTES)


def notices(broker: BrokerValues) -> list[str]:
    return [
        f"{name} is {broker[name]}, which is below the minimum for segment.bytes, "
        f"so that topic gets {_MIN_SEGMENT_BYTES}."
        for name in SEGMENT_SETTINGS
        if broker.get_int(name) < _MIN_SEGMENT_BYTES
    ]
