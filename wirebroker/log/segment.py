"""A log segment (Kafka's LogSegment): a file of batches named for its base offset, and indexes."""

import logging
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wirebroker.host.disk import File
from wirebroker.log.directory import LogDirectory
from wirebroker.log.index import (
    INDEX_KINDS,
    OFFSET_INDEX,
    TIME_INDEX,
    TRANSACTION_INDEX,
    Index,
    SavedIndex,
)
from wirebroker.log.scan import CorruptBatch, scan_batches, scan_headers
from wirebroker.records.batch import NO_TIMESTAMP, Batch, BatchHeader

logger = logging.getLogger("wirebroker.log")

SUFFIX = ".log"
_OFFSET_NAME = re.compile(r"([0-9]{20})(\..+)")
MAX_RELATIVE_OFFSET = 2**31 - 1
_REBUILT_INDEX_INTERVAL_BYTES = 4096
_RECENT_BATCHES = 8


def file_stem(partition_path: str, offset: int) -> str:
    return f"{partition_path}/{offset:020d}"


def parse_file_name(name: str) -> tuple[int, str] | None:
    """Return the offset and suffix of a file name, or None if it is not named for an offset."""
    match = _OFFSET_NAME.fullmatch(name)
    return (int(match[1]), match[2]) if match else None


class SegmentSummary(NamedTuple):
    """A segment's checkpointed state, which lets it be opened without reading it."""

    base_offset: int
    next_offset: int
    size: int
    first_timestamp: int
    max_timestamp: int
    max_timestamp_offset: int
    written_ms: int
    offsets: SavedIndex
    times: SavedIndex
    aborts: SavedIndex


