"""A segment's offset index, time index and transaction index.

An index is held in memory as one array per column, and on disk as big-endian rows.
"""

import sys
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from crc32c import crc32c

from wirebroker.host.disk import Disk, File


class IndexKind(NamedTuple):
    suffix: str
    columns: str  # An `array` type code for each column.


# A batch's last offset, relative to the segment's base offset, and its file position.
OFFSET_INDEX = IndexKind(".index", "ii")
# The maximum timestamp so far, and the relative offset that has it.
TIME_INDEX = IndexKind(".timeindex", "qi")
# An aborted transaction: version, producer id, first offset, marker offset, last stable offset.
TRANSACTION_INDEX = IndexKind(".txnindex", "hqqqq")
INDEX_KINDS = (OFFSET_INDEX, TIME_INDEX, TRANSACTION_INDEX)
MAX_INDEX_ENTRY_BYTES = 12  # The larger entry of the two indexes that segment.index.bytes limits.


class SavedIndex(NamedTuple):
    """The row count and CRC of an index file. The checkpoint stores it: the format has no CRC."""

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
        """A faster `add` for the offset and time indexes, which are on the append path."""
        self.columns[0].append(first)
        self.columns[1].append(second)

    def save(self, disk: Disk, stem: str) -> File:
        """Append the new rows to the file. Rows already saved stay valid if this write fails."""
        rows, width = self.saved.rows, self.row_bytes
        data = bytearray((len(self) - rows) * width)
        for column, positions in self._byte_positions():
            native = column[rows:].tobytes()
            for byte, position in enumerate(positions):
                data[position::width] = native[byte :: column.itemsize]
        file = disk.open(stem + self.kind.suffix, create=True)
        file.truncate(rows * width)
        file.append([data])
        self.saved = SavedIndex(len(self), crc32c(data, self.saved.crc))
        return file

    @classmethod
    def load(cls, kind: IndexKind, disk: Disk, stem: str, saved: SavedIndex) -> "Index | None":
        """Returns None if the file is missing or corrupt."""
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
        for column, positions in index._byte_positions():
            native = bytearray(saved.rows * column.itemsize)
            for byte, position in enumerate(positions):
                native[byte :: column.itemsize] = data[position::width]
            column.frombytes(native)
        index.saved = saved
        return index

    def _byte_positions(self) -> "Iterator[tuple[array[int], range]]":
        """Each column's byte positions in a row, so that strided copies can replace a row loop."""
        start = 0
        for column in self.columns:
            positions = range(start, start + column.itemsize)
            yield column, positions[::-1] if sys.byteorder == "little" else positions
            start += column.itemsize
