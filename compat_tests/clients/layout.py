"""Where a topic's partitions are, chosen and learned through librdkafka."""

from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka.admin import AdminClient, NewTopic

from compat_tests.clients.client import unique


class Partition(NamedTuple):
    leader: int
    replicas: list[int]
    isr: set[int]


def create_placed(bootstrap: str, assignment: Sequence[list[int]]) -> str:
    topic, admin = unique("topic"), AdminClient({"bootstrap.servers": bootstrap})
    wanted = NewTopic(topic, len(assignment), replica_assignment=list(assignment))
    admin.create_topics([wanted])[topic].result()
    return topic


def layout(bootstrap: str, topic: str) -> list[Partition]:
    """Empty for a topic that does not exist."""
    admin = AdminClient({"bootstrap.servers": bootstrap, "allow.auto.create.topics": False})
    partitions = admin.list_topics(topic, timeout=30).topics[topic].partitions
    return [Partition(p.leader, p.replicas, set(p.isrs)) for _, p in sorted(partitions.items())]
