"""How a core says that something changed, without knowing who waits for it."""

from collections.abc import Callable, Sequence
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

    def watching(self, wake: Callable[[], None]) -> "_Watch":
        return _Watch(self.signals, wake)


NEVER = Condition(lambda: False, ())


class _Watch:
    """A class, since every long poll enters one, and `contextmanager` costs twice as much."""

    __slots__ = ("_signals", "_wake")

    def __init__(self, signals: Sequence[Signal], wake: Callable[[], None]) -> None:
        self._signals = signals
        self._wake = wake

    def __enter__(self) -> None:
        for signal in self._signals:
            signal.connect(self._wake)

    def __exit__(self, *_exception: object) -> None:
        for signal in self._signals:
            signal.disconnect(self._wake)
