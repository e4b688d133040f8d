"""Checks one segment's index files against its batches."""

from collections.abc import Iterator

from wirebroker.host.disk import Disk
from wirebroker.log.index import (
    INDEX_KINDS,
    OFFSET_INDEX,
    TIME_INDEX,
    TRANSACTION_INDEX,
    Index,
    IndexKind,
)
from wirebroker.log.offline.problems import Problem, RecoveryAction
from wirebroker.log.segment import SegmentSummary
from wirebroker.records.batch import NO_TIMESTAMP, Batch
from wirebroker.records.markers import read_marker


class IndexVerifier:
    """Checks only the index entries that the checkpoint covers, since a broker reads no others."""

    def __init__(
        self, disk: Disk, stem: str, base_offset: int, summary: SegmentSummary | None
    ) -> None:
        self._stem = stem
        self._base_offset = base_offset
        self._max_timestamp = NO_TIMESTAMP
        self._unreadable: list[IndexKind] = []
        # Maps each entry to its position in the file. An entry is removed when a batch matches it.
        self._unmatched: dict[IndexKind, dict[tuple[int, int], int]] = {
            kind: {} for kind in INDEX_KINDS
        }
        if summary is None:
            return
        for kind, saved, (first, second) in (
            (OFFSET_INDEX, summary.offsets, (0, 1)),
            (TIME_INDEX, summary.times, (0, 1)),
            (TRANSACTION_INDEX, summary.aborts, (1, 3)),  # Producer id and marker offset.
        ):
            index = Index.load(kind, disk, stem, saved)
            if index is None:
                self._unreadable.append(kind)
            else:
                rows = enumerate(zip(index.columns[first], index.columns[second], strict=True))
                self._unmatched[kind] = {row: number * index.row_bytes for number, row in rows}

    def match_batch(self, position: int, batch: Batch, *, is_readable: bool) -> None:
        header = batch.header
        relative_offset = header.last_offset - self._base_offset
        self._unmatched[OFFSET_INDEX].pop((relative_offset, position), None)
        if header.max_timestamp > self._max_timestamp:
            self._max_timestamp = header.max_timestamp
            self._unmatched[TIME_INDEX].pop((header.max_timestamp, relative_offset), None)
        marker = read_marker(batch) if is_readable else None
        if header.is_control and not (marker and marker.committed):
            self._unmatched[TRANSACTION_INDEX].pop((header.producer_id, header.base_offset), None)

    def problems(self, is_segment_valid: bool, is_checkpoint_trusted: bool) -> Iterator[Problem]:
        for kind in self._unreadable:
            action = RecoveryAction.REREAD if kind is TRANSACTION_INDEX else RecoveryAction.REBUILT
            description = "it is missing, or does not match the CRC in the checkpoint"
            yield Problem(self._stem + kind.suffix, 0, description, action)
        for kind, unmatched in self._unmatched.items():
            if unmatched and is_segment_valid:  # Otherwise the segment's corruption is the cause.
                description = f"{len(unmatched)} of its entries, from here on, match no batch"
                action = RecoveryAction.TRUSTED if is_checkpoint_trusted else RecoveryAction.REBUILT
                yield Problem(
                    self._stem + kind.suffix, min(unmatched.values()), description, action
                )
