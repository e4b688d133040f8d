"""The purgatory: where a request waits for a condition or its timeout, with no task of its own.

A change to a partition only marks the operations that watch it, since the change may be half done.
The handler that made the change then completes them in place, so a consumer's records leave before
the producer's acknowledgement. Any other change, and each timeout, is left to the purgatory's task.
"""

import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from heapq import heappop, heappush

import trio

from wirebroker.host.signal import Condition

logger = logging.getLogger("wirebroker")

_COMPLETIONS_PER_TURN = 16
# A timeout may be late by this share of its length, so that timeouts expire in groups.
_TIMER_SLACK = 1 / 32


class DelayedOperation:
    """An entry in the purgatory. `on_complete` is called once, from any task, and cannot block."""

    __slots__ = ("_purgatory", "bucket", "condition", "is_expired", "on_complete")

    def __init__(
        self, purgatory: "Purgatory", condition: Condition, on_complete: Callable[[], None]
    ) -> None:
        self.condition = condition
        self.on_complete = on_complete
        self.is_expired = False
        self.bucket: dict[DelayedOperation, None] | None = None  # Of the timer.
        self._purgatory = purgatory

    def on_change(self) -> None:
        purgatory = self._purgatory
        purgatory.changed[self] = None
        if not purgatory.deferring_wakeups.is_active:
            purgatory.sleep.cancel()


class _Deferral:
    """Changes in its block do not wake the purgatory's task, so `complete_ready` must follow."""

    is_active = False

    def __enter__(self) -> None:
        self.is_active = True

    def __exit__(self, *_exception: object) -> None:
        self.is_active = False


class Purgatory:
    def __init__(self) -> None:
        self.changed = OrderedDict[DelayedOperation, None]()  # The operations to check.
        self.deferring_wakeups = _Deferral()
        self.busy_s = 0.0  # Spent completing operations, which is no request's own time.
        self.sleep = trio.CancelScope()  # Its task's, until the earliest deadline.
        self._buckets: dict[float, dict[DelayedOperation, None]] = {}  # By deadline.
        self._deadlines: list[float] = []  # A heap of those.

    def watch(
        self, condition: Condition, timeout_ms: float, on_complete: Callable[[], None]
    ) -> DelayedOperation:
        """Add an operation whose condition is not met yet."""
        operation = DelayedOperation(self, condition, on_complete)
        for signal in condition.signals:
            signal.connect(operation.on_change)
        if timeout_ms < math.inf:
            tick_ms = 1 << (int(timeout_ms * _TIMER_SLACK) >> 1).bit_length()
            deadline = (
                math.ceil((trio.current_time() * 1000 + timeout_ms) / tick_ms) * tick_ms / 1000
            )
            if (bucket := self._buckets.get(deadline)) is None:
                bucket = self._buckets[deadline] = {}
                heappush(self._deadlines, deadline)
                if deadline == self._deadlines[0]:
                    self.sleep.deadline = deadline
            operation.bucket, bucket[operation] = bucket, None
        return operation

    def remove(self, operation: DelayedOperation) -> None:
        for signal in operation.condition.signals:
            signal.disconnect(operation.on_change)
        if operation.bucket is not None:
            del operation.bucket[operation]
        self.changed.pop(operation, None)

    def complete_ready(self) -> None:
        """Complete the operations that changes have satisfied. Many are left to the task."""
        changed = self.changed
        if not changed:
            return
        began_s = time.perf_counter()
        for _ in range(_COMPLETIONS_PER_TURN):
            operation, _ = changed.popitem(last=False)
            try:
                is_ready = operation.is_expired or operation.condition.is_met()
            except Exception:  # It is another request's bug, and must not fail this one.
                logger.exception("Unexpected error in a delayed operation")
                is_ready = True
            if is_ready:
                self.remove(operation)
                operation.on_complete()
            if not changed:
                break
        else:
            self.sleep.cancel()
        self.busy_s += time.perf_counter() - began_s

    async def run(self) -> None:
        while True:
            deadline = self._deadlines[0] if self._deadlines else math.inf
            with trio.CancelScope(deadline=deadline) as self.sleep:
                if not self.changed:
                    await trio.sleep_forever()
                await trio.lowlevel.checkpoint()
            self._expire(trio.current_time())
            self.complete_ready()

    def _expire(self, now: float) -> None:
        """Also drops the earliest buckets if they are empty, so as not to wake for them."""
        deadlines, buckets = self._deadlines, self._buckets
        while deadlines and (deadlines[0] <= now or not buckets[deadlines[0]]):
            for operation in buckets.pop(heappop(deadlines)):
                operation.is_expired, operation.bucket = True, None
                self.changed[operation] = None
