"""The seam between the log and the file system. Failures are `OSError`s."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Bytes = bytes | bytearray | memoryview


class File(Protocol):
    """An open file. It closes when its last holder lets go, so a reader can outlive a deletion."""

    @property
    def descriptor(self) -> int | None:
        """For sendfile, where there is one."""

    def size(self) -> int: ...

    def append(self, chunks: Sequence[Bytes]) -> None:
        """Write all of it or raise. After a failure, part of it may be there."""

    def read_at(self, position: int, size: int) -> bytes:
        """Shorter than `size` only at the end of the file."""

    def is_cached(self, position: int, size: int) -> bool:
        """Whether a read would probably not wait for the disk. True where one cannot tell."""

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None:
        """Make the content durable. Its name takes `Disk.sync_directory`."""


class DiskSpace(NamedTuple):
    total_bytes: int
    usable_bytes: int


class Disk(Protocol):
    def open(self, path: str, *, create: bool = False) -> File: ...

    def size(self, path: str) -> int: ...

    def rename(self, source: str, target: str) -> None:
        """Atomic; a file at `target` is replaced."""

    def remove(self, path: str) -> None:
        """Remove a file, or a directory with all that it holds."""

    def list(self, directory: str) -> Sequence[str]:
        """The names in a directory, sorted."""

    def make_directory(self, path: str) -> None:
        """With its parents; one that exists is left alone."""

    def sync_directory(self, path: str) -> None: ...

    def lock(self, path: str) -> File:
        """Lock out other brokers for as long as the result is held, or raise `BlockingIOError`."""

    def space(self, path: str) -> DiskSpace: ...


class FileRegion:
    """A stretch of a file on its way to a socket. It keeps the file open."""

    __slots__ = ("__weakref__", "file", "position", "size")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file = file
        self.position = position
        self.size = size

    def __len__(self) -> int:
        return self.size

    def read(self) -> bytes:
        return self.file.read_at(self.position, self.size)
