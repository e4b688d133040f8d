"""Decides which records, tombstones and transaction markers compaction retains."""

from dataclasses import replace

from wirebroker.log.compaction.offset_map import OffsetMap
from wirebroker.log.compaction.segment_reader import ScannedBatch
from wirebroker.log.compaction.work_budget import WorkBudget, compress_steps, decompress_steps
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps
from wirebroker.records.batch import (
    CODEC_MASK,
    DELETE_HORIZON,
    NO_TIMESTAMP,
    Batch,
    BatchHeader,
    assemble_batch,
)
from wirebroker.records.record import encode_record
from wirebroker.records.walk import RecordCursor

# Timestamps are stored relative to the delete horizon, and the delta must fit in 64 bits.
_MAX_HORIZON_MS = 2**62


class RecordFilter:
    """Builds the offset map with `map_keys`, then filters every batch from the log's start."""

    def __init__(
        self, log: Log, dirty: range, now_ms: int, budget: WorkBudget, may_purge: bool
    ) -> None:
        self.offset_map = OffsetMap()
        self.mapped_range = dirty  # Shortened if the offset map fills up.
        self.purge_offset = 0  # The offset after the last tombstone or marker that was removed.
        self._log = log
        self._now_ms = now_ms
        self._horizon_ms = min(now_ms + log.settings.delete_retention_ms, _MAX_HORIZON_MS)
        self._budget = budget
        self._may_purge = may_purge
        self._in_transaction: set[int] = set()

    def map_keys(self, scanned: ScannedBatch) -> Steps[None]:
        header, (start, stop) = (
            scanned.batch.header,
            (self.mapped_range.start, self.mapped_range.stop),
        )
        is_outside = header.last_offset < start or header.base_offset >= stop
        if scanned.is_aborted or header.is_control or is_outside:
            return
        records = yield from decompress_steps(scanned.batch)
        cursor = RecordCursor(records)
        while cursor.advance():
            offset = header.base_offset + cursor.offset_delta
            if offset >= start and cursor.key_size >= 0:
                key = records[cursor.key_start : cursor.key_start + cursor.key_size]
                if not self.offset_map.put(key, offset):
                    self.mapped_range = range(start, offset)
                    return
            if self._budget.should_yield_after(cursor.key_size):
                yield None

    def mark_transaction_open(self, producer_id: int) -> None:
        """Record that the producer has an open transaction, so its next marker is retained."""
        self._in_transaction.add(producer_id)

    def filter_batch(self, scanned: ScannedBatch) -> Steps[Batch | None]:
        """Return the batch to retain: the same object if unchanged, or None to drop it."""
        batch, header = scanned.batch, scanned.batch.header
        if header.is_control:
            return (yield from self._filter_marker(batch))
        if header.is_transactional:
            self.mark_transaction_open(header.producer_id)
        retained = (
            None if scanned.is_aborted else (yield from self._drop_old_values_and_tombstones(batch))
        )
        if retained is None and self._is_producers_last_batch(header):
            return _empty_batch(header) if header.record_count else batch
        return retained

    def _filter_marker(self, batch: Batch) -> Steps[Batch | None]:
        header = batch.header
        if header.producer_id in self._in_transaction:
            self._in_transaction.remove(header.producer_id)
            return batch
        if not header.attributes & DELETE_HORIZON:
            return (
                yield from self._with_delete_horizon(header, (yield from decompress_steps(batch)))
            )
        if not self._has_expired(header) or self._is_needed_for_fencing(header):
            return batch
        self.purge_offset = header.last_offset + 1
        return None

    def _drop_old_values_and_tombstones(self, batch: Batch) -> Steps[Batch | None]:
        """Drop superseded records, and each tombstone whose delete horizon has passed."""
        header, map_end = batch.header, self.mapped_range.stop
        if header.base_offset >= map_end:
            return batch
        records = yield from decompress_steps(batch)
        cursor, retained, count = RecordCursor(records), bytearray(), 0
        latest, has_tombstone, drops_tombstones = NO_TIMESTAMP, False, self._has_expired(header)
        while cursor.advance():
            offset, is_tombstone = header.base_offset + cursor.offset_delta, cursor.value_size < 0
            key_start, key_size = cursor.key_start, cursor.key_size
            if offset < map_end and is_tombstone and drops_tombstones:
                self.purge_offset = offset + 1
            elif offset >= map_end or (
                key_size >= 0
                and offset >= self.offset_map.get(records[key_start : key_start + key_size])
            ):
                retained += records[cursor.start : cursor.end]
                count += 1
                latest = max(latest, header.base_timestamp + cursor.timestamp_delta)
                has_tombstone |= is_tombstone
            if self._budget.should_yield_after(cursor.size):
                yield None
        if not count:
            return None
        new_header = replace(
            header,
            record_count=count,
            max_timestamp=header.max_timestamp if header.has_log_append_time else latest,
        )
        # delete.retention.ms starts only in the pass that removes the key's earlier values.
        is_mapped = header.last_offset < map_end
        if has_tombstone and is_mapped and not header.attributes & DELETE_HORIZON:
            return (yield from self._with_delete_horizon(new_header, memoryview(retained)))
        if count == header.record_count:
            return batch
        return assemble_batch(new_header, (yield from compress_steps(header.codec, retained)))

    def _with_delete_horizon(self, header: BatchHeader, records: memoryview) -> Steps[Batch]:
        """Store the delete horizon as the base timestamp (KIP-534), and adjust every delta."""
        cursor, rebased = RecordCursor(records), bytearray()
        shift = header.base_timestamp - self._horizon_ms
        while cursor.advance():
            delta = (cursor.timestamp_delta + shift + 2**63) % 2**64 - 2**63
            content = records[cursor.content_start : cursor.end]
            rebased += encode_record(delta, cursor.offset_delta, content)
            if self._budget.should_yield_after(cursor.size):
                yield None
        header = replace(
            header, attributes=header.attributes | DELETE_HORIZON, base_timestamp=self._horizon_ms
        )
        return assemble_batch(header, (yield from compress_steps(header.codec, rebased)))

    def _has_expired(self, header: BatchHeader) -> bool:
        has_horizon = bool(header.attributes & DELETE_HORIZON)
        return self._may_purge and has_horizon and header.base_timestamp <= self._now_ms

    def _is_producers_last_batch(self, header: BatchHeader) -> bool:
        state = self._log.producers.states.get(header.producer_id)
        return bool(state and state.batches and state.batches[-1].last_offset == header.last_offset)

    def _is_needed_for_fencing(self, marker: BatchHeader) -> bool:
        """Whether this marker is the only batch of a producer's epoch, and so fences zombies."""
        state = self._log.producers.states.get(marker.producer_id)
        return state is not None and not state.batches and state.epoch == marker.producer_epoch


def _empty_batch(header: BatchHeader) -> Batch:
    attributes = header.attributes & ~(CODEC_MASK | DELETE_HORIZON)
    return assemble_batch(
        replace(header, attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0), b""
    )
