"""A `Disk` in memory that can be killed, lose power, fill up and fail a sync.

What a power cut spares:
- A file's bytes as of its last sync, unless it has been truncated below them since. Each page after
  that is kept, dropped, zeroed or torn on its own, and the size is any that the file has had.
- A directory's names as of its last sync. Each later creation, rename and removal is kept or lost
  on its own, except that changes to one name keep their order and a rename is atomic.
"""

import errno
import os
import posixpath
import weakref
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from wirebroker.host.disk import DiskSpace

PAGE_BYTES = 64  # Small, so that small batches span several.
_SECTOR_BYTES = 16  # A page tears between two of these.
_TOTAL_BYTES = 2**40


class Fault(Enum):
    KILL = auto()
    POWER_CUT = auto()
    NO_SPACE = auto()  # Until `heal`. The first write to meet it is a short one.
    NO_DESCRIPTORS = auto()  # Until `heal`.
    FAILED_SYNC = auto()  # Once. The dirty pages are dropped, and the next sync succeeds.


class Crash(BaseException):
    """The process is gone: every operation raises this until `restart`."""


def _error(code, path=None):
    return OSError(code, os.strerror(code), *([path] if path else []))


class _Content:
    def __init__(self):
        self.cached = bytearray()
        self.durable = b""
        self.safe_size = 0  # Below this, the two agree.
        self.cut_away = b""  # The longest that it was before a truncation since the last sync.

    def settle(self):
        self.durable, self.safe_size = bytes(self.cached), len(self.cached)
        self.cut_away = b""

    def drop_dirty_pages(self):
        self.cached[:] = self.durable[: len(self.cached)].ljust(len(self.cached), b"\0")
        self.settle()

    def lose_power(self, random):
        old, new, safe = self.durable, self.cached, self.safe_size
        if self.cut_away and random.random() < 0.5:
            old = self.cut_away  # The kernel had written it out unasked.
        if safe == len(old) == len(new):
            self.settle()
            return
        longest = max(len(old), len(new))
        size = random.choice([len(old), len(new), len(new), random.randint(safe, longest)])
        old, new = old.ljust(longest, b"\0"), new + old[len(new) :]
        harm = random.choice([0, 0.1, 0.5, 1])
        self.cached = new[:size]
        for page in range(safe - safe % PAGE_BYTES, size, PAGE_BYTES):
            if random.random() < harm:
                torn_at = random.choice([0, 0, random.randrange(0, PAGE_BYTES, _SECTOR_BYTES)])
                end = min(page + PAGE_BYTES, size)
                start = min(max(page + torn_at, safe), end)
                self.cached[start:end] = random.choice([old[start:end], bytes(end - start)])
        self.settle()


class _Directory:
    def __init__(self):
        self.cached = {}
        self.durable = {}


@dataclass
class _NameChange:
    edits: dict  # From a directory and a name to what that now means, or None.
    directories: set  # A sync of any makes it last, since it is atomic. A failed sync never will.


class FakeFile:
    descriptor = None

    def __init__(self, disk, content, path):
        self._disk, self._content, self._path, self._life = disk, content, path, disk.life

    def size(self):
        self._disk.check_alive(self._life)
        return len(self._content.cached)

    def append(self, chunks):
        disk, data = self._disk, b"".join(chunks)
        disk.check_alive(self._life)

        def write_part():
            self._content.cached += data[: disk.random.randrange(len(data) or 1)]

        disk.count("append", self._path, interrupted=write_part)
        if disk.fault is Fault.NO_SPACE and data:
            if not disk.refusals:
                write_part()
            raise disk.refuse(errno.ENOSPC)
        self._content.cached += data

    def is_cached(self, position, size):
        return True

    def read_at(self, position, size):
        disk = self._disk
        disk.check_alive(self._life)
        disk.check_unbroken(self._path)
        data = bytes(self._content.cached[position : position + size])
        disk.bytes_read[self._path] += len(data)
        disk.largest_read = max(disk.largest_read, size)
        return data

    def truncate(self, size):
        self._disk.check_alive(self._life)
        self._disk.count("truncate", self._path)
        content = self._content
        if size < len(content.cached) > len(content.cut_away):
            content.cut_away = bytes(content.cached)
        content.cached[size:] = bytes(max(size - len(content.cached), 0))
        content.safe_size = min(content.safe_size, size)

    def sync(self):
        self._disk.check_alive(self._life)
        self._disk.count("sync", self._path)
        if self._disk.fault is Fault.FAILED_SYNC:
            self._content.drop_dirty_pages()
            raise self._disk.refuse(errno.EIO)
        self._content.settle()


