"""How a task waits on a `Condition`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from wirebroker.host.signal import Condition


async def wait(condition: Condition, timeout_ms: float = math.inf) -> None:
    """Wait until the condition is met or the timeout expires. The caller checks which."""
    if condition.is_met() or timeout_ms <= 0:
        return
    if timeout_ms == math.inf:
        await _until(condition)
    else:
        with trio.CancelScope(deadline=trio.current_time() + timeout_ms / 1000):
            await _until(condition)


async def _until(condition: Condition) -> None:
    lot = trio.lowlevel.ParkingLot()

    def wake() -> None:
        if lot:
            lot.unpark()

    # There is no await between a check and `park`, so no wake-up is lost.
    with condition.watch(wake):
        await lot.park()
        while not condition.is_met():
            await lot.park()


@contextmanager
def cancel_when(condition: Condition) -> Iterator[trio.CancelScope]:
    """Cancels the block once the condition is met."""

    def cancel_if_met() -> None:
        if condition.is_met():
            scope.cancel()

    with trio.CancelScope() as scope, condition.watch(cancel_if_met):
        cancel_if_met()
        yield scope
