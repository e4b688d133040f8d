"""How a core says that something changed, without knowing who waits for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Signal:
    __slots__ = ("_listeners",)

    def __init__(self) -> None:
        self._listeners: dict[Callable[[], None], None] = {}  # A set would have no order.

    def connect(self, listener: Callable[[], None]) -> None:
        self._listeners[listener] = None

    def disconnect(self, listener: Callable[[], None]) -> None:
        self._listeners.pop(listener, None)

    def fire(self) -> None:
        if self._listeners:
            for listener in list(self._listeners):
                listener()


class Condition(NamedTuple):
    """A question, and the signals that can change its answer."""

    is_met: Callable[[], bool]
    signals: Sequence[Signal]

    @contextmanager
    def watching(self, wake: Callable[[], None]) -> Iterator[None]:
        for signal in self.signals:
            signal.connect(wake)
        try:
            yield
        finally:
            for signal in self.signals:
                signal.disconnect(wake)
