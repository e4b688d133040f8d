"""Waiting for what a broker does in its own time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long.
PATIENCE_S = 40


def settled(
    read: Callable[[], T], accept: Callable[[T], object] = bool, *, patience_s: float = PATIENCE_S
) -> T:
    """Read again and again until the value is accepted, and return it."""
    deadline = time.monotonic() + patience_s
    while not accept(value := read()):
        if time.monotonic() > deadline:
            raise AssertionError(f"after {patience_s} s it was still {value!r}")
        time.sleep(0.01)
    return value


def assert_becomes(read: Callable[[], T], expected: T) -> None:
    try:
        settled(read, lambda value: value == expected)
    except AssertionError as error:
        error.add_note(f"expected {expected!r}")
        raise
