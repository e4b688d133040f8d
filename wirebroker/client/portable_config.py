"""The configs that a topic takes along to another cluster."""

from collections.abc import Callable, Mapping

from wirebroker.client.client import Client
from wirebroker.config import definitions
from wirebroker.protocol.errors import ApiError, ErrorCode

# These decide which records a topic holds, so they count even if they come from the broker.
_INHERITED = ("cleanup.policy", "max.message.bytes", "message.timestamp.type")
# These name the brokers of one cluster, or depend on their number.
_LOCAL = (
    "follower.replication.throttled.replicas",
    "leader.replication.throttled.replicas",
    "min.insync.replicas",
)
KEEP_FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}


async def portable_config(client: Client, topic: str) -> dict[str, str]:
    """A broker hides the value of a sensitive config, so none is among these."""
    return {
        name: each.value
        for name, each in (await client.topic_config(topic)).items()
        if each.value is not None
        and name not in _LOCAL
        and (
            not each.is_default
            or (name in _INHERITED and each.value != definitions.TOPIC[name].default)
        )
    }


async def create_with_accepted_configs(
    client: Client,
    topic: str,
    partitions: int,
    config: Mapping[str, str],
    on_refusal: Callable[[str], None],
) -> None:
    """Another vendor's Kafka has configs of its own. Each that is left out is reported."""
    accepted = dict(config)
    try:
        await client.create_topic(topic, partitions, -1, accepted)
    except ApiError as error:
        if error.code != ErrorCode.INVALID_CONFIG:
            raise
        for name, value in config.items():
            try:
                await client.check_new_topic(topic, partitions, -1, {name: value})
            except ApiError:
                del accepted[name]
                on_refusal(f"Topic {topic} is created without {name}={value}, which is refused.")
        await client.create_topic(topic, partitions, -1, accepted)