class FakeDisk:
    """Paths are absolute. Every call but a read or a question of size counts as an operation."""

    can_sync_file_system = True

    def __init__(self, seed=0):
        self.random = Random(seed)
        self.operations = []  # The name and the path of each.
        self.bytes_read = Counter()  # By the path that the file was opened with.
        self.largest_read = 0
        self.fault = None  # The one in force.
        self.refusals = 0  # How many operations the latest fault has failed.
        self.broken_path = None  # Until `restart`, all I/O at or under it fails with EIO.
        self.life = 0
        self._planned = None
        self._root = _Directory()
        self._changes = []
        self._locks = weakref.WeakValueDictionary()

    def plan(self, fault, after=0):
        """Let that many operations pass; the fault begins with the next."""
        self._planned, self.refusals = (fault, len(self.operations) + after), 0

    def heal(self):
        self.fault = self._planned = None

    def restart(self, *, power_cut=False):
        """For the next process. The last one's files and locks are dead, and any fault is over."""
        if power_cut or self.fault is Fault.POWER_CUT:
            self._commit(lambda change: self.random.random() < 0.5)
            self._changes.clear()
            self._lose_power(self._root)
        self.life += 1
        self.broken_path = None
        self._locks.clear()
        self.heal()

    def check_alive(self, life=None):
        if self.fault in (Fault.KILL, Fault.POWER_CUT) or life not in (None, self.life):
            raise Crash

    def count(self, name, path, interrupted=lambda: None):
        self.check_alive()
        if self._planned and self._planned[1] == len(self.operations):
            self.fault, self._planned = self._planned[0], None
            if self.fault in (Fault.KILL, Fault.POWER_CUT):
                interrupted()
                raise Crash
        self.check_unbroken(path)
        self.operations.append((name, path))

    def check_unbroken(self, path):
        if self.broken_path and f"{path}/".startswith(f"{self.broken_path}/"):
            raise _error(errno.EIO, path)

    def refuse(self, code, path=None):
        self.refusals += 1
        if self.fault is Fault.FAILED_SYNC:
            self.fault = None
        return _error(code, path)

    def open(self, path, *, create=False):
        self._count_opening("open", path)
        parent, name = self._place(path)
        if create and name not in parent.cached:
            self._create(parent, name, _Content(), path)
        return FakeFile(self, self._find(path, _Content), path)

    def size(self, path):
        self.check_alive()
        self.check_unbroken(path)
        return len(self._find(path, _Content).cached)

    def rename(self, source, target):
        self.count("rename", source)
        node, (parent, name) = self._find(source), self._place(target)
        replaced = parent.cached.get(name, node)
        if type(replaced) is not type(node):
            raise _error(errno.EISDIR if isinstance(node, _Content) else errno.ENOTDIR, target)
        if isinstance(replaced, _Directory) and replaced is not node and replaced.cached:
            raise _error(errno.ENOTEMPTY, target)
        self._change({self._place(source): None, (parent, name): node})

    def remove(self, path):
        node = self._find(path) if self.exists(path) else None
        for name in sorted(node.cached) if isinstance(node, _Directory) else ():
            self.remove(f"{path}/{name}")
        self.count("remove", path)
        self._find(path)
        self._change({self._place(path): None})

    def list(self, directory):
        self._count_opening("list", directory)
        return sorted(self._find(directory, _Directory).cached)

    def make_directory(self, path):
        if not self.exists(posixpath.dirname(path)):
            self.make_directory(posixpath.dirname(path))
        self.count("make_directory", path)
        if not self.exists(path):
            self._create(*self._place(path), _Directory(), path)

    def sync_directory(self, path):
        self._count_opening("sync_directory", path)
        directory = self._find(path, _Directory)
        if self.fault is Fault.FAILED_SYNC:
            for change in self._changes:
                change.directories.discard(directory)
            raise self.refuse(errno.EIO)
        self._commit(lambda change: directory in change.directories)

    def sync_file_system(self, path):
        self._count_opening("sync_file_system", path)
        files = [self._find(each) for each in self.contents()]
        if self.fault is Fault.FAILED_SYNC:
            for content in files:
                content.drop_dirty_pages()
            for change in self._changes:
                change.directories.clear()
            raise self.refuse(errno.EIO)
        for content in files:
            content.settle()
        self._commit(lambda change: change.directories)

    def lock(self, path):
        if path in self._locks:
            raise _error(errno.EWOULDBLOCK, path)
        file = self._locks[path] = self.open(path, create=True)
        return file

    def space(self, path):
        used = sum(map(len, self.contents().values()))
        return DiskSpace(_TOTAL_BYTES, 0 if self.fault is Fault.NO_SPACE else _TOTAL_BYTES - used)

    def exists(self, path):
        try:
            self._find(path)
        except FileNotFoundError:
            return False
        return True

    def contents(self, path=""):
        """Every file at or under `path`, by its path. Not counted as an operation or a read."""
        node = self._find(path)
        if isinstance(node, _Content):
            return {path: bytes(node.cached)}
        below = (self.contents(f"{path}/{name}") for name in sorted(node.cached))
        return {path: content for files in below for path, content in files.items()}

    def overwrite(self, path, data):
        """Damage a file behind the process's back, durably."""
        content = self._find(path, _Content)
        content.cached[:] = data
        content.settle()

    def _count_opening(self, name, path):
        self.count(name, path)
        if self.fault is Fault.NO_DESCRIPTORS:
            raise self.refuse(errno.EMFILE, path)

    def _find(self, path, kind=object):
        node = self._root
        for name in filter(None, posixpath.normpath(path or "/").split("/")):
            if not isinstance(node, _Directory):
                raise _error(errno.ENOTDIR, path)
            if (node := node.cached.get(name)) is None:
                raise _error(errno.ENOENT, path)
        if not isinstance(node, kind):
            raise _error(errno.EISDIR if kind is _Content else errno.ENOTDIR, path)
        return node

    def _place(self, path):
        return self._find(posixpath.dirname(path), _Directory), posixpath.basename(path)

    def _create(self, parent, name, node, path):
        if self.fault is Fault.NO_SPACE:
            raise self.refuse(errno.ENOSPC, path)
        self._change({(parent, name): node})

    def _change(self, edits):
        _edit_names(edits, "cached")
        self._changes.append(_NameChange(edits, {directory for directory, _ in edits}))

    def _commit(self, is_chosen):
        """Make the chosen changes durable, with the earlier changes to the same names."""
        names, kept, left = set(), [], []
        for change in reversed(self._changes):
            if is_chosen(change) or not names.isdisjoint(change.edits):
                names.update(change.edits)
                kept.append(change)
            else:
                left.append(change)
        for change in reversed(kept):
            _edit_names(change.edits, "durable")
        self._changes = left[::-1]

    def _lose_power(self, node):
        if isinstance(node, _Content):
            node.lose_power(self.random)
        else:
            node.cached = dict(node.durable)
            for name in sorted(node.cached):
                self._lose_power(node.cached[name])


def _edit_names(edits, view):
    for (directory, name), node in edits.items():
        if node is None:
            getattr(directory, view).pop(name, None)
        else:
            getattr(directory, view)[name] = node
