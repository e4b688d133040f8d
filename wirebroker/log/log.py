"""A partition's log (Kafka's UnifiedLog): its segments, and the state derived from them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from wirebroker.config.views import TopicSettings
from wirebroker.host.disk import Bytes, File, FileRegion
from wirebroker.log import producer_snapshot, steps
from wirebroker.log.directory import LogDirectory
from wirebroker.log.index import MAX_INDEX_ENTRY_BYTES
from wirebroker.log.leader_epoch_cache import LeaderEpochCache
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, Segment, file_stem
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, id_to_text
from wirebroker.records.batch import HEADER_BYTES, PREFIX_BYTES, Batch, BatchHeader
from wirebroker.records.markers import read_marker

TOPIC_ID_FILE = "partition.metadata"
# An empty file named for the log start offset. Renaming it is atomic and works on a full disk.
START_SUFFIX = ".start"
# An empty flag file: offset gaps above the recovery point of this log are not corruption.
GAPS_FILE = "copied-with-gaps"
_NEVER = 2**63 - 1
# A tail this short is assumed to be in the page cache, and is quick to read if not.
_CACHED_TAIL_BYTES = 64 * 1024
_INDEX_SLACK_BYTES = 32 * 1024  # The index is sparse, so a read starts before the target batch.
_base_offset = attrgetter("base_offset")


class SegmentSlice(NamedTuple):
    """A byte range of one segment that starts at a batch. The last batch may be incomplete."""

    segment: Segment
    position: int
    size: int
    first_batch_size: int


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int


class Log:
    """An append-only log. Its files are created on first append. I/O errors raise `ApiError`."""

    def __init__(
        self,
        directory: LogDirectory,
        partition: TopicPartition,
        topic_id: bytes,
        settings: TopicSettings,
    ) -> None:
        self.directory = directory
        self.partition = partition
        self.topic_id = topic_id
        self.settings = settings
        self.path = directory.path_of(partition)
        self.segments: list[Segment] = []
        self.producers = ProducerStateManager()
        self.epochs = LeaderEpochCache()
        # The log start offset, and the log end offset (LEO), which the next record will get.
        self.start_offset = self.end_offset = 0
        self.synced_offset = 0  # Records below this offset are flushed to disk.
        self.recovery_point = 0  # Recovery does not read records below this offset.
        self.purge_offset = 0  # Tombstones and markers below it may have been removed.
        self.purge_count = 0  # Segment swaps that removed any, since the broker started.
        self.is_closed = False
        self._has_gaps_file = False

    def append(self, batch: Batch, leader_epoch: int, now_ms: int) -> int:
        """Append a validated batch as leader, at the log end offset. Returns its base offset."""
        base_offset = self.end_offset
        prefix = batch.header.assign_offsets(base_offset, leader_epoch)
        self._write(batch, (prefix, batch.data[PREFIX_BYTES:]), now_ms)
        return base_offset

    def append_as_follower(self, batch: Batch, now_ms: int) -> None:
        """Append a batch from the leader unchanged. Compaction may have left a gap before it."""
        if batch.header.base_offset > self.end_offset:
            self._allow_gaps(now_ms)
        self._write(batch, (batch.data,), now_ms)

    def _allow_gaps(self, now_ms: int) -> None:
        if not self._has_gaps_file:
            try:
                if not self.segments:
                    self.roll(now_ms)
                self.directory.disk.open(f"{self.path}/{GAPS_FILE}", create=True)
                steps.run_blocking(steps.sync_directory(self.directory.disk, self.path))
            except OSError as error:
                raise self.directory.storage_error(error) from None
            self._has_gaps_file = True

    def _write(self, batch: Batch, chunks: Sequence[Bytes], now_ms: int) -> None:
        try:
            if self._should_roll(batch.header, now_ms):
                self.roll(now_ms)
            segment = self.segments[-1]
            file = self.directory.files.get(segment.path)
        except OSError as error:
            raise self.directory.storage_error(error) from None
        try:
            file.append(chunks)
        except OSError as error:
            try:
                file.truncate(segment.size)
            except OSError as truncate_error:
                self.directory.fail(truncate_error)
            raise self.directory.storage_error(error) from None
        segment.written_ms = now_ms
        self.apply_batch(batch)

    def apply_batch(self, batch: Batch) -> None:
        """Update in-memory state for the batch at the end of the file, on append or recovery."""
        header, segment = batch.header, self.segments[-1]
        segment.apply_batch(header, self.settings.index_interval_bytes)
        # Compaction keeps each epoch's last batch, so a gap before this batch is in its epoch.
        self.epochs.assign(header.leader_epoch, self.end_offset)
        self.end_offset = segment.next_offset
        if header.is_control:
            marker = read_marker(batch)
            first_offset = self.producers.apply_marker(header, marker)
            if marker and not marker.committed and first_offset is not None:
                stable = self.producers.first_open_offset(self.end_offset)
                segment.transaction_index.add(
                    0, header.producer_id, first_offset, header.base_offset, stable
                )
        elif header.has_producer:
            self.producers.apply_batch(header)

    @property
    def is_sync_due(self) -> bool:
        return self.end_offset - self.synced_offset >= self.settings.flush_messages

    @property
    def has_pending_sync(self) -> bool:
        """Whether flush.ms or flush.messages requires a flush that has not happened yet."""
        settings, unsynced = self.settings, self.end_offset - self.synced_offset
        return unsynced >= (1 if settings.flush_ms < _NEVER else settings.flush_messages)

    @property
    def segment_bytes(self) -> int:
        return self.settings.internal_segment_bytes or self.settings.segment_bytes

    def _should_roll(self, header: BatchHeader, now_ms: int) -> bool:
        if not self.segments:
            return True
        segment, settings = self.segments[-1], self.settings
        # Load the indexes now, so that `apply_batch` cannot fail.
        rows = len(segment.indexes()[0].columns[0])
        if segment.first_timestamp >= 0:
            age_ms = header.max_timestamp - segment.first_timestamp
        else:
            age_ms = now_ms - segment.created_ms
        if settings.segment_jitter_ms:
            # The jitter is constant for a segment, and differs between partitions.
            jitter = crc32(segment.path.encode())
            age_ms += jitter % min(settings.segment_jitter_ms, settings.segment_ms)
        return segment.size > 0 and (
            segment.is_sealed
            or segment.size + header.size > self.segment_bytes
            or age_ms > settings.segment_ms
            or (rows + 1) * MAX_INDEX_ENTRY_BYTES > settings.segment_index_bytes
            or header.last_offset - segment.base_offset > MAX_RELATIVE_OFFSET
        )

    def roll(self, now_ms: int) -> None:
        """Roll a new active segment at the log end offset. Safe to retry after a failure."""
        stem = file_stem(self.path, self.end_offset)
        if not self.end_offset:
            self._make_directory()
        elif self.end_offset != self.recovery_point or not self.segments:
            self.write_snapshot()  # Never overwrite the recovery point's durable snapshot.
        segment = Segment(self.directory, stem, self.end_offset, now_ms)
        self.directory.files.get(segment.path, create=True)
        self.segments.append(segment)

    def start_at(self, offset: int, now_ms: int) -> None:
        """Start a new, empty log at `offset`, because the leader has no earlier records."""
        self.start_offset = self.end_offset = self.synced_offset = self.recovery_point = offset
        if offset:
            self._make_directory()
            self.roll(now_ms)

    def _make_directory(self) -> None:
        self.directory.make_subdirectory(self.path)
        self.write_topic_id()
        self.directory.disk.open(file_stem(self.path, self.end_offset) + START_SUFFIX, create=True)

    def write_snapshot(self) -> None:
        """Snapshot producer state for a new segment, for recovery once older ones are deleted."""
        path = file_stem(self.path, self.end_offset) + producer_snapshot.SUFFIX
        steps.write_file(
            self.directory.disk, path, producer_snapshot.encode_snapshot(self.producers)
        )

    def write_topic_id(self) -> File:
        content = f"version: 0\ntopic_id: {id_to_text(self.topic_id)}".encode()
        return steps.write_file(self.directory.disk, f"{self.path}/{TOPIC_ID_FILE}", content)

    def advance_start_offset(self, offset: int) -> None:
        if offset > self.start_offset:
            self.start_offset = offset
            self.epochs.truncate_from_start(offset)

    def close(self) -> None:
        self.is_closed = True
        for segment in self.segments:
            self.directory.files.evict(segment.path)

    def segments_from(self, offset: int) -> list[Segment]:
        return self.segments[self._index_of(offset) :]

    def segment_at(self, base_offset: int) -> Segment | None:
        segment = self.segments[self._index_of(base_offset)] if self.segments else None
        return segment if segment and segment.base_offset == base_offset else None

    def _index_of(self, offset: int) -> int:
        return max(bisect_right(self.segments, offset, key=_base_offset) - 1, 0)

    def find_slice(
        self, offset: int, limit: int, *, skips_filler: bool = True
    ) -> SegmentSlice | None:
        """Locate the bytes from the batch containing `offset` to `limit` or the segment's end."""
        if not self.start_offset <= offset <= self.end_offset:
            raise ApiError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is out of range for {self.partition}: the log start offset is "
                f"{self.start_offset} and the log end offset is {self.end_offset}.",
            )
        if offset >= limit:
            return None
        try:
            while True:
                if offset < (segment := self.segments[-1]).base_offset:
                    segment = self.segments[self._index_of(offset)]
                position, size = segment.find_batch(offset)
                # kafka-go and KafkaJS get stuck on a response with only an empty batch.
                filler = skips_filler and size == HEADER_BYTES and segment.filler_at(position)
                if not filler or (offset := filler.last_offset + 1) >= limit:
                    break
            end = segment.size if limit >= segment.next_offset else segment.find_batch(limit)[0]
        except OSError as error:
            raise self.directory.storage_error(error) from None
        return SegmentSlice(segment, position, end - position, size) if end > position else None

    def uncached_region(self, offset: int, size: int) -> FileRegion | None:
        """The region that a read at `offset` needs, if it is not in the page cache."""
        if not self.start_offset <= offset < self.end_offset:
            return None
        segment = self.segments[self._index_of(offset)]
        try:
            position = segment.position_before(offset)
            unread = segment.size - position
            if unread <= 0 or (unread <= _CACHED_TAIL_BYTES and segment is self.segments[-1]):
                return None
            region = FileRegion(
                segment.file, position, min(unread, max(size, 0) + _INDEX_SLACK_BYTES)
            )
        except OSError:
            return None  # The read itself will hit the same error and report it.
        return None if region.file.is_cached(position, region.size) else region

    def read(self, segment: Segment, position: int, size: int) -> bytes | FileRegion:
        try:
            return self.directory.files.read_for_send(segment.path, position, size)
        except OSError as error:
            raise self.directory.storage_error(error) from None

    def fetch_upper_bound_offset(self, segment: Segment, position: int) -> int:
        try:
            return segment.fetch_upper_bound_offset(position)
        except OSError as error:
            raise self.directory.storage_error(error) from None

    def batches(self, offset: int) -> Iterator[Batch]:
        """Yield CRC-checked batches up to the log end offset. The log may change in between."""
        while segment_slice := self.find_slice(max(offset, self.start_offset), self.end_offset):
            segment, position, size, _ = segment_slice
            try:
                for batch in segment.batches(position, position + size):
                    yield batch
                    offset = batch.header.last_offset + 1
            except OSError as error:
                raise self.directory.storage_error(error) from None

    def collect_aborted_transactions(
        self, first_offset: int, end_offset: int
    ) -> Iterator[AbortedTransaction]:
        """Yield the aborted transactions that overlap the offset range, in marker order."""
        for segment in self.segments_from(first_offset):
            _, producer_ids, first_offsets, marker_offsets, stable_offsets = (
                segment.transaction_index.columns
            )
            for row in range(bisect_left(marker_offsets, first_offset), len(marker_offsets)):
                if first_offsets[row] < end_offset:
                    yield AbortedTransaction(producer_ids[row], first_offsets[row])
                if stable_offsets[row] >= end_offset:
                    return  # Every transaction that ended later began after the range.
