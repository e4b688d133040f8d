"""Merges files by time, so that no line is later in the topic than it was in its own file.

Shipped one after the other, the second of two servers' logs would be all behind the watermark.
"""

import heapq
import json
import math
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from spark_examples.weblogs.contract import MAX_CLOCK_SKEW
from spark_examples.weblogs.formats.keyed import KEYED_FORMATS, OTHER_JSON
from spark_examples.weblogs.logfile import Line

_TIME = re.compile(
    rb"\d\d?/\w{3}/\d{4}:[\d:]{8} [+-]\d{4}"
    rb"|\d{4}-\d\d-\d\d[T \t][\d:]{8}(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
)
_TIME_KEYS = [key.lower() for each in (OTHER_JSON, *KEYED_FORMATS) for key in each.keys["time"]]
_MAX_SKEW_S = MAX_CLOCK_SKEW.total_seconds()
_MAX_EPOCH_S = 1e11  # In the year 5138, so a larger number is in a finer unit.
_AT_ONCE = -math.inf


def by_time(files: Iterable[Iterable[Line]]) -> Iterable[Line]:
    """Each file keeps its own order. The times in a file that is read alone are not looked at."""
    return heapq.merge(*files, key=lambda line: time_of(line[0]))


def time_of(text: bytes) -> float:
    """A line with no credible time goes at once, or it would hold up the rest of its file."""
    stamp = ""
    if text.lstrip().startswith(b"{"):
        try:
            fields = json.loads(text.decode(errors="replace"))
        except (ValueError, RecursionError):
            return _AT_ONCE
        fields = {key.lower(): value for key, value in fields.items()}
        stamp = next((str(fields[k]) for k in _TIME_KEYS if fields.get(k) not in (None, "")), "")
        if "date" in fields and len(stamp) == len("00:00:00"):
            stamp = f"{fields['date']} {stamp}"
    elif found := _TIME.search(text):
        stamp = found[0].decode()
    seconds = _seconds(stamp[:64])
    return seconds if seconds <= time.time() + _MAX_SKEW_S else _AT_ONCE


@lru_cache(maxsize=4096)
def _seconds(stamp: str) -> float:
    try:
        if "/" in stamp[:3]:
            return datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z").timestamp()
        if ":" in stamp:
            moment = datetime.fromisoformat(stamp.replace("/", "-"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        number = float(stamp)
    except ValueError:
        return _AT_ONCE
    return next((s for n in (1, 1e3, 1e6, 1e9) if (s := number / n) < _MAX_EPOCH_S), _AT_ONCE)
