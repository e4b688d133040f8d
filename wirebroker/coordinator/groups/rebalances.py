"""Why a group rebalances, and when it is stable again: a line in the log, and events."""

import logging
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from wirebroker.coordinator.groups.group import Group
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage

logger = logging.getLogger("wirebroker.coordinator")

_LOGGED_CAUSES = 3
_MAX_CHARACTERS = 255  # Of what a client chose. Kafka's clients cut a reason to this too.


class Reason(StrEnum):
    JOINED = "joined"
    REJOINED = "rejoined"
    LEFT = "left"
    SESSION_EXPIRED = "session expired"
    REBALANCE_TIMEOUT = "rebalance timeout"
    SUBSCRIPTION_CHANGED = "subscription changed"
    PARTITIONS_CHANGED = "partitions changed"
    EVICTED = "evicted"
    FORCED = "forced"


class Cause(NamedTuple):
    reason: Reason
    client_id: str | None = None  # None if no member caused it.
    member_id: str | None = None
    detail: str | None = None  # The client's own reason, or ours.

    def __str__(self) -> str:
        who = "" if self.client_id is None else f"client {self.client_id!r}: "
        return f"{who}{self.reason}" + (f" ({self.detail!r})" if self.detail else "")


class GroupListener(Protocol):
    def on_rebalance_cause(self, group: Group, generation: int, cause: Cause) -> None:
        """`generation` is the generation or epoch that it leads to."""

    def on_group_stable(self, group: Group, generation: int, image: MetadataImage) -> None:
        """Every member has its assignment, or there is no member."""


@dataclass
class _Rebalance:
    started_ms: int
    causes: list[Cause] = field(default_factory=list)
    cause_count: int = 0


class RebalanceTracker:
    def __init__(self, clock: Clock, listener: GroupListener | None) -> None:
        # Why the records now being written remove a member, by its id, or bump the epoch, by None.
        self.expected: dict[str | None, Cause] = {}
        self._clock = clock
        self._listener = listener
        self._ongoing: dict[str, _Rebalance] = {}

    def note(self, group: Group, generation: int, cause: Cause) -> None:
        cause = Cause(cause.reason, *(text and text[:_MAX_CHARACTERS] for text in cause[1:]))
        rebalance = self._ongoing.setdefault(group.id, _Rebalance(self._clock.monotonic_ms()))
        rebalance.cause_count += 1
        if rebalance.cause_count <= _LOGGED_CAUSES:
            rebalance.causes.append(cause)
        if self._listener:
            self._listener.on_rebalance_cause(group, generation, cause)

    def complete(self, group: Group, generation: int, members: int, image: MetadataImage) -> None:
        if rebalance := self._ongoing.pop(group.id, None):
            more = rebalance.cause_count - len(rebalance.causes)
            logger.info(
                "Group %r rebalanced in %d ms to %s %d, with %d member%s. Cause: %s.",
                group.id[:_MAX_CHARACTERS],
                self._clock.monotonic_ms() - rebalance.started_ms,
                *("generation" if group.TYPE == "classic" else "epoch", generation),
                *(members, "" if members == 1 else "s"),
                "; ".join([*map(str, rebalance.causes), *[f"{more} more"] * bool(more)]),
            )
        if self._listener:
            self._listener.on_group_stable(group, generation, image)
