"""Collects the records and responses of one group operation into a `CoordinatorResult`."""

from collections.abc import Callable
from functools import partial
from typing import Generic

from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult, ReplyT
from wirebroker.host.signal import Condition, Signal
from wirebroker.protocol.errors import ApiError, ErrorCode


class PendingResponse(Generic[ReplyT]):
    """A response that may wait for other members. A request and its retry can share one."""

    __slots__ = ("_completed", "_outcome", "_result_builder")

    def __init__(self, result_builder: "ResultBuilder") -> None:
        self._result_builder = result_builder
        self._outcome: ReplyT | ApiError | None = None
        self._completed = Signal()

    def complete(self, reply: ReplyT) -> "PendingResponse[ReplyT]":
        """Set the response. It is sent once all records written so far are committed."""
        self._result_builder.after_commit(
            partial(self._set_outcome, reply), on_failure=self._set_outcome
        )
        return self

    def _set_outcome(self, outcome: ReplyT | ApiError) -> None:
        self._outcome = outcome
        self._completed.fire()

    @property
    def is_ready(self) -> Condition:
        result_builder = self._result_builder
        return Condition(
            lambda: self._outcome is not None or result_builder.is_closed,
            (self._completed, result_builder.closed),
        )

    def result(self) -> ReplyT:
        if self._outcome is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR, "The group has moved to another broker.")
        if isinstance(self._outcome, ApiError):
            raise self._outcome
        return self._outcome


class ResultBuilder:
    """An operation may raise an error only before it has added anything here."""

    def __init__(self) -> None:
        self.is_closed = False
        self.closed = Signal()
        self._records: list[CoordinatorRecord] = []
        self._effects: list[Callable[[], None]] = []
        self._failure_handlers: list[Callable[[ApiError], None]] = []

    def add_records(
        self, *records: CoordinatorRecord, undo: Callable[[], None] | None = None
    ) -> None:
        """`undo` runs if the write fails. It must not add records or complete responses."""
        self._records += records
        if undo:
            self._failure_handlers.append(lambda _error: undo())

    def after_commit(
        self, effect: Callable[[], None], on_failure: Callable[[ApiError], None]
    ) -> None:
        self._effects.append(effect)
        self._failure_handlers.append(on_failure)

    def build(self, reply: ReplyT) -> CoordinatorResult[ReplyT]:
        if not (self._records or self._effects):
            return CoordinatorResult(reply)
        records, effects, handlers = self._records, self._effects, self._failure_handlers
        self._records, self._effects, self._failure_handlers = [], [], []

        def on_failure(error: ApiError) -> None:
            for each in handlers:
                each(error)

        return CoordinatorResult(reply, records, effects, on_failure)

    def close(self) -> None:
        self.is_closed = True
        self.closed.fire()
