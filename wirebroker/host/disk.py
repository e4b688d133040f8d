"""The file system interface that logs use. Failures are raised as `OSError`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Bytes = bytes | bytearray | memoryview


class File(Protocol):
    """An open file. It closes with its last reference, so reads can continue after deletion."""

    @property
    def descriptor(self) -> int | None:
        """The file descriptor for sendfile, or None if there is none."""

    def size(self) -> int: ...

    def append(self, chunks: Sequence[Bytes]) -> None:
        """Write every chunk or raise. A failure may leave a partial write."""

    def read_at(self, position: int, size: int) -> bytes:
        """Return `size` bytes, or fewer only at the end of the file."""

    def is_cached(self, position: int, size: int) -> bool:
        """Whether the range is probably in the page cache. True if that cannot be determined."""

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None:
        """Fsync the content. A durable directory entry also needs `Disk.sync_directory`."""


class DiskSpace(NamedTuple):
    total_bytes: int
    usable_bytes: int


class Disk(Protocol):
    @property
    def can_sync_file_system(self) -> bool: ...

    def open(self, path: str, *, create: bool = False) -> File: ...

    def size(self, path: str) -> int: ...

    def rename(self, source: str, target: str) -> None:
        """Rename atomically, replacing any file at `target`."""

    def remove(self, path: str) -> None:
        """Remove a file, or a directory and its contents."""

    def list(self, directory: str) -> Sequence[str]:
        """The names in a directory, sorted."""

    def make_directory(self, path: str) -> None:
        """Create a directory and its parents. Does nothing if it exists."""

    def sync_directory(self, path: str) -> None: ...

    def sync_file_system(self, path: str) -> None:
        """Fsync every file and directory of the file system that holds `path`."""

    def lock(self, path: str) -> File:
        """Lock exclusively while the result is referenced, or raise `BlockingIOError`."""

    def space(self, path: str) -> DiskSpace: ...


class FileRegion:
    """A byte range of a file, for zero-copy transfer to a socket. It keeps the file open."""

    __slots__ = ("__weakref__", "file", "position", "size")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file = file
        self.position = position
        self.size = size

    def __len__(self) -> int:
        return self.size

    def read(self) -> bytes:
        return self.file.read_at(self.position, self.size)
