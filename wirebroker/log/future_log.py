"""Copying a log's files to another directory while the log stays in service."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.compaction.swap import CLEANED
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, SegmentSummary, split_name
from wirebroker.log.steps import Steps

_SLICE_BYTES = 256 * 1024

# While a file's origin stays the same object, the file can only grow. Its name promises nothing,
# since compaction gives an old name to a new segment. None: it may be rewritten at any time.
Origin = Segment | SegmentSummary | None


class _Copied(NamedTuple):
    origin: Origin
    size: int


class FutureLog:
    """The target's I/O errors leave as its `ApiError`s, and the source's as they are."""

    def __init__(self, log: Log, target: LogDirectory) -> None:
        self.offset = log.start_offset  # The records below it have been copied.
        self._log = log
        self._target = target
        self._path = target.arrival_path(log.partition, log.topic_id)
        self._copied: dict[str, _Copied] = {}
        self._is_begun = False

    @property
    def size(self) -> int:
        return sum(copied.size for name, copied in self._copied.items() if name.endswith(SUFFIX))

    def outdated(self) -> Steps[list[str]]:
        """The files to copy next. Those of no origin wait until the log is closed."""
        log, disk = self._log, self._target.disk
        names = disk.list(log.path) if log.segments else ()
        for name in sorted(self._copied.keys() - names):
            with self._writing():
                disk.remove(f"{self._path}/{name}")
            del self._copied[name]
            yield None
        outdated = []
        for name in names:
            origin, copied = self._origin_of(name), self._copied.get(name)
            if origin is None:
                is_due = log.is_closed and not name.endswith(steps.TEMPORARY)
            else:
                is_due = copied is None or copied.origin is not origin
                is_due |= bool(copied and isinstance(origin, Segment) and copied.size < origin.size)
            if is_due:
                outdated.append(name)
        return outdated

    def _origin_of(self, name: str) -> Origin:
        if (parts := split_name(name)) is None:
            return None
        offset, suffix = parts
        segment = self._log.segment_at(offset)
        if segment is None or suffix == SUFFIX:
            return segment
        is_settled = segment.is_saved and segment is not self._log.segments[-1]
        return segment.summary if is_settled and suffix.count(".") == 1 else None

    def advance(self, name: str, max_bytes: int) -> Steps[tuple[int, bool]]:
        """How many more bytes of one file were copied, and whether that was all for now."""
        log, disk, origin = self._log, self._target.disk, self._origin_of(name)
        if origin is None and not log.is_closed:
            return 0, True
        try:
            # Held open, it stays the same file whatever is deleted or renamed between steps.
            source = disk.open(f"{log.path}/{name}")
        except FileNotFoundError:
            if log.is_closed and isinstance(origin, Segment):
                raise
            return 0, True  # Retention or compaction has just taken it.
        # Recovery only needs to know that there was an unfinished cleaning.
        size, earlier = 0 if name.endswith(CLEANED) else source.size(), self._copied.get(name)
        next_offset = origin.next_offset if isinstance(origin, Segment) else self.offset
        start = earlier.size if earlier and earlier.origin is origin else 0
        end = min(size, start + max_bytes)
        with self._writing():
            if not self._is_begun:
                self._target.discard(self._path)
                self._target.make_subdirectory(self._path)
                self._is_begun = True
            copy = disk.open(f"{self._path}/{name}", create=True)
            copy.truncate(start)
        for position in range(start, end, _SLICE_BYTES):
            data = source.read_at(position, min(_SLICE_BYTES, end - position))
            with self._writing():
                copy.append([data])
            yield None
        with self._writing():
            yield from steps.sync_file(copy)
        self._copied[name] = _Copied(origin, end)
        if end == size:
            self.offset = max(self.offset, next_offset)
        return end - start, end == size

    def seal(self) -> Steps[None]:
        """After the last pass over the closed log. From here on the controller may name it."""
        target = self._target
        if self._is_begun:
            with self._writing():
                yield from steps.sync_directory(target.disk, self._path)
                yield from steps.sync_directory(target.disk, target.path)
            target.arrivals.add(self._path)

    def discard(self) -> None:
        if self._is_begun:
            self._target.discard(self._path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._target.refusal(error) from None
