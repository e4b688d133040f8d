"""The two output topics, read back with each key counted once."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from spark_examples.weblogs.scratch import latest_values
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


@dataclass(frozen=True)
class _StoredWindows:
    database: sqlite3.Connection

    def __iter__(self) -> Iterator[Window]:
        for last in self._select("ORDER BY place DESC LIMIT 1"):
            kind = _kind_of(last)
            yield from (each for each in self._select("ORDER BY place") if _kind_of(each) == kind)

    def _select(self, order: str) -> Iterator[Window]:
        # A histogram is most of a value, and few are needed, so Python does not parse it here.
        parts = "json_remove(value, '$.latencies'), json_extract(value, '$.latencies')"
        for rest, latencies in self.database.execute(f"SELECT {parts} FROM latest {order}"):
            fields = json.loads(rest)
            fields["start"] = datetime.fromisoformat(fields["start"])
            yield Window(**fields, latencies=latencies)


@contextmanager
def stored_windows(topics: Topics) -> Iterator[Iterable[Window]]:
    """Those of the kind last written, if --window or --by-host has been changed.

    They are kept on disk, and each iteration gives the same ones.
    """
    with latest_values(topics.records(topics.windows)) as database:
        yield _StoredWindows(database)


def read_windows(topics: Topics) -> list[Window]:
    """All of `stored_windows`, in memory."""
    with stored_windows(topics) as windows:
        return list(windows)


def _kind_of(window: Window) -> tuple[int, bool]:
    return window.seconds, window.host is None


def read_dead_letters(topics: Topics) -> DeadLetters:
    found, places = DeadLetters(), dict[str, tuple[int, int]]()
    for _, fields in each_dead_letter(topics):
        reason, place = fields["reason"], (fields["partition"], fields["offset"])
        found.counts[reason] += 1
        if place <= places.get(reason, place):
            places[reason] = place
            source, number = fields.get("source"), fields.get("line_number")
            found.first[reason] = DeadLetter(source, number, fields["line"])
    return found


def each_dead_letter(topics: Topics) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """With its key. The topic has been read to its end before the first is given."""
    with latest_values(topics.records(topics.dead_letters)) as database:
        for key, value in database.execute("SELECT key, value FROM latest ORDER BY place"):
            yield key, json.loads(value)


def printable(text: str) -> str:
    """Visitors choose what is logged, so a terminal's escapes must not act."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:200])
