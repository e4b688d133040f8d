"""Writes the retained batches of a group of adjacent segments into one .cleaned file."""

from bisect import bisect_left
from collections.abc import Iterator

from wirebroker.host.disk import File
from wirebroker.log import producer_snapshot, steps
from wirebroker.log.compaction.record_filter import RecordFilter
from wirebroker.log.compaction.segment_reader import ScannedBatch, SegmentReader, check_unchanged
from wirebroker.log.compaction.swap import CLEANED_SUFFIX, replace_segments
from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.index import MAX_INDEX_ENTRY_BYTES
from wirebroker.log.log import Log
from wirebroker.log.purge_offset import write_purge_offset
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, Segment
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import (
    DELETE_HORIZON,
    HEADER_BYTES,
    Batch,
    BatchHeader,
    assemble_batch,
)

_MAX_SEGMENT_BYTES = 2**31 - 1  # An index holds positions in 32 bits.
# Other work on the log waits during an fsync or a swap, so both are bounded.
_SYNC_EVERY_BYTES = 8 * 1024 * 1024
_MAX_GROUP_SEGMENTS = 128


class SegmentRewrite:
    _file: File

    def __init__(
        self, log: Log, first: Segment, record_filter: RecordFilter, budget: WorkBudget
    ) -> None:
        self._log = log
        self._filter = record_filter
        self._budget = budget
        self._group: list[Segment] = []
        self._cleaned = Segment(log.directory, first.stem, first.base_offset, first.created_ms)
        self._buffer = bytearray()
        self._synced_size = 0
        self._last_header = BatchHeader()
        self._has_changed = False

    def begin(self, first: Segment) -> Steps[None]:
        check_unchanged(self._log, [first])
        disk = self._log.directory.disk
        self._file = steps.write_file(disk, first.stem + CLEANED_SUFFIX, b"")
        yield None
        # After older segments are deleted, recovery may start from this snapshot. A transaction
        # that is open in it would stay open forever if its marker had been removed.
        snapshot = producer_snapshot.decode_snapshot(
            steps.read_file(disk, first.stem + producer_snapshot.SUFFIX)
        )
        for producer_id, state in snapshot.states.items() if snapshot else ():
            if state.transaction_first_offset is not None:
                self._filter.mark_transaction_open(producer_id)

    def has_room_for(self, segment: Segment) -> bool:
        settings, size = self._log.settings, self._cleaned.size + segment.size
        index_rows = size // max(settings.index_interval_bytes, HEADER_BYTES)
        return not self._group or (
            len(self._group) < _MAX_GROUP_SEGMENTS
            and size <= self._log.segment_bytes
            and index_rows * MAX_INDEX_ENTRY_BYTES <= settings.segment_index_bytes
            and segment.next_offset - 1 - self._cleaned.base_offset <= MAX_RELATIVE_OFFSET
        )

    def add(self, segment: Segment) -> Iterator[Steps[None]]:
        self._group.append(segment)
        reader = SegmentReader(self._log, segment)
        while reader.has_more:
            yield self._copy_chunk(reader)

    def finish(self) -> Steps[None]:
        check_unchanged(self._log, self._group)
        cleaned, last = self._cleaned, self._last_header
        if cleaned.next_offset <= last.last_offset:
            self._retain(_filler_for(last))
        # The swap fsyncs the directory before it removes anything, which makes this durable.
        write_purge_offset(self._log, max(self._log.purge_offset, self._filter.purge_offset))
        if not self._has_changed and len(self._group) == 1:
            del self._file
            yield from steps.remove_large(self._log.directory.disk, cleaned.stem + CLEANED_SUFFIX)
            return
        self._write()
        yield from steps.sync_file(self._file)
        has_purged = self._filter.purge_offset > cleaned.base_offset
        cleaned.synced_size, cleaned.written_ms = cleaned.size, self._group[-1].written_ms
        yield from replace_segments(self._log, self._group, cleaned, has_purged)

    def _copy_chunk(self, reader: SegmentReader) -> Steps[None]:
        yield from reader.visit_chunk(self._copy, self._budget)
        self._write()
        if self._cleaned.size - self._synced_size >= _SYNC_EVERY_BYTES:
            self._synced_size = self._cleaned.size
            yield from steps.sync_file(self._file)

    def _copy(self, scanned: ScannedBatch) -> Steps[None]:
        header = self._last_header = scanned.batch.header
        retained = yield from self._filter.filter_batch(scanned)
        if retained is None:
            # A follower finds the end of a leader epoch from that epoch's last batch.
            ends_epoch = self._log.epochs.is_epoch_start(header.last_offset + 1)
            # `finish` adds a filler.
            ends_group = header.last_offset + 1 == self._group[-1].next_offset
            self._has_changed |= (
                not (ends_epoch or ends_group) or header != _filler_for(header).header
            )
            if ends_epoch:
                self._retain(_filler_for(header))
            return
        self._has_changed |= retained is not scanned.batch
        self._retain(retained)
        # A marker gets a delete horizon once its transaction's data is gone, and then needs no
        # transaction index entry.
        if (
            scanned.is_aborted
            and header.is_control
            and not retained.header.attributes & DELETE_HORIZON
        ):
            columns = self._group[-1].transaction_index.columns
            row = bisect_left(columns[3], header.base_offset)
            self._cleaned.transaction_index.add(*(column[row] for column in columns))

    def _retain(self, batch: Batch) -> None:
        if self._cleaned.size + len(batch.data) > _MAX_SEGMENT_BYTES:
            message = f"{self._cleaned.path} would grow past 2 GiB."
            raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        self._buffer += batch.data
        self._cleaned.apply_batch(batch.header, self._log.settings.index_interval_bytes)

    def _write(self) -> None:
        if self._buffer:
            self._file.append([self._buffer])
            self._buffer = bytearray()


def _filler_for(header: BatchHeader) -> Batch:
    """A filler: an empty batch that preserves the end offset of a segment or a leader epoch."""
    empty = BatchHeader(
        base_offset=header.base_offset,
        leader_epoch=header.leader_epoch,
        last_offset_delta=header.last_offset_delta,
    )
    return assemble_batch(empty, b"")
