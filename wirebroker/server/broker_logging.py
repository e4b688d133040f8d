"""Application logging: the broker id on each line, and a rate limit on lines about clients."""

import logging
from contextvars import ContextVar

_LINES_PER_WINDOW = 10
_WINDOW_S = 60


_broker_prefix: ContextVar[str] = ContextVar("broker_prefix", default="")


def set_logging_broker_id(node_id: int) -> None:
    """Prefix log lines with this broker id, in the current task and the tasks that it starts."""
    _broker_prefix.set(f"[broker {node_id}] ")


class BrokerNameFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(broker_prefix)s%(message)s")

    def format(self, record: logging.LogRecord) -> str:
        record.broker_prefix = _broker_prefix.get()
        return super().format(record)


class _Window:
    def __init__(self, start_s: float) -> None:
        self.start_s = start_s
        self.lines = 0
        self.suppressed = 0
        self.texts: set[str] = set()


class RateLimitFilter(logging.Filter):
    """Allows a few lines of each kind per minute, so that one kind cannot hide another.

    A line's kind is its format string, which never contains client input. Distinct lines have their
    own allowance, so a repeated line cannot hide a different one of the same kind.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[str, _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        window, text = self._windows.get(record.msg), record.getMessage()
        if window is None or not 0 <= record.created - window.start_s < _WINDOW_S:
            suppressed = window.suppressed if window else 0
            window = self._windows[record.msg] = _Window(record.created)
            if suppressed > 0:
                record.msg += f" ({suppressed} more like this were left out)"
        window.lines += 1
        if window.lines == _LINES_PER_WINDOW:
            record.msg += " (more like this are left out for a minute)"
        is_new = text not in window.texts and len(window.texts) < _LINES_PER_WINDOW
        if is_new:
            window.texts.add(text)
        is_kept = is_new or window.lines <= _LINES_PER_WINDOW
        window.suppressed += not is_kept
        return is_kept
