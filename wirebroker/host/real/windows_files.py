"""POSIX file semantics on Windows, which has no pread and locks open files.

Windows cannot rename or remove an open file, or a directory that contains one. So each file is
closed during the operation and reopened at its new path. A file that is deleted or replaced while
it has readers is kept as a hard link until its last reference is dropped.
"""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from weakref import WeakValueDictionary

from wirebroker.host.disk import Bytes

_FLAGS = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0)
_HELD_NAME = re.compile(r"[0-9a-f]{16}\.held")


class WindowsFile:
    descriptor = None  # The handle can change, and Windows has no sendfile.

    def __init__(self, path: str, handle: int) -> None:
        self.path = path
        self.is_unlinked = False
        self._handle = handle
        self._io_lock = threading.Lock()
        # A separate lock, so that appends do not wait for fsync.
        self._sync_lock = threading.Lock()

    def __del__(self) -> None:
        with suppress(OSError):  # A leftover file is removed at the next startup.
            os.close(self._handle)
            if self.is_unlinked:
                os.unlink(self.path)

    def size(self) -> int:
        with self._io_lock:
            return os.fstat(self._handle).st_size

    def append(self, chunks: Sequence[Bytes]) -> None:
        rest = memoryview(b"".join(chunks))
        with self._io_lock:
            while rest:
                rest = rest[os.write(self._handle, rest) :]

    def read_at(self, position: int, size: int) -> bytes:
        with self._io_lock:
            os.lseek(self._handle, position, os.SEEK_SET)
            return os.read(self._handle, size)

    def is_cached(self, position: int, size: int) -> bool:
        return True

    def truncate(self, size: int) -> None:
        with self._io_lock:
            os.ftruncate(self._handle, size)

    def sync(self) -> None:
        with self._sync_lock:
            os.fsync(self._handle)

    @contextmanager
    def temporarily_closed(self) -> Iterator[None]:
        """Close the file for the duration of the block, then reopen it at the current `path`."""
        with self._sync_lock, self._io_lock:
            os.close(self._handle)
            self._handle = -1
            try:
                yield
            finally:
                self._handle = os.open(self.path, _FLAGS)


class WindowsFiles:
    """Registry of open files. There is one `WindowsFile` per path, so every handle is known."""

    def __init__(self) -> None:
        self._open: WeakValueDictionary[str, WindowsFile] = WeakValueDictionary()
        self._link_directories: set[str] = set()
        self._paths_lock = threading.Lock()  # Directories are removed in threads.

    def open(self, path: str, *, create: bool) -> WindowsFile:
        path = os.path.abspath(path)
        with self._paths_lock:
            if (file := self._open.get(path)) is None:
                handle = os.open(path, _FLAGS | (os.O_CREAT if create else 0), 0o666)
                file = self._open[path] = WindowsFile(path, handle)
            return file

    def register_directory(self, directory: str) -> None:
        """Use `directory` to hold unlinked files from below it. Requires the directory's lock."""
        self._link_directories.add(os.path.abspath(directory))
        for name in filter(_HELD_NAME.fullmatch, os.listdir(directory)):
            with suppress(OSError):
                os.unlink(os.path.join(directory, name))

    def rename(self, source: str, target: str) -> None:
        source, target = os.path.abspath(source), os.path.abspath(target)
        with self._paths_lock, ExitStack() as closed:
            moved, replaced = self._open_under(source), self._open.get(target)
            for file in (*moved, *filter(None, [replaced])):
                closed.enter_context(file.temporarily_closed())
            with self._preserve(replaced):
                os.replace(source, target)
            for file in moved:
                del self._open[file.path]
                file.path = target + file.path.removeprefix(source)
                self._open[file.path] = file

    def remove(self, path: str) -> None:
        with self._paths_lock:
            held = self._open_under(os.path.abspath(path))
            for file in held:
                with file.temporarily_closed(), self._preserve(file):
                    os.unlink(file.path)
        if os.path.isdir(path):
            shutil.rmtree(path)
        elif not held:
            os.unlink(path)

    def _open_under(self, path: str) -> list[WindowsFile]:
        if os.path.isdir(path):
            return [file for name, file in self._open.items() if name.startswith(path + os.sep)]
        return [file] if (file := self._open.get(path)) else []

    @contextmanager
    def _preserve(self, file: WindowsFile | None) -> Iterator[None]:
        """Keep a closed file's content while the block deletes or replaces its path."""
        if file is None:
            yield
            return
        candidates = (
            directory
            for directory in self._link_directories
            if file.path.startswith(directory + os.sep)
        )
        directory = max(candidates, key=len, default=None) or tempfile.gettempdir()
        link_path = os.path.join(directory, f"{os.urandom(8).hex()}.held")
        try:
            try:
                os.link(file.path, link_path)
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(file.path, link_path)
            yield
        except OSError:
            with suppress(OSError):
                os.unlink(link_path)
            raise
        del self._open[file.path]
        file.path, file.is_unlinked = link_path, True
