"""The machine's own file system."""

import fcntl
import os
import shutil
from collections.abc import Sequence

from wirebroker.host.disk import Bytes, Space

_sync_data = getattr(os, "fdatasync", os.fsync)
_WITHOUT_WAITING = getattr(os, "RWF_NOWAIT", 0)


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
        if written < sum(map(len, chunks)):
            # A short write does not say why. The next one does, or finishes the job.
            rest = memoryview(b"".join(chunks))[written:]
            while rest:
                rest = rest[os.write(self.descriptor, rest) :]

    def read_at(self, position: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, position)

    def is_cached(self, position: int, size: int) -> bool:
        if _WITHOUT_WAITING:
            try:
                for probed in (position, position + size - 1):
                    os.preadv(self.descriptor, [bytearray(1)], probed, _WITHOUT_WAITING)
            except OSError as error:
                return not isinstance(error, BlockingIOError)
        return True

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        _sync_data(self.descriptor)


class RealDisk:
    def open(self, path: str, *, create: bool = False) -> RealFile:
        return RealFile(
            os.open(path, os.O_RDWR | os.O_APPEND | (os.O_CREAT if create else 0), 0o666)
        )

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def rename(self, source: str, target: str) -> None:
        os.replace(source, target)

    def remove(self, path: str) -> None:
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)

    def list(self, directory: str) -> Sequence[str]:
        return sorted(os.listdir(directory))

    def make_directory(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def sync_directory(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def lock(self, path: str) -> RealFile:
        file = self.open(path, create=True)
        fcntl.flock(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file

    def space(self, path: str) -> Space:
        usage = shutil.disk_usage(path)
        return Space(usage.total, usage.free)
