"""Finds the files of the logs that were named, under the names that rotation gives them."""

import glob
import os
import re
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spark_examples.preflight import SetupError
from spark_examples.weblogs.positions import PositionStore

# As logrotate names them: .1, -20260131 or .2026-01-31, and any of those with .gz.
_ROTATED = r"(?:[.-]\d[\d_-]*(?:\.gz)?|\.gz)"
# A server goes on writing to a renamed file until it is told to open the new one.
_SETTLING_S = 5
_MID_LINE_S = 1  # A last line with no newline that is younger than this may be half written.


class MatchedFile(NamedTuple):
    path: Path
    version: tuple[int, ...]  # Differs whenever there may be more to read.
    is_settled: bool  # Rotated, and no longer written to.
    is_history: bool  # Not named, and rotated before its log was first shipped.


def require_files(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if os.path.isdir(pattern):
            raise SetupError(f"{pattern} is a directory: name its logs, as in '{pattern}/*.log'")
        if not any(path.is_file() for path in _expand(pattern)):
            raise SetupError(f"no regular file matches {pattern}")


def find_files(patterns: Sequence[str], store: PositionStore) -> list[MatchedFile]:
    """The longest first, so that an original comes before an unfinished copy of it."""
    named = {path for pattern in patterns for path in _expand(pattern)}
    since_ns = dict.fromkeys(named, 0)
    for log in named:
        if re.search(_ROTATED + "$", log.name):
            continue
        status = _status(log)
        written_ns = min(time.time_ns(), status.st_mtime_ns) if status else time.time_ns()
        watched_ns = store.watched_since_ns(os.fsencode(log), written_ns)
        for rotation in _rotations(log):
            since_ns.setdefault(rotation, watched_ns)
        # logrotate's `extension` makes access.1.log. That may also be a log that nobody asked for,
        # so it counts as history: it is read only if it continues a file that has been shipped.
        for rotation in _rotations(log.with_suffix(""), log.suffix) if log.suffix else ():
            since_ns.setdefault(rotation, sys.maxsize)
    found = []
    for path, since in since_ns.items():
        if status := _status(path):
            is_quiet = time.time() - status.st_ctime > _SETTLING_S
            is_settled = is_quiet and re.search(_ROTATED + "$", path.name) is not None
            version = (status.st_size, status.st_ino, status.st_ctime_ns, is_settled)
            found.append(MatchedFile(path, version, is_settled, status.st_mtime_ns < since))
    return sorted(found, key=lambda each: (-each.version[0], each.path))


def is_unchanging(found: MatchedFile) -> bool:
    """Waits to see, if it has only just been written."""
    size, _, changed_ns, _ = found.version
    time.sleep(min(max(changed_ns / 1e9 + _MID_LINE_S - time.time(), 0), _MID_LINE_S))
    status = _status(found.path)
    return status is not None and status.st_size == size


def _expand(pattern: str) -> list[Path]:
    """A plain name stands even while rotation has left no such file."""
    is_plain = os.path.exists(pattern) or glob.escape(pattern) == pattern
    return [Path(os.path.abspath(name)) for name in ([pattern] if is_plain else glob.glob(pattern))]


def _rotations(log: Path, extension: str = "") -> Iterator[Path]:
    ending = rf"[.-]\d[\d_-]*{re.escape(extension)}(?:\.gz)?" if extension else _ROTATED
    for name in glob.glob(glob.escape(str(log)) + "[.-]*"):
        if re.fullmatch(ending, name.removeprefix(str(log))):
            yield Path(name)


def _status(path: Path) -> os.stat_result | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None
