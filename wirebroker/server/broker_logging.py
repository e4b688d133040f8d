"""The broker's own logging: the broker id on each line, and a rate limit for clients' lines."""

import logging
from contextvars import ContextVar

_LINES_PER_WINDOW = 10
_WINDOW_S = 60


_speaker: ContextVar[str] = ContextVar("speaker", default="")


def speak_as(node_id: int) -> None:
    """For this task, and those that it starts."""
    _speaker.set(f"[broker {node_id}] ")


class BrokerNameFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(speaker)s%(message)s")

    def format(self, record: logging.LogRecord) -> str:
        record.speaker = _speaker.get()
        return super().format(record)


class _Window:
    def __init__(self, start_s: float) -> None:
        self.start_s = start_s
        self.lines = 0
        self.left_out = 0
        self.texts: set[str] = set()


class RateLimitFilter(logging.Filter):
    """Lets through a few lines of each kind a minute, so that one kind cannot hide another.

    A line's kind is its format string, which is never a client's text. Nor can one line that
    is repeated hide a different one of its kind.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[str, _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        window, text = self._windows.get(record.msg), record.getMessage()
        if window is None or not 0 <= record.created - window.start_s < _WINDOW_S:
            left_out = window.left_out if window else 0
            window = self._windows[record.msg] = _Window(record.created)
            if left_out > 0:
                record.msg += f" ({left_out} more like this were left out)"
        window.lines += 1
        if window.lines == _LINES_PER_WINDOW:
            record.msg += " (more like this are left out for a minute)"
        is_news = text not in window.texts and len(window.texts) < _LINES_PER_WINDOW
        if is_news:
            window.texts.add(text)
        is_kept = is_news or window.lines <= _LINES_PER_WINDOW
        window.left_out += not is_kept
        return is_kept