class Segment:
    """Only the last (active) segment grows. Each starts at the offset where the previous ends."""

    def __init__(self, directory: LogDirectory, stem: str, base_offset: int, now_ms: int) -> None:
        self._directory = directory
        self.stem = stem
        self.path = stem + SUFFIX
        self.base_offset = self.next_offset = self.max_timestamp_offset = base_offset
        self.size = 0
        self.is_sealed = False  # If set, the next append rolls a new segment.
        self.synced_size: int | None = None  # None until the directory entry is durable too.
        self.first_timestamp = self.max_timestamp = NO_TIMESTAMP
        self.created_ms = self.written_ms = now_ms
        self.transaction_index = Index(TRANSACTION_INDEX)
        self.summary: SegmentSummary | None = None  # As of the last `save_indexes`.
        self._indexes: tuple[Index, Index] | None = (Index(OFFSET_INDEX), Index(TIME_INDEX))
        self._indexed_position = 0
        # Where each of the last few batches starts, or the gap before it. Most fetches want these.
        self._recent_offsets, self._recent_positions = array("q"), array("q")
        self._has_logged_corruption = False

    def restore(self, summary: SegmentSummary) -> bool:
        """Restore state from `summary`. Checks only the transaction index: False if corrupt."""
        aborts = Index.load(TRANSACTION_INDEX, self._directory.disk, self.stem, summary.aborts)
        if aborts is None:
            return False
        self.transaction_index, self.summary, self._indexes = aborts, summary, None
        self.next_offset = summary.next_offset
        self.size = self.synced_size = summary.size
        self.first_timestamp, self.max_timestamp = summary.first_timestamp, summary.max_timestamp
        self.max_timestamp_offset, self.written_ms = (
            summary.max_timestamp_offset,
            summary.written_ms,
        )
        return True

    @property
    def file(self) -> File:
        return self._directory.files.get(self.path)

    @property
    def largest_timestamp(self) -> int:
        """The maximum record timestamp, or the last write time if no record has a timestamp."""
        return self.max_timestamp if self.max_timestamp >= 0 else self.written_ms

    def apply_batch(self, header: BatchHeader, index_interval_bytes: int) -> None:
        """Update the size, offsets and indexes for the batch just appended to the file."""
        offsets, times = self._indexes or self.indexes()
        position, size, last_offset = self.size, header.size, header.last_offset
        if not position:
            self.first_timestamp = header.max_timestamp
        if header.max_timestamp > self.max_timestamp:
            self.max_timestamp, self.max_timestamp_offset = header.max_timestamp, last_offset
        if position - self._indexed_position > index_interval_bytes:
            offsets.add_pair(last_offset - self.base_offset, position)
            self._index_max_timestamp(times)
            self._indexed_position = position
        if len(self._recent_offsets) == 2 * _RECENT_BATCHES:
            del self._recent_offsets[:_RECENT_BATCHES], self._recent_positions[:_RECENT_BATCHES]
        self._recent_offsets.append(self.next_offset)
        self._recent_positions.append(position)
        self.size, self.next_offset = position + size, last_offset + 1

    def _index_max_timestamp(self, times: Index) -> None:
        timestamps = times.columns[0]
        if self.max_timestamp > (timestamps[-1] if timestamps else NO_TIMESTAMP):
            times.add_pair(self.max_timestamp, self.max_timestamp_offset - self.base_offset)

    def indexes(self) -> tuple[Index, Index]:
        """The offset index and the time index, loaded when first needed."""
        if self._indexes is None:
            assert self.summary is not None
            disk = self._directory.disk
            offsets = Index.load(OFFSET_INDEX, disk, self.stem, self.summary.offsets)
            times = Index.load(TIME_INDEX, disk, self.stem, self.summary.times)
            if offsets is None or times is None:
                offsets, times = self._rebuild_indexes()
                self.summary = None
            self._indexes = offsets, times
            self._indexed_position = offsets.columns[1][-1] if len(offsets) else 0
        return self._indexes

    def _rebuild_indexes(self) -> tuple[Index, Index]:
        logger.warning("%s has a missing or corrupt index; rebuilding it", self.path)
        scratch = Segment(self._directory, self.stem, self.base_offset, self.created_ms)
        # Batches before the corruption stay readable, and the segment can still be appended to.
        with suppress(CorruptBatch):
            for _, header in self.headers():
                if not self.base_offset <= header.last_offset < self.next_offset:
                    break
                scratch.apply_batch(header, _REBUILT_INDEX_INTERVAL_BYTES)
        return scratch.indexes()

    @property
    def is_synced(self) -> bool:
        return self.synced_size == self.size

    @property
    def has_saved_indexes(self) -> bool:
        return self.summary is not None and self.summary.size == self.size

    def save_indexes(self) -> SegmentSummary:
        if self.summary is None or not self.has_saved_indexes:
            disk = self._directory.disk
            offsets, times = self.indexes()
            self._index_max_timestamp(times)
            offsets.save(disk, self.stem)
            times.save(disk, self.stem)
            if len(self.transaction_index) > self.transaction_index.saved.rows:
                self.transaction_index.save(disk, self.stem)
            self.summary = SegmentSummary(
                self.base_offset,
                self.next_offset,
                self.size,
                self.first_timestamp,
                self.max_timestamp,
                self.max_timestamp_offset,
                self.written_ms,
                offsets.saved,
                times.saved,
                self.transaction_index.saved,
            )
        return self.summary

    def unload_indexes(self) -> None:
        if self.has_saved_indexes:
            self._indexes = None

    def remove_files(self) -> None:
        self._directory.files.evict(self.path)
        # Remove the .log file last, so that no index is orphaned.
        for suffix in (*(kind.suffix for kind in INDEX_KINDS), SUFFIX):
            with suppress(FileNotFoundError):
                self._directory.disk.remove(self.stem + suffix)

    def headers(self, position: int = 0) -> Iterator[tuple[int, BatchHeader]]:
        try:
            yield from scan_headers(self.file, self.path, position, self.size)
        except CorruptBatch as corruption:
            self._log_corruption(corruption)
            raise

    def batches(self, position: int, end: int) -> Iterator[Batch]:
        try:
            yield from scan_batches(self.file, self.path, position, end)
        except CorruptBatch as corruption:
            self._log_corruption(corruption)
            raise

    def _log_corruption(self, corruption: CorruptBatch) -> None:
        """Log the corruption only once, since clients retry the read."""
        if not self._has_logged_corruption:
            self._has_logged_corruption = True
            logger.error("%s; reads of this corrupt data are rejected", corruption.message)

    def find_batch(self, offset: int) -> tuple[int, int]:
        """The position and size of the first batch whose last offset is at least `offset`."""
        if row := bisect_right(self._recent_offsets, offset):
            positions = self._recent_positions
            position, end = (
                positions[row - 1],
                positions[row] if row < len(positions) else self.size,
            )
            return position, end - position
        for position, header in self.headers(self.position_before(offset)):
            if header.last_offset >= offset:
                return position, header.size
        return self.size, 0

    def filler_at(self, position: int) -> BatchHeader | None:
        """The header, if this empty batch is a filler that ends a compacted segment or epoch."""
        _, header = next(self.headers(position))
        return None if header.has_producer else header

    def position_before(self, offset: int) -> int:
        """Offset index lookup: the position of a batch at or before the one with `offset`."""
        offsets, positions = self.indexes()[0].columns
        row = bisect_right(offsets, offset - self.base_offset)
        return positions[row - 1] if row else 0

    def offset_before_time(self, timestamp: int) -> int:
        """Time index lookup: all batches before the returned offset are older than `timestamp`."""
        timestamps, offsets = self.indexes()[1].columns
        row = bisect_right(timestamps, timestamp)
        return self.base_offset + (offsets[row - 1] if row else 0)

    def fetch_upper_bound_offset(self, position: int) -> int:
        """An offset above the base offset of every batch that starts before `position`."""
        offsets, positions = self.indexes()[0].columns
        row = bisect_left(positions, position)
        if positions and position == positions[0]:
            row += 1  # Kafka's search skips an exact match on the first entry.
        return self.base_offset + offsets[row] if row < len(offsets) else self.next_offset
