"""The two output topics, read back with each key counted once."""

import json
from collections import Counter
from dataclasses import dataclass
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


def read_windows(topics: Topics) -> list[Window]:
    """Those of the length last written, if --window has been changed."""
    windows = [
        Window(**{**fields, "start": datetime.fromisoformat(fields["start"])})
        for fields in map(json.loads, topics.latest(topics.windows).values())
    ]
    return [window for window in windows if window.seconds == windows[-1].seconds]


def count_dead_letters(topics: Topics) -> Counter[str]:
    """By reason."""
    return Counter(
        json.loads(each)["reason"] for each in topics.latest(topics.dead_letters).values()
    )
