"""Checks a stored log, and says what a broker would do about each problem."""

from collections.abc import Iterator
from itertools import zip_longest

from wirebroker.host.disk import Disk
from wirebroker.log import producer_snapshot, steps
from wirebroker.log.checkpoint import CHECKPOINT_FILE, RecoveryCheckpoint, decode_checkpoint
from wirebroker.log.index import ABORTS, Index
from wirebroker.log.log import GAPS_FILE, TOPIC_ID_FILE
from wirebroker.log.offline.indexes import SavedIndexes
from wirebroker.log.offline.problems import Problem, RecoveryAction
from wirebroker.log.offline.stored_log import DirectoryListing, StoredLog, walk_segment
from wirebroker.log.recovery import parse_topic_id
from wirebroker.log.scan import Damage
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, stem_of
from wirebroker.records.batch import Batch
from wirebroker.records.decoder import flaw_of


class Verification:
    """One pass over one log."""

    def __init__(self, disk: Disk, log: StoredLog) -> None:
        self.batches = self.records = 0
        self._disk = disk
        self._log = log
        self._checkpoint_path = f"{log.path}/{CHECKPOINT_FILE}"
        # Before the listing, so that it cannot speak of files that a broker has made since.
        self._sealed = steps.read_file(disk, self._checkpoint_path)
        self._listing = DirectoryListing(disk, log.path)
        self._bases = self._listing.bases()
        saved = decode_checkpoint(self._sealed)
        self._saved = saved
        self._summaries = {each.base_offset: each for each in saved.segments} if saved else {}
        self._is_believed = saved is not None and self._fits(saved)
        self._has_gaps = steps.read_file(disk, f"{log.path}/{GAPS_FILE}") is not None
        self._is_cut = False
        self._is_whole = True
        self._end_offset = 0
        self._last_writes: dict[int, list[tuple[str, int]]] = {}  # Snapshots' producers, by offset.

    def problems(self) -> Iterator[Problem]:
        only_base = self._log.only_base
        if only_base is not None:
            later = next((base for base in self._bases if base > only_base), None)
            yield from self._check_segment(only_base, later)
            return
        yield from self._check_small_files()
        yield from self._check_snapshots()
        for base, later in zip_longest(self._bases, self._bases[1:]):
            yield from self._check_segment(base, later)
        saved = self._saved
        if saved and self._is_whole and self._end_offset < saved.recovery_point:
            what = f"the log ends at offset {self._end_offset}, short of {saved.recovery_point}"
            yield Problem(self._checkpoint_path, 0, what, RecoveryAction.SHORTENED)

    def _fits(self, saved: RecoveryCheckpoint) -> bool:
        """Whether a start would go by the checkpoint, and so read only what lies beyond it."""
        bases = self._bases
        summaries = [each for each in saved.segments if bases and each.base_offset >= bases[0]]
        if not summaries or [each.base_offset for each in summaries] != bases[: len(summaries)]:
            return False
        for summary in summaries:
            try:
                grown = self._disk.size(self._log.segment_path(summary.base_offset)) - summary.size
            except FileNotFoundError:
                return False
            if grown < 0 or (grown and summary is not summaries[-1]):
                return False
            stem = stem_of(self._log.path, summary.base_offset)
            if Index.load(ABORTS, self._disk, stem, summary.aborts) is None:
                return False
        snapshot = steps.read_file(self._disk, self._snapshot_path(saved.recovery_point))
        return producer_snapshot.decode_snapshot(snapshot) is not None

    def _snapshot_path(self, offset: int) -> str:
        return stem_of(self._log.path, offset) + producer_snapshot.SUFFIX

    def _check_small_files(self) -> Iterator[Problem]:
        path, bases = f"{self._log.path}/{TOPIC_ID_FILE}", self._bases
        if bases and parse_topic_id(steps.read_file(self._disk, path)) is None:
            yield Problem(path, 0, "the topic's id is missing or damaged", RecoveryAction.REWRITTEN)
        if self._sealed is not None and self._saved is None:
            yield Problem(
                self._checkpoint_path, 0, "it does not match its CRC", RecoveryAction.REREAD
            )
        if bases and bases[0] > self._listing.start_offset:
            what = f"the segments from offset {self._listing.start_offset} up to here are missing"
            is_hopeless = self._saved is None and not self._listing.start_offset
            self._is_cut = is_hopeless
            fate = RecoveryAction.CUT if is_hopeless else RecoveryAction.ADVANCED
            yield Problem(self._log.segment_path(bases[0]), 0, what, fate)

    def _check_snapshots(self) -> Iterator[Problem]:
        point = self._saved.recovery_point if self._saved else None
        for offset in sorted({*filter(None, self._bases), *filter(None, [point])}):
            if self._bases and offset < self._bases[0]:
                continue  # Retention has overtaken the checkpoint.
            path = self._snapshot_path(offset)
            content = steps.read_file(self._disk, path)
            producers = producer_snapshot.decode_snapshot(content)
            if producers is None:
                what = "it is missing" if content is None else "it does not match its CRC"
                is_replayed = not self._is_believed or offset > (point or 0)
                fate = (
                    RecoveryAction.REBUILT
                    if is_replayed and offset in self._bases[1:]
                    else RecoveryAction.FORGOTTEN
                )
                yield Problem(path, 0, what, RecoveryAction.REREAD if offset == point else fate)
                continue
            for producer_id, state in producers.states.items():
                if state.batches:
                    last_offset = state.batches[-1].last_offset
                    self._last_writes.setdefault(last_offset, []).append((path, producer_id))
                    if last_offset >= offset:
                        what = f"it has producer {producer_id} at a later offset, {last_offset}"
                        yield Problem(path, 0, what, RecoveryAction.MISLEADING)

    def _check_segment(self, base: int, later_base: int | None) -> Iterator[Problem]:
        path, summary = self._log.segment_path(base), self._summaries.get(base)
        try:
            file = self._disk.open(path)
        except FileNotFoundError:
            self._is_whole = False
            return  # A running broker has just deleted it.
        trusted_bytes = summary.size if summary and self._is_believed else 0
        indexes = SavedIndexes(self._disk, stem_of(self._log.path, base), base, summary)
        self._end_offset, is_sound = base, True
        for position, batch in walk_segment(file, path):
            is_trusted = position < trusted_bytes
            # Only compaction leaves gaps: below the checkpoint, or in what a follower has copied.
            allows_no_gap = is_sound and self._is_believed and not (is_trusted or self._has_gaps)
            if isinstance(batch, Damage):
                what = batch.reason
            elif not self._may_follow(batch, base, allows_no_gap):
                what = f"offset {batch.header.base_offset} cannot follow {self._end_offset - 1}"
            else:
                self._end_offset = batch.header.last_offset + 1
                yield from self._check_batch(path, position, batch, indexes)
                continue
            is_tail = is_sound and self._end_offset == later_base
            yield Problem(path, position, what, self._fate(is_trusted, is_tail=is_tail))
            is_sound = self._is_whole = False
        if is_sound and later_base not in (None, self._end_offset):
            what = f"it ends at offset {self._end_offset}, and the next begins at {later_base}"
            is_trusted = self._is_believed and later_base in self._summaries
            yield Problem(path, file.size(), what, self._fate(is_trusted))
            is_sound = False
        is_complete = is_sound and summary is not None and file.size() >= summary.size
        yield from indexes.problems(is_complete, self._is_believed)

    def _may_follow(self, batch: Batch, base: int, allows_no_gap: bool) -> bool:
        header, end = batch.header, self._end_offset
        is_rising = end <= header.base_offset <= header.last_offset <= base + MAX_RELATIVE_OFFSET
        return is_rising and not (allows_no_gap and header.base_offset != end)

    def _fate(self, is_trusted: bool, *, is_tail: bool = False) -> RecoveryAction:
        if is_trusted:
            return RecoveryAction.UNREAD
        if self._is_cut:
            return RecoveryAction.BEYOND_CUT
        self._is_cut = not is_tail
        return RecoveryAction.TRIMMED if is_tail else RecoveryAction.CUT

    def _check_batch(
        self, path: str, position: int, batch: Batch, indexes: SavedIndexes
    ) -> Iterator[Problem]:
        header, flaw = batch.header, flaw_of(batch)
        self.batches += 1
        self.records += header.record_count
        indexes.note(position, batch, is_readable=flaw is None)
        if flaw:
            yield Problem(path, position, flaw, RecoveryAction.SERVED)
        for snapshot, producer_id in self._last_writes.pop(header.last_offset, ()):
            if header.record_count and producer_id != header.producer_id:
                what = f"offset {header.last_offset} is not producer {producer_id}'s, as it says"
                yield Problem(snapshot, 0, what, RecoveryAction.MISLEADING)
