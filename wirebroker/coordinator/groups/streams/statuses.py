"""Statuses: the warnings that a successful StreamsGroupHeartbeat response can carry."""

from collections.abc import Sequence
from enum import IntEnum

from wirebroker.protocol.messages.streams_group_heartbeat import Status

_MAX_DETAIL_CHARACTERS = 2000  # A detail quotes client input, and must fit a protocol string.
_ITEMS_SHOWN = 3


class StatusCode(IntEnum):
    STALE_TOPOLOGY = 0
    MISSING_SOURCE_TOPICS = 1
    INCORRECTLY_PARTITIONED_TOPICS = 2
    MISSING_INTERNAL_TOPICS = 3
    SHUTDOWN_APPLICATION = 4
    ASSIGNMENT_DELAYED = 5
    MISSING_CLIENT_TAGS = 6

    def with_detail(self, detail: str) -> Status:
        return Status(self, detail[:_MAX_DETAIL_CHARACTERS])


def first_few(items: Sequence[str]) -> str:
    shown, others = ", ".join(items[:_ITEMS_SHOWN]), len(items) - _ITEMS_SHOWN
    return f"{shown} and {others} more" if others > 0 else shown
