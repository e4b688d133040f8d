"""An LRU cache of open segment files, which bounds descriptors for any number of partitions."""

from collections import OrderedDict
from weakref import WeakSet

from wirebroker.host.disk import Disk, File, FileRegion

MIN_REGION_BYTES = 64 * 1024  # Below this size, copying is cheaper than an extra system call.


class OpenFileCache:
    """Caches at most `capacity` files. Unsent file regions may keep as many more open."""

    def __init__(self, disk: Disk, capacity: int) -> None:
        self._disk = disk
        self._capacity = capacity
        self._files: OrderedDict[str, File] = OrderedDict()
        self._regions: WeakSet[FileRegion] = WeakSet()

    def get(self, path: str, *, create: bool = False) -> File:
        file = self._files.get(path)
        if file is not None:
            self._files.move_to_end(path)
            return file
        if len(self._files) >= self._capacity:
            self._files.popitem(last=False)
        file = self._files[path] = self._disk.open(path, create=create)
        return file

    def evict(self, path: str) -> None:
        """Drop a cached file. Call it before the path is reused for another file."""
        self._files.pop(path, None)

    def read_for_send(self, path: str, position: int, size: int) -> bytes | FileRegion:
        """Return a region for zero-copy transfer, or bytes if it is small or too many are open."""
        if size < MIN_REGION_BYTES or len(self._regions) >= self._capacity:
            return self.get(path).read_at(position, size)
        region = FileRegion(self.get(path), position, size)
        self._regions.add(region)
        return region
