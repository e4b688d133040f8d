"""Topics and their partitions."""

from typing import NamedTuple

from wirebroker.client.models import Setting, Topic
from wirebroker.devtools.web.operations import Site


class Leader(NamedTuple):
    leader: int


async def list_topics(site: Site) -> list[Topic]:
    """Every topic, with each partition's leader, ISR and offsets."""
    return await site.controls.client.topics()


async def describe_topic(site: Site, topic: str) -> Topic:
    """One topic. A partition without a leader has null for its offsets."""
    (found,) = await site.controls.client.topics([topic])
    return found


async def create_topic(
    site: Site,
    name: str,
    partitions: int = -1,
    replication_factor: int = -1,
    config: dict[str, str] | None = None,
) -> Topic:
    """Create a topic. -1 stands for the broker's default."""
    await site.controls.client.create_topic(name, partitions, replication_factor, config)
    return await describe_topic(site, name)


async def delete_topic(site: Site, topic: str) -> None:
    """Delete a topic and its records."""
    await site.controls.client.delete_topic(topic)


async def topic_config(site: Site, topic: str) -> dict[str, Setting]:
    """A topic's settings, by name."""
    return await site.controls.client.topic_config(topic)


async def roll(site: Site, topic: str) -> None:
    """Start a new segment in each partition."""
    await site.controls.roll(topic)


async def compact(site: Site, topic: str) -> None:
    """Compact a topic now."""
    await site.controls.compact(topic)


async def move_leader(site: Site, topic: str, partition: int, to: int | None = None) -> Leader:
    """Have another in-sync replica lead a partition."""
    return Leader(await site.controls.move_leader(topic, partition, to))
