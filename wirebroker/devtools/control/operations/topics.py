"""Operations on topics and their partitions."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from wirebroker.client.log_positions import parse_position
from wirebroker.client.models import Setting, Topic
from wirebroker.client.topic_changes import config_changes
from wirebroker.devtools.control import leaders
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.operation import OperationContext, operation
from wirebroker.metadata.image import NO_LEADER
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.partition import Partition
from wirebroker.server.broker import Broker


class Leader(NamedTuple):
    leader: int


@operation("GET", "/api/topics")
async def list_topics(context: OperationContext) -> list[Topic]:
    """Every topic, with each partition's leader, ISR and offsets."""
    return await context.client.topics()


@operation("POST", "/api/topics")
async def create_topic(
    context: OperationContext,
    name: str,
    partitions: int = -1,
    replication_factor: int = -1,
    config: dict[str, str] | None = None,
) -> Topic:
    """Create a topic. -1 stands for the broker's default."""
    await context.client.create_topic(name, partitions, replication_factor, config)
    return await describe_topic(context, name)


@operation("GET", "/api/topics/{topic}")
async def describe_topic(context: OperationContext, topic: str) -> Topic:
    """One topic. A partition without a leader has null for its offsets."""
    (found,) = await context.client.topics([topic])
    return found


@operation("DELETE", "/api/topics/{topic}")
async def delete_topic(context: OperationContext, topic: str) -> None:
    """Delete a topic and its records."""
    await context.client.delete_topic(topic)


@operation("POST", "/api/topics/{topic}/alter")
async def alter_topic(
    context: OperationContext,
    topic: str,
    config: dict[str, str] | None = None,
    delete_config: list[str] | None = None,
    partitions: int | None = None,
) -> Topic:
    """Set configs, return others to their defaults, or raise the partition count.

    If any of these is refused, none is made.
    """
    await context.client.alter_topic(
        topic, config_changes(config or {}, delete_config or ()), partitions
    )
    return await describe_topic(context, topic)


@operation("POST", "/api/topics/{topic}/delete-records")
async def delete_records(
    context: OperationContext, topic: str, partition: int | None = None, before: str = "latest"
) -> Topic:
    """Delete the records before an offset or a time, or all of them, as retention would."""
    client = context.client
    await client.delete_records(topic, partition, parse_position(before, client.wall_ms()))
    return await describe_topic(context, topic)


@operation("GET", "/api/topics/{topic}/config")
async def topic_config(context: OperationContext, topic: str) -> dict[str, Setting]:
    """A topic's configs, by name."""
    return await context.client.topic_config(topic)


@operation("POST", "/api/topics/{topic}/roll")
async def roll(context: OperationContext, topic: str) -> None:
    """Start a new segment in each partition."""
    for broker, replica in _replicas_of(context.brokers, topic):
        log = replica.log
        if log.segments and log.segments[-1].size:
            try:
                log.roll(broker.services.host.wall_ms())
            except OSError as error:
                raise log.directory.storage_error(error) from None


@operation("POST", "/api/topics/{topic}/compact")
async def compact(context: OperationContext, topic: str) -> None:
    """Compact a topic now."""
    brokers = context.brokers
    for _, replica in _replicas_of(brokers, topic):
        if "compact" not in replica.log.settings.cleanup_policy:
            message = f"Topic {topic!r} is not compacted: give it cleanup.policy=compact."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
    await roll(context, topic)
    for broker, replica in list(_replicas_of(brokers, topic)):
        if not await brokers.run_on(broker, partial(broker.cleaner.clean_now, replica)):
            message = f"The compaction of {replica.log.partition} was interrupted; see the log."
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)


def _replicas_of(brokers: BrokerControl, topic: str) -> Iterator[tuple[Broker, Partition]]:
    partitions = brokers.image.topic(topic).partitions
    for broker in brokers.running:
        for state in partitions:
            replica = broker.services.replicas.get(topic, state.partition)
            if replica and not replica.log.is_closed:
                yield broker, replica


async def leader(context: OperationContext, topic: str, partition: int = 0) -> int | None:
    """The id of a partition's leader, or None. Over HTTP it is part of `describe_topic`."""
    node_id = context.brokers.image.partition(topic, partition).leader
    return None if node_id == NO_LEADER else node_id


@operation("POST", "/api/topics/{topic}/partitions/{partition}/move-leader")
async def move_leader(
    context: OperationContext, topic: str, partition: int, to: int | None = None
) -> Leader:
    """Make another broker the leader of a partition.

    It becomes the preferred leader too, or the controller would move the leadership back.
    """
    return Leader(await leaders.move_leader(context.brokers, topic, partition, to))
