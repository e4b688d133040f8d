"""A segment's index: columns of numbers in memory, rows of big-endian numbers on disk."""

import sys
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from crc32c import crc32c

from wirebroker.host.disk import Disk, File


class IndexKind(NamedTuple):
    suffix: str
    columns: str  # An `array` type code for each.


OFFSETS = IndexKind(
    ".index", "ii"
)  # A batch's last offset, relative to the segment's; its position.
TIMES = IndexKind(
    ".timeindex", "qi"
)  # The greatest timestamp so far; the relative offset that has it.
ABORTS = IndexKind(".txnindex", "hqqqq")  # Version; producer; first, marker and last stable offset.
KINDS = (OFFSETS, TIMES, ABORTS)
WIDEST_ROW_BYTES = 12  # Of the two indexes that segment.index.bytes limits.


class SavedIndex(NamedTuple):
    """How much of an index is in its file. The format has no checksum, so the checkpoint has it."""

    rows: int = 0
    crc: int = 0


class Index:
    __slots__ = ("columns", "kind", "saved")

    def __init__(self, kind: IndexKind) -> None:
        self.kind = kind
        self.columns = tuple(array(code) for code in kind.columns)
        self.saved = SavedIndex()

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def row_bytes(self) -> int:
        return sum(column.itemsize for column in self.columns)

    def add(self, *row: int) -> None:
        for column, value in zip(self.columns, row, strict=True):
            column.append(value)

    def add_pair(self, first: int, second: int) -> None:
        """As `add`, at a fraction of its cost, for the two indexes that most batches enter."""
        self.columns[0].append(first)
        self.columns[1].append(second)

    def save(self, disk: Disk, stem: str) -> File:
        """Append the new rows. Those already saved stay valid, whatever becomes of this write."""
        rows, width = self.saved.rows, self.row_bytes
        data = bytearray((len(self) - rows) * width)
        for column, places in self._byte_places():
            native = column[rows:].tobytes()
            for byte, place in enumerate(places):
                data[place::width] = native[byte :: column.itemsize]
        file = disk.open(stem + self.kind.suffix, create=True)
        file.truncate(rows * width)
        file.append([data])
        self.saved = SavedIndex(len(self), crc32c(data, self.saved.crc))
        return file

    @classmethod
    def load(cls, kind: IndexKind, disk: Disk, stem: str, saved: SavedIndex) -> "Index | None":
        """None if the file is missing or damaged."""
        index = cls(kind)
        width = index.row_bytes
        try:
            data = (
                disk.open(stem + kind.suffix).read_at(0, saved.rows * width) if saved.rows else b""
            )
        except FileNotFoundError:
            return None
        if len(data) != saved.rows * width or crc32c(data) != saved.crc:
            return None
        for column, places in index._byte_places():
            native = bytearray(saved.rows * column.itemsize)
            for byte, place in enumerate(places):
                native[byte :: column.itemsize] = data[place::width]
            column.frombytes(native)
        index.saved = saved
        return index

    def _byte_places(self) -> "Iterator[tuple[array[int], range]]":
        """For each column, where in a row its bytes go. Strided copies then need no row loop."""
        start = 0
        for column in self.columns:
            places = range(start, start + column.itemsize)
            yield column, places[::-1] if sys.byteorder == "little" else places
            start += column.itemsize
