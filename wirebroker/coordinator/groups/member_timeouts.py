"""Session timeouts and rebalance timeouts of consumer, share and streams group members."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.rebalances import Cause, Reason

logger = logging.getLogger("wirebroker.coordinator")

_RETRY_MS = 1000


class TimeoutKind(Enum):
    """JOIN and SYNC apply only to the classic members of a consumer group."""

    SESSION = "its session timed out"
    REBALANCE = "it did not revoke its partitions within the rebalance timeout"
    JOIN = "it did not join within the rebalance timeout"
    SYNC = "it did not sync within the rebalance timeout"


@dataclass(frozen=True)
class MemberTimeout(ABC):
    """A timer task that fences a member. Instances compare by value, so any one can cancel it."""

    context: GroupContext
    group_id: str
    member_id: str
    kind: TimeoutKind

    def set(self, delay_ms: int) -> None:
        self.context.schedule(delay_ms, self)

    def set_if_absent(self, delay_ms: int) -> None:
        if self not in self.context.timers:
            self.set(delay_ms)

    def cancel(self) -> None:
        self.context.timers.cancel(self)

    def __call__(self) -> None:
        cause = Cause(Reason.REBALANCE_TIMEOUT, detail=self.kind.value)
        is_session = self.kind is TimeoutKind.SESSION
        self.context.rebalances.expected = {
            self.member_id: Cause(Reason.SESSION_EXPIRED) if is_session else cause
        }
        if self.fence_member(undo=partial(self.set, _RETRY_MS)):
            logger.info(
                "Removed %r from group %r: %s.", self.member_id, self.group_id, self.kind.value
            )

    @abstractmethod
    def fence_member(self, undo: Callable[[], None]) -> bool:
        """Write the records that remove the member. False if it has already left."""
