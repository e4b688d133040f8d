"""Log recovery: loads a log from disk after a clean or unclean shutdown (Kafka's LogLoader).

Data below the checkpoint's recovery point is trusted, and only the rest is read. If no checkpoint
matches the files, the whole log is read. The log is truncated at the first corrupt batch.
"""

import logging
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wirebroker.log import checkpoint, producer_snapshot, steps
from wirebroker.log.checkpoint import RecoveryCheckpoint, read_snapshot
from wirebroker.log.compaction.swap import recover_interrupted_swap
from wirebroker.log.corruption import truncate_at_corruption
from wirebroker.log.directory import LogDirectory, is_transient
from wirebroker.log.index import INDEX_KINDS, OFFSET_INDEX, TIME_INDEX, TRANSACTION_INDEX
from wirebroker.log.log import GAPS_FILE, TOPIC_ID_FILE, Log
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.purge_offset import read_purge_offset
from wirebroker.log.scan import CorruptBatch, scan_batches
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, SUFFIX, Segment, file_stem, parse_file_name
from wirebroker.log.steps import Steps
from wirebroker.log.truncation import TRUNCATION_COPY_FILE
from wirebroker.protocol.topics import TopicPartition, id_from_text

logger = logging.getLogger("wirebroker.log")

_TOPIC_ID = re.compile(rb"version: 0\s+topic_id: ([A-Za-z0-9_-]{22})\s*")

ProgressCallback = Callable[[int], None]


def read_topic_id(directory: LogDirectory, partition: TopicPartition) -> bytes | None:
    content = steps.read_file(directory.disk, f"{directory.path_of(partition)}/{TOPIC_ID_FILE}")
    return parse_topic_id(content)


def parse_topic_id(content: bytes | None) -> bytes | None:
    match = _TOPIC_ID.fullmatch(content or b"")
    return id_from_text(match[1].decode()) if match else None


def recover(log: Log, now_ms: int, progress: ProgressCallback = lambda _: None) -> Steps[None]:
    """Load a new `Log` from its directory. `progress` is called with each batch's size."""
    yield from recover_interrupted_swap(log)
    saved, start = checkpoint.read_checkpoint(log), checkpoint.read_start_offset(log)
    segments = yield from _find_segments(log, start or 0, now_ms)
    if segments and segments[0].base_offset and not start and saved is None:
        # Nothing was ever deleted, so a power failure lost the first segment's directory entry.
        yield from truncate_at_corruption(log, f"{log.path} has lost its first segment", segments)
        segments = []
    if segments:
        with _ignore_transient_errors():
            yield from _repair_metadata_files(log, start, segments[0].base_offset)
    is_restored = saved is not None and _restore_from_checkpoint(log, saved, segments)
    if not is_restored:
        segments = [Segment(log.directory, s.stem, s.base_offset, now_ms) for s in segments]
        yield from _prepare_full_replay(log, saved, segments)
    if segments:
        # Local compaction leaves no offset gaps above the recovery point.
        has_no_gaps = is_restored and GAPS_FILE not in log.directory.disk.list(log.path)
        yield from _replay(log, segments[len(log.segments) :], has_no_gaps, progress)
        # A killed broker may have left directory entries unsynced. The next flush syncs them.
        log.segments[-1].synced_size = None
    if saved is not None and log.end_offset < saved.recovery_point:
        lost = log.path, log.end_offset, saved.recovery_point
        logger.error(
            "%s ends at offset %d, below its recovery point %d: flushed records are lost", *lost
        )
    yield from _restore_start_offset(log, start or 0, now_ms)
    log.purge_offset = read_purge_offset(log)
    _remove_orphaned_files(log)
    # A snapshot above the new log end offset would be trusted once the log grew back to it.
    if checkpoint.remove_unneeded_snapshots(log):
        yield from steps.sync_directory(log.directory.disk, log.path)


@contextmanager
def _ignore_transient_errors() -> Iterator[None]:
    """Skip an optional repair on a transient error such as a full disk. The next start retries."""
    try:
        yield
    except OSError as error:
        if not is_transient(error):
            raise


def _find_segments(log: Log, start: int, now_ms: int) -> Steps[list[Segment]]:
    """List the segments. Finishes deleting those below `start`, which a crash can interrupt."""
    bases = checkpoint.list_file_offsets(log, SUFFIX)
    segments = [Segment(log.directory, file_stem(log.path, base), base, now_ms) for base in bases]
    deleted = max(bisect_right(bases, start) - 1, 0)
    while deleted and read_snapshot(log, bases[deleted]) is None:
        deleted -= 1  # The previous segment is needed to rebuild the producer state.
    # The broker may have been killed before it synced the snapshot or the log start offset.
    disk = log.directory.disk
    if deleted:
        yield from steps.sync_file(disk.open(segments[deleted].stem + producer_snapshot.SUFFIX))
    if bases and bases[0] < start:
        yield from steps.sync_directory(disk, log.path)
    for segment in segments[:deleted]:
        segment.remove_files()
    return segments[deleted:]


