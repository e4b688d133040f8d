"""Collects the records and responses of one group operation into a `CoordinatorResult`."""

from collections.abc import Callable
from functools import partial
from typing import Generic

from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult, ReplyT
from wirebroker.host.signal import Condition, Signal
from wirebroker.protocol.errors import ApiError, ErrorCode


class PendingResponse(Generic[ReplyT]):
    """A reply that may have to wait for other members. A request and its retry can share one."""

    __slots__ = ("_outbox", "_outcome", "_settled")

    def __init__(self, outbox: "ResultBuilder") -> None:
        self._outbox = outbox
        self._outcome: ReplyT | ApiError | None = None
        self._settled = Signal()

    def give(self, reply: ReplyT) -> "PendingResponse[ReplyT]":
        """It goes out once all that has been stored until now is committed."""
        self._outbox.hold(partial(self._settle, reply), instead=self._settle)
        return self

    def _settle(self, outcome: ReplyT | ApiError) -> None:
        self._outcome = outcome
        self._settled.fire()

    @property
    def is_ready(self) -> Condition:
        outbox = self._outbox
        return Condition(
            lambda: self._outcome is not None or outbox.is_closed, (self._settled, outbox.closed)
        )

    def take(self) -> ReplyT:
        if self._outcome is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR, "The group has moved to another broker.")
        if isinstance(self._outcome, ApiError):
            raise self._outcome
        return self._outcome


class ResultBuilder:
    """An operation may raise a refusal only while it has put nothing here."""

    def __init__(self) -> None:
        self.is_closed = False
        self.closed = Signal()
        self._records: list[CoordinatorRecord] = []
        self._effects: list[Callable[[], None]] = []
        self._repairs: list[Callable[[ApiError], None]] = []

    def store(self, *records: CoordinatorRecord, undo: Callable[[], None] | None = None) -> None:
        """`undo` runs if the write fails. It must neither store nor answer."""
        self._records += records
        if undo:
            self._repairs.append(lambda _error: undo())

    def hold(self, effect: Callable[[], None], instead: Callable[[ApiError], None]) -> None:
        self._effects.append(effect)
        self._repairs.append(instead)

    def decide(self, reply: ReplyT) -> CoordinatorResult[ReplyT]:
        if not (self._records or self._effects):
            return CoordinatorResult(reply)
        records, effects, repairs = self._records, self._effects, self._repairs
        self._records, self._effects, self._repairs = [], [], []

        def repair(error: ApiError) -> None:
            for each in repairs:
                each(error)

        return CoordinatorResult(reply, records, effects, repair)

    def close(self) -> None:
        self.is_closed = True
        self.closed.fire()
