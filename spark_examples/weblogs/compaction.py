"""Which of the events' small files to merge."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from spark_examples.weblogs.storage import File

_TARGET_BYTES = 64 << 20
_LEAST_FILES = 4
# In one round, so that an old directory is compacted bit by bit while the stream keeps up.
_MOST_FILES, _MOST_DATES = 1000, 4


def groups_to_merge(files: Iterable[File]) -> list[list[File]]:
    """Each is of one date."""
    by_date = defaultdict(list)
    for file in files:
        if file.size < _TARGET_BYTES // 2:
            by_date[file.directory.rpartition("/")[2]].append(file)
    groups = map(_smallest, by_date.values())
    worthwhile = [group for group in groups if len(group) >= _LEAST_FILES]
    return sorted(worthwhile, key=len, reverse=True)[:_MOST_DATES]


def _smallest(files: list[File]) -> list[File]:
    """As many as leave no file over half of the whole, so a row is rewritten only a few times."""
    ordered = sorted(files, key=lambda file: file.size)[:_MOST_FILES]
    totals = accumulate(file.size for file in ordered)
    fitting = (
        count
        for count, (file, total) in enumerate(zip(ordered, totals, strict=True), start=1)
        if 2 * file.size <= total <= _TARGET_BYTES
    )
    return ordered[: max(fitting, default=0)]
