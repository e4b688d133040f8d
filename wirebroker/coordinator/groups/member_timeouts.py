"""Session timeouts and rebalance timeouts of consumer, share and streams group members."""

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
    """JOIN and SYNC apply only to the classic members of a consumer group."""

    HEARTBEAT = "its session timed out"
    REVOKE = "it did not revoke its partitions within the rebalance timeout"
    JOIN = "it did not join within the rebalance timeout"
    SYNC = "it did not sync within the rebalance timeout"


@dataclass(frozen=True)
class MemberTimeout(ABC):
    """A timer task that fences a member. Instances compare by value, so any one can cancel it."""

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
        """Write the records that remove the member. False if it has already left."""
