"""Change notification (the observer pattern) for code that does not depend on the event loop."""

from collections.abc import Callable, Sequence


class Signal:
    __slots__ = ("_listeners",)

    def __init__(self) -> None:
        self._listeners: dict[Callable[[], None], None] = {}  # A dict, for a deterministic order.

    def connect(self, listener: Callable[[], None]) -> None:
        self._listeners[listener] = None

    def disconnect(self, listener: Callable[[], None]) -> None:
        self._listeners.pop(listener, None)

    def fire(self) -> None:
        if self._listeners:
            for listener in list(self._listeners):
                listener()


class Condition:
    """A predicate, and the signals that fire when its value may have changed."""

    __slots__ = ("is_met", "signals")

    def __init__(self, is_met: Callable[[], bool], signals: Sequence[Signal]) -> None:
        self.is_met = is_met
        self.signals = signals

    def watch(self, wake: Callable[[], None]) -> "Watch":
        return Watch(self.signals, wake)


NEVER = Condition(lambda: False, ())


class Watch:
    """Connects a callback for a block. `contextmanager` would be twice as slow."""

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
