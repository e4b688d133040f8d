"""Files as the log expects them, on a system that has no pread and pins whatever is open.

Windows refuses to rename or remove an open file, or a directory with one in it. So each file is
closed for that moment, and opened again where it then is. One that loses its name while it has
readers lives on as a hard link, until the last of them lets go.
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
    descriptor = None  # It may change, and there is no sendfile to give it to.

    def __init__(self, path: str, handle: int) -> None:
        self.path = path
        self.is_nameless = False
        self._handle = handle
        self._seeking = threading.Lock()
        self._syncing = threading.Lock()  # Apart, so that no append waits for a sync.

    def __del__(self) -> None:
        with suppress(OSError):  # What is left is removed at the next start.
            os.close(self._handle)
            if self.is_nameless:
                os.unlink(self.path)

    def size(self) -> int:
        with self._seeking:
            return os.fstat(self._handle).st_size

    def append(self, chunks: Sequence[Bytes]) -> None:
        rest = memoryview(b"".join(chunks))
        with self._seeking:
            while rest:
                rest = rest[os.write(self._handle, rest) :]

    def read_at(self, position: int, size: int) -> bytes:
        with self._seeking:
            os.lseek(self._handle, position, os.SEEK_SET)
            return os.read(self._handle, size)

    def is_cached(self, position: int, size: int) -> bool:
        return True

    def truncate(self, size: int) -> None:
        with self._seeking:
            os.ftruncate(self._handle, size)

    def sync(self) -> None:
        with self._syncing:
            os.fsync(self._handle)

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Afterwards it is open at whatever `path` has become."""
        with self._syncing, self._seeking:
            os.close(self._handle)
            self._handle = -1
            try:
                yield
            finally:
                self._handle = os.open(self.path, _FLAGS)


class WindowsFiles:
    """Whoever opens a path shares one `WindowsFile`, so that all its handles are known."""

    def __init__(self) -> None:
        self._open: WeakValueDictionary[str, WindowsFile] = WeakValueDictionary()
        self._homes: set[str] = set()
        self._naming = threading.Lock()  # Directories are removed in threads.

    def open(self, path: str, *, create: bool) -> WindowsFile:
        path = os.path.abspath(path)
        with self._naming:
            if (file := self._open.get(path)) is None:
                handle = os.open(path, _FLAGS | (os.O_CREAT if create else 0), 0o666)
                file = self._open[path] = WindowsFile(path, handle)
            return file

    def settle_in(self, directory: str) -> None:
        """Nameless files from below it are kept there. Call it only with the directory's lock."""
        self._homes.add(os.path.abspath(directory))
        for name in filter(_HELD_NAME.fullmatch, os.listdir(directory)):
            with suppress(OSError):
                os.unlink(os.path.join(directory, name))

    def rename(self, source: str, target: str) -> None:
        source, target = os.path.abspath(source), os.path.abspath(target)
        with self._naming, ExitStack() as closed:
            moved, replaced = self._open_under(source), self._open.get(target)
            for file in (*moved, *filter(None, [replaced])):
                closed.enter_context(file.closed())
            with self._kept(replaced):
                os.replace(source, target)
            for file in moved:
                del self._open[file.path]
                file.path = target + file.path.removeprefix(source)
                self._open[file.path] = file

    def remove(self, path: str) -> None:
        with self._naming:
            held = self._open_under(os.path.abspath(path))
            for file in held:
                with file.closed(), self._kept(file):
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
    def _kept(self, file: WindowsFile | None) -> Iterator[None]:
        """For the call that takes the name of a closed file."""
        if file is None:
            yield
            return
        homes = (home for home in self._homes if file.path.startswith(home + os.sep))
        home = max(homes, key=len, default=None) or tempfile.gettempdir()
        kept = os.path.join(home, f"{os.urandom(8).hex()}.held")
        try:
            try:
                os.link(file.path, kept)
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(file.path, kept)
            yield
        except OSError:
            with suppress(OSError):
                os.unlink(kept)
            raise
        del self._open[file.path]
        file.path, file.is_nameless = kept, True
