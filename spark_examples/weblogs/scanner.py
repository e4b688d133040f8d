"""The lines that have not been shipped yet, from all the files of some logs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from spark_examples.weblogs.logfile import READ_ERRORS, Line, LogFile, Rewritten
from spark_examples.weblogs.ordering import by_time
from spark_examples.weblogs.positions import Position, PositionStore, share_prefix
from spark_examples.weblogs.rotation import MatchedFile, find_files, is_unchanging

log = logging.getLogger(__name__)


class Scanner:
    """Keeps no file open between scans: whatever has changed is recognised again by its content."""

    def __init__(
        self,
        patterns: Sequence[str],
        store: PositionStore,
        *,
        is_following: bool,
        on_unreadable: Callable[[Path, str], None],
    ) -> None:
        self._patterns = patterns
        self._store = store
        self._is_following = is_following
        self._on_unreadable = on_unreadable
        self._seen: dict[Path, tuple[int, ...]] = {}
        self._held: dict[Path, Position] = {}  # What each file was last found to continue.
        self.has_more = False  # Whether the last scan left a file for the next.

    def scan(self) -> Iterator[Line]:
        """The caller must advance each file past its lines before the next scan."""
        self.has_more = False
        files = find_files(self._patterns, self._store)
        self._seen = {f.path: f.version for f in files if self._seen.get(f.path) == f.version}
        self._held = {path: self._held[path] for path in self._held.keys() & self._seen.keys()}
        with ExitStack() as opened:
            reading: list[tuple[LogFile, MatchedFile]] = []
            for found in files:
                if found.path in self._seen:
                    continue
                try:
                    file = opened.enter_context(closing(LogFile(found.path)))
                    if file.head and any(share_prefix(file.head, f.head) for f, _ in reading):
                        self.has_more = True  # Perhaps a copy. The other's position will tell.
                        continue
                    is_taken = self._resume_file(file, found)
                    if any(file.position is other.position for other, _ in reading):
                        self.has_more = True  # They began alike. Once one has moved on, they part.
                        continue
                    self._seen[found.path], self._held[found.path] = found.version, file.position
                    if is_taken:
                        reading.append((file, found))
                    else:
                        file.close()
                except READ_ERRORS as error:
                    self._give_up(found, error)
            self._warn_of_removed([file for file, _ in reading if not file.position.offset])
            yield from by_time(self._lines(file, found) for file, found in reading)

    def _resume_file(self, file: LogFile, found: MatchedFile) -> bool:
        if not file.head or not file.resume(self._store.positions):
            return False
        return file.position.offset > 0 or not found.is_history

    def _warn_of_removed(self, new_files: Sequence[LogFile]) -> None:
        for file in new_files:
            earlier = [each for each in self._store.positions if each.path == file.label.decode()]
            if earlier and earlier[-1] not in self._held.values():
                log.warning(
                    "%s is a new file, and the one before it was not found: any lines that it got "
                    "after its first %s are not shipped. Name it, if it is elsewhere.",
                    *(file.path, f"{earlier[-1].lines:,}"),
                )

    def _lines(self, file: LogFile, found: MatchedFile) -> Iterator[Line]:
        def is_complete() -> bool:
            is_final = file.is_gzip or found.is_settled
            return is_final or (not self._is_following and is_unchanging(found))

        try:
            lines = file.lines(is_complete=is_complete)
            if not file.position.offset and (first := next(lines, None)):
                self._store.positions.append(file.position)
                yield first
            yield from lines
        except READ_ERRORS as error:
            self._give_up(found, error)

    def _give_up(self, found: MatchedFile, error: Exception) -> None:
        if isinstance(error, Rewritten | FileNotFoundError):  # Rotated just now.
            self._seen.pop(found.path, None)
            self.has_more = True
            return
        self._seen[found.path] = found.version
        may_be_growing = isinstance(error, EOFError) and self._is_following and not found.is_settled
        if not may_be_growing and not found.is_history:
            self._on_unreadable(found.path, getattr(error, "strerror", None) or str(error))
