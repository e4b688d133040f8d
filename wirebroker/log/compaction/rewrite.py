"""Writing what is kept of a run of neighbouring segments into one file."""

from bisect import bisect_left
from collections.abc import Iterator

from wirebroker.host.disk import File
from wirebroker.log import producer_snapshot, steps
from wirebroker.log.compaction.record_filter import RecordFilter
from wirebroker.log.compaction.segment_reader import ScannedBatch, SegmentReader, check_unchanged
from wirebroker.log.compaction.swap import CLEANED, swap_in
from wirebroker.log.compaction.work_budget import WorkBudget
from wirebroker.log.index import WIDEST_ROW_BYTES
from wirebroker.log.log import Log
from wirebroker.log.purge_offset import write_purge_offset
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, Segment
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import DELETE_HORIZON, HEADER_BYTES, Batch, BatchHeader, seal

_MAX_SEGMENT_BYTES = 2**31 - 1  # An index holds positions in 32 bits.
# Other work on the log waits for a sync and for a swap, so neither may grow long.
_SYNC_EVERY_BYTES = 8 * 1024 * 1024
_LONGEST_RUN = 128


class SegmentRewrite:
    _file: File

    def __init__(self, log: Log, first: Segment, sieve: RecordFilter, pace: WorkBudget) -> None:
        self._log = log
        self._sieve = sieve
        self._pace = pace
        self._run: list[Segment] = []
        self._cleaned = Segment(log.directory, first.stem, first.base_offset, first.opened_ms)
        self._unwritten = bytearray()
        self._synced_size = 0
        self._last_header = BatchHeader()
        self._differs = False

    def begin(self, first: Segment) -> Steps[None]:
        check_unchanged(self._log, [first])
        disk = self._log.directory.disk
        self._file = steps.write_file(disk, first.stem + CLEANED, b"")
        yield None
        # Once older segments have gone, recovery may start from this snapshot. A transaction that
        # is open in it would then stay open for ever, if its marker had been removed.
        before = producer_snapshot.decode_snapshot(
            steps.read_file(disk, first.stem + producer_snapshot.SUFFIX)
        )
        for producer_id, state in before.states.items() if before else ():
            if state.transaction_start is not None:
                self._sieve.note_transaction(producer_id)

    def has_room_for(self, segment: Segment) -> bool:
        settings, size = self._log.settings, self._cleaned.size + segment.size
        index_rows = size // max(settings.index_interval_bytes, HEADER_BYTES)
        return not self._run or (
            len(self._run) < _LONGEST_RUN
            and size <= self._log.segment_bytes
            and index_rows * WIDEST_ROW_BYTES <= settings.segment_index_bytes
            and segment.next_offset - 1 - self._cleaned.base_offset <= MAX_RELATIVE_OFFSET
        )

    def add(self, segment: Segment) -> Iterator[Steps[None]]:
        self._run.append(segment)
        source = SegmentReader(self._log, segment)
        while source.has_more:
            yield self._copy_portion(source)

    def finish(self) -> Steps[None]:
        check_unchanged(self._log, self._run)
        cleaned, last = self._cleaned, self._last_header
        if cleaned.next_offset <= last.last_offset:
            self._keep(_filler_for(last))
        # The swap syncs the directory before it removes anything.
        write_purge_offset(self._log, max(self._log.purge_offset, self._sieve.purge_offset))
        if not self._differs and len(self._run) == 1:
            del self._file
            yield from steps.remove_large(self._log.directory.disk, cleaned.stem + CLEANED)
            return
        self._write()
        yield from steps.sync_file(self._file)
        has_purged = self._sieve.purge_offset > cleaned.base_offset
        cleaned.synced_size, cleaned.written_ms = cleaned.size, self._run[-1].written_ms
        yield from swap_in(self._log, self._run, cleaned, has_purged)

    def _copy_portion(self, source: SegmentReader) -> Steps[None]:
        yield from source.visit_portion(self._copy, self._pace)
        self._write()
        if self._cleaned.size - self._synced_size >= _SYNC_EVERY_BYTES:
            self._synced_size = self._cleaned.size
            yield from steps.sync_file(self._file)

    def _copy(self, entry: ScannedBatch) -> Steps[None]:
        header = self._last_header = entry.batch.header
        kept = yield from self._sieve.sift(entry)
        if kept is None:
            # A replica that copies this log learns where an epoch ended from its last batch.
            ends_epoch = self._log.epochs.begins_at(header.last_offset + 1)
            ends_run = header.last_offset + 1 == self._run[-1].next_offset  # `finish` fills that.
            self._differs |= not (ends_epoch or ends_run) or header != _filler_for(header).header
            if ends_epoch:
                self._keep(_filler_for(header))
            return
        self._differs |= kept is not entry.batch
        self._keep(kept)
        # A marker is stamped once its data has gone, and then readers need not be warned of it.
        if entry.is_aborted and header.is_control and not kept.header.attributes & DELETE_HORIZON:
            columns = self._run[-1].aborts.columns
            row = bisect_left(columns[3], header.base_offset)
            self._cleaned.aborts.add(*(column[row] for column in columns))

    def _keep(self, batch: Batch) -> None:
        if self._cleaned.size + len(batch.data) > _MAX_SEGMENT_BYTES:
            message = f"{self._cleaned.path} would grow past 2 GiB."
            raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        self._unwritten += batch.data
        self._cleaned.note(batch.header, self._log.settings.index_interval_bytes)

    def _write(self) -> None:
        if self._unwritten:
            self._file.append([self._unwritten])
            self._unwritten = bytearray()


def _filler_for(header: BatchHeader) -> Batch:
    """Holds a batch's offsets and leader epoch, to mark the end of a segment or of that epoch."""
    bare = BatchHeader(
        base_offset=header.base_offset,
        leader_epoch=header.leader_epoch,
        last_offset_delta=header.last_offset_delta,
    )
    return seal(bare, b"")
