"""Errors as the drivers report them."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import pytest


class Code(IntEnum):
    """The Kafka error codes that tests expect. Kept apart from the broker's, which they judge."""

    OFFSET_OUT_OF_RANGE = 1
    UNKNOWN_TOPIC_OR_PARTITION = 3
    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC = 17
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_CONFIG = 40
    INVALID_PRODUCER_EPOCH = 47
    INVALID_TXN_STATE = 48
    NON_EMPTY_GROUP = 68
    GROUP_ID_NOT_FOUND = 69
    FENCED_INSTANCE_ID = 82
    GROUP_SUBSCRIBED_TO_TOPIC = 86
    INVALID_RECORD = 87
    PRODUCER_FENCED = 90


class ClientError(Exception):
    """An error from a client library, with Kafka's code if the library gave one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(f"[{code}] {message}")
        self.code = code


@contextmanager
def refused(*codes: Code) -> Iterator[None]:
    """Expect the block to fail with one of these codes."""
    with pytest.raises(ClientError) as raised:
        yield
    if raised.value.code not in codes:
        raise AssertionError(f"expected one of {codes}, got {raised.value}")
