"""Verifies a stored log, and reports what a broker would do about each problem."""

from collections.abc import Iterator
from itertools import zip_longest

from wirebroker.host.disk import Disk
from wirebroker.log import producer_snapshot, steps
from wirebroker.log.checkpoint import CHECKPOINT_FILE, RecoveryCheckpoint, decode_checkpoint
from wirebroker.log.index import TRANSACTION_INDEX, Index
from wirebroker.log.log import GAPS_FILE, TOPIC_ID_FILE
from wirebroker.log.offline.indexes import IndexVerifier
from wirebroker.log.offline.problems import Problem, RecoveryAction
from wirebroker.log.offline.stored_log import DirectoryListing, StoredLog, walk_segment
from wirebroker.log.recovery import parse_topic_id
from wirebroker.log.scan import CorruptBatch
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, file_stem
from wirebroker.records.batch import Batch
from wirebroker.records.decoder import find_batch_error


class LogVerifier:
    """A single verification pass over one log."""

    def __init__(self, disk: Disk, log: StoredLog) -> None:
        self.batches = self.records = 0
        self._disk = disk
        self._log = log
        self._checkpoint_path = f"{log.path}/{CHECKPOINT_FILE}"
        # Read before the listing, so that it cannot refer to files that are newer than the listing.
        self._checkpoint_bytes = steps.read_file(disk, self._checkpoint_path)
        self._listing = DirectoryListing(disk, log.path)
        self._base_offsets = self._listing.base_offsets()
        checkpoint = decode_checkpoint(self._checkpoint_bytes)
        self._checkpoint = checkpoint
        self._summaries = (
            {each.base_offset: each for each in checkpoint.segments} if checkpoint else {}
        )
        self._is_checkpoint_trusted = checkpoint is not None and self._matches_files(checkpoint)
        self._has_gaps = steps.read_file(disk, f"{log.path}/{GAPS_FILE}") is not None
        self._is_truncated = False
        self._is_complete = True
        self._end_offset = 0
        # By last offset: the snapshot path and producer id.
        self._last_writes: dict[int, list[tuple[str, int]]] = {}

    def problems(self) -> Iterator[Problem]:
        only_base = self._log.only_base_offset
        if only_base is not None:
            next_base = next((base for base in self._base_offsets if base > only_base), None)
            yield from self._check_segment(only_base, next_base)
            return
        yield from self._check_metadata_files()
        yield from self._check_snapshots()
        for base, next_base in zip_longest(self._base_offsets, self._base_offsets[1:]):
            yield from self._check_segment(base, next_base)
        checkpoint = self._checkpoint
        if checkpoint and self._is_complete and self._end_offset < checkpoint.recovery_point:
            description = (
                f"the log ends at offset {self._end_offset}, short of {checkpoint.recovery_point}"
            )
            yield Problem(self._checkpoint_path, 0, description, RecoveryAction.DATA_LOST)

    def _matches_files(self, checkpoint: RecoveryCheckpoint) -> bool:
        """Whether recovery would trust the checkpoint, and read only above its recovery point."""
        base_offsets = self._base_offsets
        summaries = [
            each
            for each in checkpoint.segments
            if base_offsets and each.base_offset >= base_offsets[0]
        ]
        if (
            not summaries
            or [each.base_offset for each in summaries] != base_offsets[: len(summaries)]
        ):
            return False
        for summary in summaries:
            try:
                grown = self._disk.size(self._log.segment_path(summary.base_offset)) - summary.size
            except FileNotFoundError:
                return False
            if grown < 0 or (grown and summary is not summaries[-1]):
                return False
            stem = file_stem(self._log.path, summary.base_offset)
            if Index.load(TRANSACTION_INDEX, self._disk, stem, summary.aborts) is None:
                return False
        snapshot = steps.read_file(self._disk, self._snapshot_path(checkpoint.recovery_point))
        return producer_snapshot.decode_snapshot(snapshot) is not None

    def _snapshot_path(self, offset: int) -> str:
        return file_stem(self._log.path, offset) + producer_snapshot.SUFFIX

    def _check_metadata_files(self) -> Iterator[Problem]:
        path, base_offsets = f"{self._log.path}/{TOPIC_ID_FILE}", self._base_offsets
        if base_offsets and parse_topic_id(steps.read_file(self._disk, path)) is None:
            yield Problem(path, 0, "the topic's id is missing or damaged", RecoveryAction.REWRITTEN)
        if self._checkpoint_bytes is not None and self._checkpoint is None:
            yield Problem(
                self._checkpoint_path, 0, "it does not match its CRC", RecoveryAction.REREAD
            )
        if base_offsets and base_offsets[0] > self._listing.start_offset:
            description = (
                f"the segments from offset {self._listing.start_offset} up to here are missing"
            )
            must_truncate = self._checkpoint is None and not self._listing.start_offset
            self._is_truncated = must_truncate
            action = RecoveryAction.TRUNCATED if must_truncate else RecoveryAction.START_MOVED
            yield Problem(self._log.segment_path(base_offsets[0]), 0, description, action)

    def _check_snapshots(self) -> Iterator[Problem]:
        recovery_point = self._checkpoint.recovery_point if self._checkpoint else None
        for offset in sorted({*filter(None, self._base_offsets), *filter(None, [recovery_point])}):
            if self._base_offsets and offset < self._base_offsets[0]:
                continue  # Retention has deleted past the recovery point.
            path = self._snapshot_path(offset)
            content = steps.read_file(self._disk, path)
            producers = producer_snapshot.decode_snapshot(content)
            if producers is None:
                description = "it is missing" if content is None else "it does not match its CRC"
                is_replayed = not self._is_checkpoint_trusted or offset > (recovery_point or 0)
                action = (
                    RecoveryAction.REBUILT
                    if is_replayed and offset in self._base_offsets[1:]
                    else RecoveryAction.STATE_LOST
                )
                yield Problem(
                    path,
                    0,
                    description,
                    RecoveryAction.REREAD if offset == recovery_point else action,
                )
                continue
            for producer_id, state in producers.states.items():
                if state.batches:
                    last_offset = state.batches[-1].last_offset
                    self._last_writes.setdefault(last_offset, []).append((path, producer_id))
                    if last_offset >= offset:
                        description = (
                            f"it has producer {producer_id} at a later offset, {last_offset}"
                        )
                        yield Problem(path, 0, description, RecoveryAction.MISLEADING)

    def _check_segment(self, base: int, next_base: int | None) -> Iterator[Problem]:
        path, summary = self._log.segment_path(base), self._summaries.get(base)
        try:
            file = self._disk.open(path)
        except FileNotFoundError:
            self._is_complete = False
            return  # A running broker has just deleted it.
        trusted_bytes = summary.size if summary and self._is_checkpoint_trusted else 0
        indexes = IndexVerifier(self._disk, file_stem(self._log.path, base), base, summary)
        self._end_offset, is_valid = base, True
        for position, batch in walk_segment(file, path):
            is_trusted = position < trusted_bytes
            # Only compaction leaves gaps: below the recovery point, or in a follower's log.
            forbids_gap = (
                is_valid and self._is_checkpoint_trusted and not (is_trusted or self._has_gaps)
            )
            if isinstance(batch, CorruptBatch):
                description = batch.reason
            elif not self._may_follow(batch, base, forbids_gap):
                description = (
                    f"offset {batch.header.base_offset} cannot follow {self._end_offset - 1}"
                )
            else:
                self._end_offset = batch.header.last_offset + 1
                yield from self._check_batch(path, position, batch, indexes)
                continue
            is_tail = is_valid and self._end_offset == next_base
            yield Problem(
                path, position, description, self._recovery_action(is_trusted, is_tail=is_tail)
            )
            is_valid = self._is_complete = False
        if is_valid and next_base not in (None, self._end_offset):
            description = (
                f"it ends at offset {self._end_offset}, and the next begins at {next_base}"
            )
            is_trusted = self._is_checkpoint_trusted and next_base in self._summaries
            yield Problem(path, file.size(), description, self._recovery_action(is_trusted))
            is_valid = False
        is_complete = is_valid and summary is not None and file.size() >= summary.size
        yield from indexes.problems(is_complete, self._is_checkpoint_trusted)

    def _may_follow(self, batch: Batch, base: int, forbids_gap: bool) -> bool:
        header, end = batch.header, self._end_offset
        is_increasing = (
            end <= header.base_offset <= header.last_offset <= base + MAX_RELATIVE_OFFSET
        )
        return is_increasing and not (forbids_gap and header.base_offset != end)

    def _recovery_action(self, is_trusted: bool, *, is_tail: bool = False) -> RecoveryAction:
        if is_trusted:
            return RecoveryAction.UNCHECKED
        if self._is_truncated:
            return RecoveryAction.SET_ASIDE
        self._is_truncated = not is_tail
        return RecoveryAction.TRIMMED if is_tail else RecoveryAction.TRUNCATED

    def _check_batch(
        self, path: str, position: int, batch: Batch, indexes: IndexVerifier
    ) -> Iterator[Problem]:
        header, error = batch.header, find_batch_error(batch)
        self.batches += 1
        self.records += header.record_count
        indexes.match_batch(position, batch, is_readable=error is None)
        if error:
            yield Problem(path, position, error, RecoveryAction.SERVED)
        for snapshot, producer_id in self._last_writes.pop(header.last_offset, ()):
            if header.record_count and producer_id != header.producer_id:
                description = (
                    f"offset {header.last_offset} is not producer {producer_id}'s, as it says"
                )
                yield Problem(snapshot, 0, description, RecoveryAction.MISLEADING)
