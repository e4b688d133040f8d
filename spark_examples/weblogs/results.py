"""The two output topics, read back with each key counted once."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from spark_examples.weblogs.topics import Topics


@dataclass(frozen=True, slots=True)
class Window:
    start: datetime
    seconds: int
    path: str
    requests: int
    client_errors: int
    errors: int
    error_rate: float
    bytes: int | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    host: str | None = None  # None unless windows are by host.
    latencies: str | None = None  # Counts by milliseconds, left as JSON since that is smaller.


@dataclass(frozen=True, slots=True)
class DeadLetter:
    source: str | None
    line_number: int | None
    line: str


@dataclass(frozen=True)
class DeadLetters:
    """By reason."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, DeadLetter] = field(default_factory=dict)


def read_windows(topics: Topics) -> list[Window]:
    """Those of the kind last written, if --window or --by-host has been changed."""
    windows = [_window_of(value) for value in topics.latest(topics.windows).values()]
    return [window for window in windows if _kind_of(window) == _kind_of(windows[-1])]


def _window_of(value: bytes) -> Window:
    fields = json.loads(value)
    fields["start"] = datetime.fromisoformat(fields["start"])
    if "latencies" in fields:
        fields["latencies"] = json.dumps(fields["latencies"])
    return Window(**fields)


def _kind_of(window: Window) -> tuple[int, bool]:
    return window.seconds, window.host is None


def read_dead_letters(topics: Topics) -> DeadLetters:
    found, places = DeadLetters(), dict[str, tuple[int, int]]()
    for fields in map(json.loads, topics.latest(topics.dead_letters).values()):
        reason, place = fields["reason"], (fields["partition"], fields["offset"])
        found.counts[reason] += 1
        if place <= places.get(reason, place):
            places[reason] = place
            source, number = fields.get("source"), fields.get("line_number")
            found.first[reason] = DeadLetter(source, number, fields["line"])
    return found


def printable(text: str) -> str:
    """Visitors choose what is logged, so a terminal's escapes must not act."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:200])