def _repair_metadata_files(log: Log, start: int | None, first_base: int) -> Steps[None]:
    lacks_start = start is None or start < first_base
    lacks_id = read_topic_id(log.directory, log.partition) is None
    if lacks_start:
        checkpoint.write_start_marker(log, first_base)
    if lacks_id:
        yield from steps.sync_file(log.write_topic_id())
    if lacks_start or lacks_id:
        yield from steps.sync_directory(log.directory.disk, log.path)


def _restore_from_checkpoint(log: Log, saved: RecoveryCheckpoint, segments: list[Segment]) -> bool:
    """Restore the log's state from the checkpoint. Returns False if the files do not match it."""
    first_base = segments[0].base_offset if segments else saved.recovery_point + 1
    summaries = [summary for summary in saved.segments if summary.base_offset >= first_base]
    producers = read_snapshot(log, saved.recovery_point)
    if producers is None or not 0 < len(summaries) <= len(segments):
        return False
    for segment, summary in zip(segments, summaries, strict=False):
        if segment.base_offset != summary.base_offset:
            return False
        grown = log.directory.disk.size(segment.path) - summary.size
        if grown < 0 or (grown and summary is not summaries[-1]) or not segment.restore(summary):
            return False
    log.segments, log.producers = segments[: len(summaries)], producers
    log.epochs.entries = saved.epochs
    log.end_offset = log.synced_offset = log.recovery_point = saved.recovery_point
    indexed = set(checkpoint.list_file_offsets(log, OFFSET_INDEX.suffix))
    indexed.intersection_update(checkpoint.list_file_offsets(log, TIME_INDEX.suffix))
    for segment in log.segments:
        if segment.base_offset not in indexed:
            segment.indexes()
            segment.summary = None  # So that the next checkpoint writes the files again.
    return True


def _prepare_full_replay(
    log: Log, saved: RecoveryCheckpoint | None, segments: list[Segment]
) -> Steps[None]:
    disk = log.directory.disk
    base = segments[0].base_offset if segments else 0
    if saved is not None:
        if saved.recovery_point > base:  # Otherwise retention has just deleted past it.
            logger.warning("%s does not match its checkpoint; reading all of it", log.path)
        disk.remove(f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
        yield from steps.sync_directory(disk, log.path)
    producers = read_snapshot(log, base)
    if base and producers is None:
        logger.warning("%s has lost its producer state from before offset %d", log.path, base)
    log.segments, log.producers = segments[:1], producers or ProducerStateManager()
    log.end_offset = log.synced_offset = log.recovery_point = base
    for offset in checkpoint.list_file_offsets(log, TRANSACTION_INDEX.suffix):
        disk.remove(file_stem(log.path, offset) + TRANSACTION_INDEX.suffix)


def _replay(
    log: Log, later: list[Segment], has_no_gaps: bool, progress: ProgressCallback
) -> Steps[None]:
    while True:
        cause = None
        try:
            _replay_last_segment(log, has_no_gaps, progress)
        except CorruptBatch as corruption:
            cause = corruption.message
        if not later or later[0].base_offset != log.end_offset:
            break
        if cause:
            # No offset is missing: a power failure restored the bytes of a failed append.
            yield from truncate_at_corruption(log, cause, [])
        if read_snapshot(log, log.end_offset) is None:
            with _ignore_transient_errors():
                log.write_snapshot()
        log.segments.append(later.pop(0))
    if cause or later:
        gap = (
            f"{log.segments[-1].path} ends at offset {log.end_offset}, "
            "which is not the next segment's base offset"
        )
        yield from truncate_at_corruption(log, cause or gap, later)


def _replay_last_segment(log: Log, has_no_gaps: bool, progress: ProgressCallback) -> None:
    segment = log.segments[-1]
    file_size = log.directory.disk.size(segment.path)
    if file_size == segment.size:
        return
    last_possible = segment.base_offset + MAX_RELATIVE_OFFSET
    for batch in scan_batches(segment.file, segment.path, segment.size, file_size):
        header = batch.header
        # The CRC does not cover the base offset.
        is_in_order = log.end_offset <= header.base_offset <= header.last_offset <= last_possible
        if not is_in_order or (has_no_gaps and header.base_offset != log.end_offset):
            reason = f"offset {header.base_offset} cannot follow {log.end_offset - 1}"
            raise CorruptBatch(segment.path, segment.size, reason)
        log.apply_batch(batch)
        progress(header.size)


def _restore_start_offset(log: Log, start: int, now_ms: int) -> Steps[None]:
    if start > log.end_offset:
        # Corruption truncated the log below its start offset. Deleted offsets must not be reused.
        deleted, log.segments = log.segments, []
        log.end_offset = log.synced_offset = log.recovery_point = start
        log.roll(now_ms)
        yield from checkpoint.sync_log(log)
        for segment in deleted:
            segment.remove_files()
    log.advance_start_offset(max(start, log.segments[0].base_offset) if log.segments else 0)


def _remove_orphaned_files(log: Log) -> None:
    disk, suffixes = log.directory.disk, {kind.suffix for kind in INDEX_KINDS}
    bases = {segment.base_offset for segment in log.segments}
    for name in disk.list(log.path):
        offset, suffix = parse_file_name(name) or (None, None)
        if name == TRUNCATION_COPY_FILE or (suffix in suffixes and offset not in bases):
            disk.remove(f"{log.path}/{name}")
