"""What a member of a group that the broker assigns must do in time, or be removed."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

from wirebroker.coordinator.groups.context import GroupContext

logger = logging.getLogger("wirebroker.coordinator")

_RETRY_MS = 1000


class TimeoutKind(Enum):
    """The last two are asked only of the classic members of a consumer group."""

    HEARTBEAT = "its session timed out"
    REVOKE = "it did not give up its partitions within the rebalance time-out"
    JOIN = "it did not join within the rebalance time-out"
    SYNC = "it did not sync within the rebalance time-out"


@dataclass(frozen=True)
class MemberTimeout(ABC):
    """An alarm that equals any other for the same duty, so nobody has to keep hold of it."""

    context: GroupContext
    group_id: str
    member_id: str
    duty: TimeoutKind

    def set(self, delay_ms: int) -> None:
        self.context.call_in(delay_ms, self)

    def set_if_absent(self, delay_ms: int) -> None:
        if self not in self.context.alarms:
            self.set(delay_ms)

    def cancel(self) -> None:
        self.context.alarms.cancel(self)

    def __call__(self) -> None:
        if self.evict(undo=partial(self.set, _RETRY_MS)):
            logger.info(
                "Removed %r from group %r: %s.", self.member_id, self.group_id, self.duty.value
            )

    @abstractmethod
    def evict(self, undo: Callable[[], None]) -> bool:
        """Stores the member's removal. False if it has gone already."""
