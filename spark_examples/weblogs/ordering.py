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

from spark_examples.weblogs.contract import MAX_CLOCK_SKEW, TIME_KEYS
from spark_examples.weblogs.logfile import Line

_BRACKETED = re.compile(rb"\[([^\]]{20,40})\]")
_MAX_SKEW_S = MAX_CLOCK_SKEW.total_seconds()
_LEAST_EPOCH_MS = 1e11  # As seconds, it would be in the year 5138.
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
        stamp = next((str(fields[k]) for k in TIME_KEYS if fields.get(k) not in (None, "")), "")
    elif bracketed := _BRACKETED.search(text):
        stamp = bracketed[1].decode(errors="replace")
    seconds = _seconds(stamp[:64])
    return seconds if seconds <= time.time() + _MAX_SKEW_S else _AT_ONCE


@lru_cache(maxsize=4096)
def _seconds(stamp: str) -> float:
    try:
        if "/" in stamp:
            return datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z").timestamp()
        if ":" in stamp:
            moment = datetime.fromisoformat(stamp)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        number = float(stamp)
    except ValueError:
        return _AT_ONCE
    return number / 1000 if number >= _LEAST_EPOCH_MS else number
