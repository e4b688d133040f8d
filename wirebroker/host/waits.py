"""Waiting for a condition, or working until one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from wirebroker.host.signal import Condition


async def wait(condition: Condition, timeout_ms: float = math.inf) -> None:
    """Until it is met or the time is up; the caller looks to see which."""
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

    # Nothing is awaited between a check and the parking, so no wake-up is lost.
    with condition.watching(wake):
        await lot.park()
        while not condition.is_met():
            await lot.park()


@contextmanager
def unless(condition: Condition) -> Iterator[trio.CancelScope]:
    """Cancels the block once the condition is met."""

    def look() -> None:
        if condition.is_met():
            scope.cancel()

    with trio.CancelScope() as scope, condition.watching(look):
        look()
        yield scope
