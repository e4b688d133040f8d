"""A classic group's life. A missing pair is our bug: a client's mistake is refused earlier."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Final


class State(Enum):
    """By the names that clients are shown."""

    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"  # A round is open: everyone must join again.
    COMPLETING_REBALANCE = "CompletingRebalance"  # The leader owes the assignment.
    STABLE = "Stable"


class Event(Enum):
    ROUND_OPENED = auto()
    ROUND_CLOSED = auto()
    ROUND_CLOSED_EMPTY = auto()
    ASSIGNED = auto()


TRANSITIONS: Final[Mapping[tuple[State, Event], State]] = {
    (State.EMPTY, Event.ROUND_OPENED): State.PREPARING_REBALANCE,
    (State.PREPARING_REBALANCE, Event.ROUND_CLOSED): State.COMPLETING_REBALANCE,  # generation + 1
    (State.PREPARING_REBALANCE, Event.ROUND_CLOSED_EMPTY): State.EMPTY,  # generation + 1, stored
    (State.COMPLETING_REBALANCE, Event.ROUND_OPENED): State.PREPARING_REBALANCE,
    (State.COMPLETING_REBALANCE, Event.ASSIGNED): State.STABLE,  # stored
    (State.STABLE, Event.ROUND_OPENED): State.PREPARING_REBALANCE,
}
