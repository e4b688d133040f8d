"""Topic names, topic ids and topic partitions."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from random import Random
from typing import NamedTuple, TypeVar

from wirebroker.protocol.errors import ApiError, ErrorCode

KeyT = TypeVar("KeyT")
ItemT = TypeVar("ItemT")

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
SHARE_STATE_TOPIC = "__share_group_state"
INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC})

_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")

TopicIdPartition = tuple[bytes, int]  # Topic id and partition index.


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


def group_by_topic(pairs: Iterable[tuple[KeyT, ItemT]]) -> dict[KeyT, list[ItemT]]:
    """Group items by topic, as messages nest them. Preserves the order of topics and of items."""
    groups: dict[KeyT, list[ItemT]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def _is_legal(name: str) -> bool:
    return _LEGAL_NAME.fullmatch(name) is not None and name not in (".", "..")


def unknown_topic_error_code(name: str) -> ErrorCode:
    return (
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        if _is_legal(name)
        else ErrorCode.INVALID_TOPIC_EXCEPTION
    )


def check_topic_name(name: str) -> None:
    """Validate a topic name. Call it before using the name in a file path."""
    if not _is_legal(name):
        raise ApiError(
            ErrorCode.INVALID_TOPIC_EXCEPTION,
            f"Topic name {name[:300]!r} is invalid: use 1 to 249 ASCII letters, digits, "
            "'.', '_' and '-', but not '.' or '..' alone.",
        )


def new_id(random: Random) -> bytes:
    """Generate a random id for a topic, a cluster or a log directory."""
    while True:
        candidate = random.randbytes(16)
        if not id_to_text(candidate).startswith("-"):  # A command line would parse it as a flag.
            return candidate


def id_to_text(raw: bytes) -> str:
    return urlsafe_b64encode(raw).decode().rstrip("=")


def id_from_text(text: str) -> bytes:
    raw = urlsafe_b64decode(text + "==")
    if len(raw) != 16:
        raise ValueError(f"{text!r} is not an id")
    return raw
