"""Future log: a copy of a live log's files in another log directory, made to move a replica."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.compaction.swap import CLEANED_SUFFIX
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, SegmentSummary, parse_file_name
from wirebroker.log.steps import Steps

_CHUNK_BYTES = 256 * 1024

# Identifies a source file's content. While it is the same object, the file can only grow. The name
# is not enough, since compaction reuses names. None means the file may be rewritten at any time.
SourceIdentity = Segment | SegmentSummary | None


class _CopiedFile(NamedTuple):
    identity: SourceIdentity
    size: int


class FutureLog:
    """Raises the target's I/O errors as `ApiError`, and the source's as `OSError`."""

    def __init__(self, log: Log, target: LogDirectory) -> None:
        self.offset = log.start_offset  # Records below this offset have been copied.
        self._log = log
        self._target = target
        self._path = target.future_path_of(log.partition, log.topic_id)
        self._copied: dict[str, _CopiedFile] = {}
        self._is_started = False

    @property
    def size(self) -> int:
        return sum(copied.size for name, copied in self._copied.items() if name.endswith(SUFFIX))

    def outdated_files(self) -> Steps[list[str]]:
        """Return the files to copy next. Rewritable files are copied once the log is closed."""
        log, disk = self._log, self._target.disk
        names = disk.list(log.path) if log.segments else ()
        for name in sorted(self._copied.keys() - names):
            with self._writing():
                disk.remove(f"{self._path}/{name}")
            del self._copied[name]
            yield None
        outdated = []
        for name in names:
            identity, copied = self._identity_of(name), self._copied.get(name)
            if identity is None:
                is_outdated = log.is_closed and not name.endswith(steps.TEMPORARY_SUFFIX)
            else:
                is_outdated = copied is None or copied.identity is not identity
                is_outdated |= bool(
                    copied and isinstance(identity, Segment) and copied.size < identity.size
                )
            if is_outdated:
                outdated.append(name)
        return outdated

    def _identity_of(self, name: str) -> SourceIdentity:
        if (parts := parse_file_name(name)) is None:
            return None
        offset, suffix = parts
        segment = self._log.segment_at(offset)
        if segment is None or suffix == SUFFIX:
            return segment
        is_immutable = segment.has_saved_indexes and segment is not self._log.segments[-1]
        return segment.summary if is_immutable and suffix.count(".") == 1 else None

    def copy_file(self, name: str, max_bytes: int) -> Steps[tuple[int, bool]]:
        """Copy more of one file. Returns the bytes copied, and whether the copy has caught up."""
        log, disk, identity = self._log, self._target.disk, self._identity_of(name)
        if identity is None and not log.is_closed:
            return 0, True
        try:
            # An open handle is unaffected by deletions and renames between steps.
            source = disk.open(f"{log.path}/{name}")
        except FileNotFoundError:
            if log.is_closed and isinstance(identity, Segment):
                raise
            return 0, True  # Retention or compaction just removed it.
        # Recovery needs only the existence of a .cleaned file, not its content.
        size, previous = (
            0 if name.endswith(CLEANED_SUFFIX) else source.size(),
            self._copied.get(name),
        )
        next_offset = identity.next_offset if isinstance(identity, Segment) else self.offset
        start = previous.size if previous and previous.identity is identity else 0
        end = min(size, start + max_bytes)
        with self._writing():
            if not self._is_started:
                self._target.mark_deleted(self._path)
                self._target.make_subdirectory(self._path)
                self._is_started = True
            copy = disk.open(f"{self._path}/{name}", create=True)
            copy.truncate(start)
        for position in range(start, end, _CHUNK_BYTES):
            data = source.read_at(position, min(_CHUNK_BYTES, end - position))
            with self._writing():
                copy.append([data])
            yield None
        with self._writing():
            yield from steps.sync_file(copy)
        self._copied[name] = _CopiedFile(identity, end)
        if end == size:
            self.offset = max(self.offset, next_offset)
        return end - start, end == size

    def finish(self) -> Steps[None]:
        """Make the copy durable after the last pass. The controller may then assign it."""
        target = self._target
        if self._is_started:
            with self._writing():
                yield from steps.sync_directory(target.disk, self._path)
                yield from steps.sync_directory(target.disk, target.path)
            target.future_paths.add(self._path)

    def discard(self) -> None:
        if self._is_started:
            self._target.mark_deleted(self._path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._target.storage_error(error) from None
