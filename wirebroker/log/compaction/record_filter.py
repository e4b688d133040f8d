"""What a cleaning keeps of each batch."""

from wirebroker.log.compaction.offset_map import OffsetMap
from wirebroker.log.compaction.segment_reader import ScannedBatch
from wirebroker.log.compaction.work_budget import WorkBudget, packed, unpacked
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps
from wirebroker.records.batch import (
    CODEC_MASK,
    DELETE_HORIZON,
    NO_TIMESTAMP,
    Batch,
    BatchHeader,
    seal,
)
from wirebroker.records.record import frame_record
from wirebroker.records.walk import RecordCursor

# Timestamps are stored relative to the horizon, and the difference must fit in 64 bits.
_LATEST_HORIZON_MS = 2**62


class RecordFilter:
    """Learns the keys of the dirty records, then is shown every batch from the log's first."""

    def __init__(
        self, log: Log, dirty: range, now_ms: int, pace: WorkBudget, may_purge: bool
    ) -> None:
        self.keys = OffsetMap()
        self.learned = dirty  # Cut short once there is no room for another key.
        self.purge_offset = 0  # After the last tombstone or marker that has expired.
        self._log = log
        self._now_ms = now_ms
        self._horizon_ms = min(now_ms + log.settings.delete_retention_ms, _LATEST_HORIZON_MS)
        self._pace = pace
        self._may_purge = may_purge
        self._in_transaction: set[int] = set()

    def learn(self, entry: ScannedBatch) -> Steps[None]:
        header, (start, stop) = entry.batch.header, (self.learned.start, self.learned.stop)
        is_outside = header.last_offset < start or header.base_offset >= stop
        if entry.is_aborted or header.is_control or is_outside:
            return
        records = yield from unpacked(entry.batch)
        cursor = RecordCursor(records)
        while cursor.advance():
            offset = header.base_offset + cursor.offset_delta
            if offset >= start and cursor.key_size >= 0:
                key = records[cursor.key_start : cursor.key_start + cursor.key_size]
                if not self.keys.put(key, offset):
                    self.learned = range(start, offset)
                    return
            if self._pace.is_due_after(cursor.key_size):
                yield None

    def note_transaction(self, producer_id: int) -> None:
        """Something says that this producer has one open, so its next marker is needed."""
        self._in_transaction.add(producer_id)

    def sift(self, entry: ScannedBatch) -> Steps[Batch | None]:
        """The same batch if nothing changes, and None if nothing of it is needed."""
        batch, header = entry.batch, entry.batch.header
        if header.is_control:
            return (yield from self._sift_marker(batch))
        if header.is_transactional:
            self.note_transaction(header.producer_id)
        kept = None if entry.is_aborted else (yield from self._sift_records(batch))
        if kept is None and self._holds_last_sequence(header):
            return _emptied(header) if header.record_count else batch
        return kept

    def _sift_marker(self, batch: Batch) -> Steps[Batch | None]:
        header = batch.header
        if header.producer_id in self._in_transaction:
            self._in_transaction.remove(header.producer_id)
            return batch
        if not header.attributes & DELETE_HORIZON:
            return (yield from self._stamped(header, (yield from unpacked(batch))))
        if not self._has_expired(header) or self._holds_epoch(header):
            return batch
        self.purge_offset = header.last_offset + 1
        return None

    def _sift_records(self, batch: Batch) -> Steps[Batch | None]:
        header, unlearned = batch.header, self.learned.stop
        if header.base_offset >= unlearned:
            return batch
        records = yield from unpacked(batch)
        cursor, kept, count = RecordCursor(records), bytearray(), 0
        latest, has_tombstone, drops_tombstones = NO_TIMESTAMP, False, self._has_expired(header)
        while cursor.advance():
            offset, is_tombstone = header.base_offset + cursor.offset_delta, cursor.value_size < 0
            key_start, key_size = cursor.key_start, cursor.key_size
            if offset < unlearned and is_tombstone and drops_tombstones:
                self.purge_offset = offset + 1
            elif offset >= unlearned or (
                key_size >= 0 and offset >= self.keys.get(records[key_start : key_start + key_size])
            ):
                kept += records[cursor.start : cursor.end]
                count += 1
                latest = max(latest, header.base_timestamp + cursor.timestamp_delta)
                has_tombstone |= is_tombstone
            if self._pace.is_due_after(cursor.size):
                yield None
        if not count:
            return None
        thinned = header._replace(
            record_count=count,
            max_timestamp=header.max_timestamp if header.has_log_append_time else latest,
        )
        # A tombstone's time starts only once the values that it deletes are going.
        is_learned = header.last_offset < unlearned
        if has_tombstone and is_learned and not header.attributes & DELETE_HORIZON:
            return (yield from self._stamped(thinned, memoryview(kept)))
        if count == header.record_count:
            return batch
        return seal(thinned, (yield from packed(header.codec, kept)))

    def _stamped(self, header: BatchHeader, records: memoryview) -> Steps[Batch]:
        """The delete horizon takes the base timestamp's place (KIP-534), so each delta moves."""
        cursor, moved = RecordCursor(records), bytearray()
        shift = header.base_timestamp - self._horizon_ms
        while cursor.advance():
            delta = (cursor.timestamp_delta + shift + 2**63) % 2**64 - 2**63
            content = records[cursor.content_start : cursor.end]
            moved += frame_record(delta, cursor.offset_delta, content)
            if self._pace.is_due_after(cursor.size):
                yield None
        header = header._replace(
            attributes=header.attributes | DELETE_HORIZON, base_timestamp=self._horizon_ms
        )
        return seal(header, (yield from packed(header.codec, moved)))

    def _has_expired(self, header: BatchHeader) -> bool:
        is_stamped = bool(header.attributes & DELETE_HORIZON)
        return self._may_purge and is_stamped and header.base_timestamp <= self._now_ms

    def _holds_last_sequence(self, header: BatchHeader) -> bool:
        state = self._log.producers.states.get(header.producer_id)
        return bool(state and state.batches and state.batches[-1].last_offset == header.last_offset)

    def _holds_epoch(self, marker: BatchHeader) -> bool:
        """Where a live producer has written nothing else in its epoch, this fences its zombies."""
        state = self._log.producers.states.get(marker.producer_id)
        return state is not None and not state.batches and state.epoch == marker.producer_epoch


def _emptied(header: BatchHeader) -> Batch:
    attributes = header.attributes & ~(CODEC_MASK | DELETE_HORIZON)
    return seal(
        header._replace(attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0), b""
    )
