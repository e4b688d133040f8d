# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Iteration over a batch's records, which is the only per-record work that a broker does.

The build compiles this file with the C types in walk.pxd; without a compiler it runs as plain
Python. Both must behave the same, so no value may exceed 64 bits and every read has an explicit
bounds check.
"""

from wirebroker.host.disk import Bytes


class MalformedRecord(Exception):
    """A record whose length fields are inconsistent."""


class RecordCursor:
    """Iterates over uncompressed records without allocating an object per record.

    A record consists of its size, an unused attributes byte, a timestamp delta, an offset delta, a
    key, a value and headers. Numbers are zigzag varints, and a size of -1 means null.
    """

    def __init__(self, records: Bytes) -> None:
        self._data = records
        self._total = len(records)
        self._limit = 0
        self.start = self.end = self.size = 0
        self.timestamp_delta = 0
        self.offset_delta = 0
        # Start of the key, value and headers, which do not depend on the deltas.
        self.content_start = 0
        self.key_start = self.key_size = 0
        self.value_start = self.value_size = 0

    def advance(self) -> bool:
        """Move to the next record. Returns False at the end."""
        if self.end == self._total:
            return False
        self.start = self.end
        self._limit = self._total
        self.size = self._varint(32)
        if self.size < 1 or self.size > self._total - self.end:
            raise MalformedRecord("a record's size does not fit its batch")
        self._limit = self.end + self.size
        self.end += 1
        self.timestamp_delta = self._varint(64)
        self.offset_delta = self._varint(32)
        self.content_start = self.end
        self.key_size = self._varint(32)
        self.key_start = self._skip(self.key_size)
        self.value_size = self._varint(32)
        self.value_start = self._skip(self.value_size)
        headers = self._varint(32)
        if headers < 0:
            raise MalformedRecord("a record has a negative number of headers")
        while headers:
            size = self._varint(32)
            if size < 0:
                raise MalformedRecord("a header has a null key")
            self._skip(size)
            self._skip(self._varint(32))
            headers -= 1
        if self.end != self._limit:
            raise MalformedRecord("a record is shorter than its size says")
        return True

    def seek(self, timestamp_delta: int, offset_delta: int) -> bool:
        """Move to the next record with at least both deltas. Returns False if there is none."""
        while self.advance():
            if self.timestamp_delta >= timestamp_delta and self.offset_delta >= offset_delta:
                return True
        return False

    def _skip(self, size: int) -> int:
        start = self.end
        if size > self._limit - start:
            raise MalformedRecord("a key, value or header runs past the end of its record")
        if size > 0:
            self.end += size
        return start

    def _varint(self, bits: int) -> int:
        if self.end < self._limit:  # Most are one byte.
            half = self._data[self.end]
            if half < 0x80:
                self.end += 1
                return -(half >> 1) - 1 if half & 1 else half >> 1
        return self._long_varint(bits)

    def _long_varint(self, bits: int) -> int:
        zigzag = 0
        shift = 0
        byte = 0x80
        while byte & 0x80:
            if shift >= bits:
                raise MalformedRecord("a varint is too long")
            if self.end >= self._limit:
                raise MalformedRecord("a record ends in the middle of a number")
            byte = self._data[self.end]
            self.end += 1
            group = byte & 0x7F
            if bits - shift < 7:
                group &= (1 << (bits - shift)) - 1
            zigzag |= group << shift
            shift += 7
        half = zigzag >> 1
        return -half - 1 if zigzag & 1 else half


def scan_records(records: Bytes) -> tuple[int, int, int, int, bool, bool]:
    """Summarize a batch's records for validation.

    Returns the record count, the minimum and maximum timestamp delta, the largest record size,
    whether all records have keys, and whether the offset deltas count up from zero.
    """
    cursor = RecordCursor(records)
    count = earliest = latest = largest = 0
    all_keyed = in_order = True
    while cursor.advance():
        if count == 0 or cursor.timestamp_delta < earliest:
            earliest = cursor.timestamp_delta
        if count == 0 or cursor.timestamp_delta > latest:
            latest = cursor.timestamp_delta
        if cursor.size > largest:
            largest = cursor.size
        if cursor.key_size < 0:
            all_keyed = False
        if cursor.offset_delta != count:
            in_order = False
        count += 1
    return count, earliest, latest, largest, all_keyed, in_order
