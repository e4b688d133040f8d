"""`Disk` and `File` on the real file system."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib import import_module

from wirebroker.host.disk import Bytes, DiskSpace, File

_IS_POSIX = hasattr(os, "pread")
if _IS_POSIX:
    import fcntl
else:
    from wirebroker.host.real.windows_files import WindowsFile, WindowsFiles

_FULL_SYNC = getattr(fcntl, "F_FULLFSYNC", 0) if _IS_POSIX else 0
_FULL_SYNC_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)
_RWF_NOWAIT = getattr(os, "RWF_NOWAIT", 0)


def _sync_fully(descriptor: int) -> None:
    """Use F_FULLFSYNC: on macOS, plain fsync leaves the data in the drive's cache."""
    try:
        fcntl.fcntl(descriptor, _FULL_SYNC)
    except OSError as error:
        if error.errno not in _FULL_SYNC_UNSUPPORTED:  # Some file systems do not support it.
            raise
        os.fsync(descriptor)


_sync_data = _sync_fully if _FULL_SYNC else getattr(os, "fdatasync", os.fsync)


class RealFile:
    __slots__ = ("descriptor",)

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __del__(self) -> None:
        os.close(self.descriptor)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def append(self, chunks: Sequence[Bytes]) -> None:
        written = os.writev(self.descriptor, chunks)
        size = 0
        for chunk in chunks:
            size += len(chunk)
        if written < size:
            # A short write reports no error. The next write either raises or makes progress.
            rest = memoryview(b"".join(chunks))[written:]
            while rest:
                rest = rest[os.write(self.descriptor, rest) :]

    def read_at(self, position: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, position)

    def is_cached(self, position: int, size: int) -> bool:
        if _RWF_NOWAIT:
            try:
                for probed in (position, position + size - 1):
                    os.preadv(self.descriptor, [bytearray(1)], probed, _RWF_NOWAIT)
            except OSError as error:
                return not isinstance(error, BlockingIOError)
        return True

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        _sync_data(self.descriptor)


def open_read_only(path: str) -> File:
    if not _IS_POSIX:
        return WindowsFile(path, os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    # Without O_NONBLOCK, opening a named pipe would block forever.
    return RealFile(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


class RealDisk:
    def __init__(self) -> None:
        self._windows = None if _IS_POSIX else WindowsFiles()

    @property
    def can_sync_file_system(self) -> bool:
        """Only Linux has syncfs, and before 5.8 it did not report write errors."""
        if sys.platform != "linux":
            return False
        return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 8]

    def open(self, path: str, *, create: bool = False) -> File:
        if self._windows:
            return self._windows.open(path, create=create)
        return RealFile(
            os.open(path, os.O_RDWR | os.O_APPEND | (os.O_CREAT if create else 0), 0o666)
        )

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def rename(self, source: str, target: str) -> None:
        if self._windows:
            self._windows.rename(source, target)
        else:
            os.replace(source, target)

    def remove(self, path: str) -> None:
        if self._windows:
            self._windows.remove(path)
        elif os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)

    def list(self, directory: str) -> Sequence[str]:
        return sorted(os.listdir(directory))

    def make_directory(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def sync_directory(self, path: str) -> None:
        if self._windows:
            os.stat(path)  # Windows cannot open a directory, and NTFS journals its entries.
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            (_sync_fully if _FULL_SYNC else os.fsync)(descriptor)
        finally:
            os.close(descriptor)

    def sync_file_system(self, path: str) -> None:
        import ctypes  # The standard library does not wrap syncfs.

        directory = RealFile(os.open(path, os.O_RDONLY))
        if ctypes.CDLL(None, use_errno=True).syncfs(directory.descriptor):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))

    def lock(self, path: str) -> File:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if not self._windows:
            file: File = RealFile(descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        file, msvcrt = WindowsFile(path, descriptor), import_module("msvcrt")
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError:
            raise BlockingIOError(errno.EAGAIN, "it is locked", path) from None
        self._windows.register_directory(os.path.dirname(path))
        return file

    def space(self, path: str) -> DiskSpace:
        usage = shutil.disk_usage(path)
        return DiskSpace(usage.total, usage.free)
