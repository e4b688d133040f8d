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
    lot = trio.lowlevel.ParkingLot()

    def wake() -> None:
        lot.unpark()

    # Nothing is awaited between a check and the parking, so no wake-up is lost.
    with trio.move_on_after(timeout_ms / 1000), condition.watching(wake):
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
