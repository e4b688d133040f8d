"""A classic group's life. A missing pair is our bug: a client's mistake is refused earlier."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Final


class ClassicGroupState(Enum):
    """By the names that clients are shown."""

    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"  # A round is open: everyone must join again.
    COMPLETING_REBALANCE = "CompletingRebalance"  # The leader owes the assignment.
    STABLE = "Stable"


class ClassicGroupEvent(Enum):
    ROUND_OPENED = auto()
    ROUND_CLOSED = auto()
    ROUND_CLOSED_EMPTY = auto()
    ASSIGNED = auto()


TRANSITIONS: Final[Mapping[tuple[ClassicGroupState, ClassicGroupEvent], ClassicGroupState]] = {
    (
        ClassicGroupState.EMPTY,
        ClassicGroupEvent.ROUND_OPENED,
    ): ClassicGroupState.PREPARING_REBALANCE,
    (
        ClassicGroupState.PREPARING_REBALANCE,
        ClassicGroupEvent.ROUND_CLOSED,
    ): ClassicGroupState.COMPLETING_REBALANCE,  # generation + 1
    (
        ClassicGroupState.PREPARING_REBALANCE,
        ClassicGroupEvent.ROUND_CLOSED_EMPTY,
    ): ClassicGroupState.EMPTY,  # generation + 1, stored
    (
        ClassicGroupState.COMPLETING_REBALANCE,
        ClassicGroupEvent.ROUND_OPENED,
    ): ClassicGroupState.PREPARING_REBALANCE,
    (
        ClassicGroupState.COMPLETING_REBALANCE,
        ClassicGroupEvent.ASSIGNED,
    ): ClassicGroupState.STABLE,  # stored
    (
        ClassicGroupState.STABLE,
        ClassicGroupEvent.ROUND_OPENED,
    ): ClassicGroupState.PREPARING_REBALANCE,
}
