"""The classic group state machine.

A missing transition is a bug in the broker: invalid requests are rejected earlier.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Final


class ClassicGroupState(Enum):
    """The values are the state names that clients see."""

    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"  # The join phase: all members must rejoin.
    COMPLETING_REBALANCE = "CompletingRebalance"  # The sync phase: awaiting the assignment.
    STABLE = "Stable"


class ClassicGroupEvent(Enum):
    REBALANCE_STARTED = auto()
    JOIN_COMPLETED = auto()  # Starts the next generation.
    JOIN_COMPLETED_EMPTY = auto()  # Starts the next generation, and stores the group.
    ASSIGNED = auto()  # Stores the group.


_State, _Event = ClassicGroupState, ClassicGroupEvent

TRANSITIONS: Final[Mapping[tuple[ClassicGroupState, ClassicGroupEvent], ClassicGroupState]] = {
    (_State.EMPTY, _Event.REBALANCE_STARTED): _State.PREPARING_REBALANCE,
    (_State.PREPARING_REBALANCE, _Event.JOIN_COMPLETED): _State.COMPLETING_REBALANCE,
    (_State.PREPARING_REBALANCE, _Event.JOIN_COMPLETED_EMPTY): _State.EMPTY,
    (_State.COMPLETING_REBALANCE, _Event.REBALANCE_STARTED): _State.PREPARING_REBALANCE,
    (_State.COMPLETING_REBALANCE, _Event.ASSIGNED): _State.STABLE,
    (_State.STABLE, _Event.REBALANCE_STARTED): _State.PREPARING_REBALANCE,
}
