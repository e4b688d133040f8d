"""The segment files that a broker holds open, however many partitions it has."""

from collections import OrderedDict
from weakref import WeakSet

from wirebroker.host.disk import Disk, File, FileRegion

MIN_REGION_BYTES = 64 * 1024  # Below this, a copy costs less than one more system call.


class OpenFiles:
    """At most `capacity` files in the cache, and as many again kept open by unsent regions."""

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

    def forget(self, path: str) -> None:
        """Call it before the path comes to mean another file."""
        self._files.pop(path, None)

    def for_sending(self, path: str, position: int, size: int) -> bytes | FileRegion:
        region = FileRegion(self.get(path), position, size)
        if size < MIN_REGION_BYTES or len(self._regions) >= self._capacity:
            return region.read()
        self._regions.add(region)
        return region
