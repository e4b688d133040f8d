"""Feature flags (KIP-584). Each is fixed at the one level that this broker implements."""

from collections.abc import Container
from typing import Final

from wirebroker.protocol.messages import (
    consumer_group_heartbeat,
    share_group_heartbeat,
    streams_group_heartbeat,
)

_FIXED_FEATURES: Final = {
    "eligible.leader.replicas.version": 1,
    "kraft.version": 0,  # A static quorum.
    "metadata.version": 33,  # Kafka's tools show it as 4.4-IV2.
    "transaction.version": 2,
}
# Each feature's name, the API that it enables, and its level if that API is served.
_GROUP_FEATURES: Final = (
    ("group.version", consumer_group_heartbeat.Request.KEY, 1),
    ("share.version", share_group_heartbeat.Request.KEY, 2),  # With dead-letter queues.
    ("streams.version", streams_group_heartbeat.Request.KEY, 1),
)


def feature_levels(served: Container[int]) -> dict[str, int]:
    """Level 0 means off."""
    return _FIXED_FEATURES | {
        name: level if key in served else 0 for name, key, level in _GROUP_FEATURES
    }
