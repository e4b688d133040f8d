"""Automatic topic creation, internal topics included (Kafka's AutoTopicCreationManager)."""

import logging
from collections.abc import Awaitable, Callable, Sequence

from wirebroker.config.views import InternalTopicSettings
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.topics import BROKER_DEFAULT
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_topics as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC

logger = logging.getLogger("wirebroker.clients")

_TIMEOUT_MS = 2000  # Short: the client retries, and its other requests wait behind this one.


async def auto_create_topics(
    channel: ControllerChannel,
    internal: InternalTopicSettings,
    names: Sequence[str],
    send: Callable[[wire.Request, float], Awaitable[wire.Response]] | None = None,
) -> dict[str, int]:
    """Create the missing topics, and return an error code for each that could not be created.

    The broker calls the controller as itself, unless `send` calls it on behalf of a client.
    """
    missing = [
        _definition(name, internal) for name in names if name not in channel.metadata.image.topics
    ]
    if not missing:
        return {}
    try:
        response = await (send or channel.call_and_catch_up)(wire.Request(missing), _TIMEOUT_MS)
    except ApiError as error:
        return {topic.name: error.code for topic in missing}
    failed = [topic for topic in response.topics if topic.name not in channel.metadata.image.topics]
    for topic in failed:
        if topic.error_code != ErrorCode.INVALID_TOPIC_EXCEPTION:
            logger.warning("Could not create topic %r. %s", topic.name, topic.error_message)
    return {topic.name: topic.error_code for topic in failed}


def _definition(name: str, internal: InternalTopicSettings) -> wire.CreatableTopic:
    partitions = replicas = BROKER_DEFAULT
    values: dict[str, object] = {}
    if name == OFFSETS_TOPIC:
        partitions = internal.offsets_topic_num_partitions
        replicas = internal.offsets_topic_replication_factor
        values = {
            "cleanup.policy": "compact",
            "compression.type": "producer",
            "segment.bytes": internal.offsets_topic_segment_bytes,
        }
    elif name == TRANSACTIONS_TOPIC:
        partitions = internal.transaction_state_log_num_partitions
        replicas = internal.transaction_state_log_replication_factor
        values = {
            "cleanup.policy": "compact",
            "compression.type": "uncompressed",
            "min.insync.replicas": internal.transaction_state_log_min_isr,
            "segment.bytes": internal.transaction_state_log_segment_bytes,
            "unclean.leader.election.enable": "false",
        }
    elif name == SHARE_STATE_TOPIC:
        partitions = internal.share_coordinator_state_topic_num_partitions
        replicas = internal.share_coordinator_state_topic_replication_factor
        values = {
            "cleanup.policy": "delete",  # The share coordinators advance its log start offset.
            "compression.type": "producer",
            "min.insync.replicas": internal.share_coordinator_state_topic_min_isr,
            "retention.ms": -1,
            "segment.bytes": internal.share_coordinator_state_topic_segment_bytes,
        }
    configs = [wire.CreatableTopicConfig(key, str(value)) for key, value in values.items()]
    return wire.CreatableTopic(name, partitions, replicas, configs=configs)
