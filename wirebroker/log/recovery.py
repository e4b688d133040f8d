"""Opening a log that is already on disk, however its last run ended.

The checkpoint vouches for what lies below its recovery point, and only the rest is read. Without a
checkpoint that fits the files, everything is. The first bad batch ends the log.
"""

import logging
import re
from collections.abc import Callable

from wirebroker.log import checkpoint, snapshots, steps
from wirebroker.log.checkpoint import Checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.index import ABORTS, KINDS, OFFSETS, TIMES
from wirebroker.log.log import TOPIC_ID_FILE, Log
from wirebroker.log.producers import Producers
from wirebroker.log.scan import Damage, scan_batches
from wirebroker.log.segment import MAX_RELATIVE_OFFSET, SUFFIX, Segment, stem_of
from wirebroker.log.steps import Steps
from wirebroker.protocol.topics import TopicPartition, id_from_text

logger = logging.getLogger("wirebroker.log")

_TOPIC_ID = re.compile(rb"version: 0\s+topic_id: ([A-Za-z0-9_-]{22})\s*")
_COPY_BYTES = 1024 * 1024


def stored_topic_id(directory: LogDirectory, partition: TopicPartition) -> bytes | None:
    content = steps.read_file(directory.disk, f"{directory.path_of(partition)}/{TOPIC_ID_FILE}")
    match = _TOPIC_ID.fullmatch(content or b"")
    return id_from_text(match[1].decode()) if match else None


def recover(log: Log, now_ms: int, progress: Callable[[int], None] = lambda _: None) -> Steps[None]:
    """Fill a new `Log` from its directory. `progress` is told of each batch's bytes."""
    disk = log.directory.disk
    bases = checkpoint.offsets_of(log, SUFFIX)
    segments = [Segment(log.directory, stem_of(log.path, base), base, now_ms) for base in bases]
    saved = checkpoint.read_checkpoint(log)
    if saved is None or not _resume(log, saved, segments):
        segments = [Segment(log.directory, s.stem, s.base_offset, now_ms) for s in segments]
        if segments:
            _start_over(log, segments[0])
        if saved is not None:
            logger.warning("%s does not match its checkpoint; reading all of it", log.path)
            disk.remove(f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
            yield from steps.sync_directory(disk, log.path)

    unread = segments[len(log.segments) :]
    try:
        if segments:
            _replay(log, unread, progress)
    except Damage as damage:
        yield from _cut(log, damage, segments[len(log.segments) :])
    if saved is not None and log.end_offset < saved.recovery_point:
        lost = log.path, log.end_offset, saved.recovery_point
        logger.error("%s ends at offset %d, though it was durable up to %d", *lost)
    yield from _restore_start(log, now_ms)
    # One from beyond the new end would be believed, once the log had grown to its offset again.
    if checkpoint.remove_spare_snapshots(log):
        yield from steps.sync_directory(disk, log.path)


def _resume(log: Log, saved: Checkpoint, segments: list[Segment]) -> bool:
    """Believe the checkpoint, if the files are those that it describes."""
    first_base = segments[0].base_offset if segments else saved.recovery_point + 1
    summaries = [summary for summary in saved.segments if summary.base_offset >= first_base]
    producers = _snapshot_at(log, saved.recovery_point)
    if producers is None or not 0 < len(summaries) <= len(segments):
        return False
    for segment, summary in zip(segments, summaries, strict=False):
        if segment.base_offset != summary.base_offset:
            return False
        grown = log.directory.disk.size(segment.path) - summary.size
        if grown < 0 or (grown and summary is not summaries[-1]) or not segment.restore(summary):
            return False
    log.segments, log.producers, log.epochs.starts = (
        segments[: len(summaries)],
        producers,
        saved.epochs,
    )
    log.end_offset = log.synced_offset = log.recovery_point = saved.recovery_point
    indexed = set(checkpoint.offsets_of(log, OFFSETS.suffix))
    indexed.intersection_update(checkpoint.offsets_of(log, TIMES.suffix))
    for segment in log.segments:
        if segment.base_offset not in indexed:
            segment.indexes()
            segment.summary = None  # So that the next checkpoint writes the files again.
    return True


def _start_over(log: Log, first: Segment) -> None:
    log.segments = [first]
    log.end_offset = log.synced_offset = log.recovery_point = first.base_offset
    log.producers = _snapshot_at(log, first.base_offset) or Producers()
    for offset in checkpoint.offsets_of(log, ABORTS.suffix):
        log.directory.disk.remove(stem_of(log.path, offset) + ABORTS.suffix)


def _snapshot_at(log: Log, offset: int) -> Producers | None:
    path = stem_of(log.path, offset) + snapshots.SUFFIX
    return snapshots.decode_snapshot(steps.read_file(log.directory.disk, path))


def _replay(log: Log, later: list[Segment], progress: Callable[[int], None]) -> None:
    _replay_last_segment(log, progress)
    for segment in later:
        if segment.base_offset != log.end_offset:
            last = log.segments[-1]
            reason = f"it ends at offset {log.end_offset}, short of the next segment"
            raise Damage(last.path, last.size, reason)
        log.segments.append(segment)
        _replay_last_segment(log, progress)


def _replay_last_segment(log: Log, progress: Callable[[int], None]) -> None:
    segment = log.segments[-1]
    file_size = log.directory.disk.size(segment.path)
    if file_size == segment.size:
        return
    for batch in scan_batches(segment.file, segment.path, segment.size, file_size):
        header = batch.header
        # The CRC does not cover the base offset.
        last_possible = segment.base_offset + MAX_RELATIVE_OFFSET
        if not log.end_offset <= header.base_offset <= header.last_offset <= last_possible:
            reason = f"offset {header.base_offset} cannot follow {log.end_offset - 1}"
            raise Damage(segment.path, segment.size, reason)
        log.absorb(header, batch)
        progress(header.size)


def _cut(log: Log, damage: Damage, later: list[Segment]) -> Steps[None]:
    """Nothing is thrown away: a torn tail cannot be told from damage with good data behind it."""
    disk, last = log.directory.disk, log.segments[-1]
    aside = yield from log.directory.make_room_aside(log.partition)
    file, size = last.file, disk.size(last.path)
    if size > last.size:
        copy = disk.open(f"{stem_of(aside, last.base_offset)}.from-byte-{last.size}", create=True)
        for position in range(last.size, size, _COPY_BYTES):
            copy.append([file.read_at(position, _COPY_BYTES)])
        yield from steps.sync_file(copy)
    for segment in reversed(later):
        disk.rename(segment.path, stem_of(aside, segment.base_offset) + SUFFIX)
    for kind in KINDS:
        for offset in checkpoint.offsets_of(log, kind.suffix):
            if offset > last.base_offset:
                disk.remove(stem_of(log.path, offset) + kind.suffix)
    yield from steps.sync_directory(disk, aside)
    yield from steps.sync_directory(disk, log.path)
    file.truncate(last.size)
    yield from steps.sync_file(file)
    logger.warning(
        "%s. %s now ends at offset %d; the %d bytes and %d segments after that are in %s",
        *(damage.message, log.partition, log.end_offset, size - last.size, len(later), aside),
    )


def _restore_start(log: Log, now_ms: int) -> Steps[None]:
    start = checkpoint.read_start_offset(log)
    if start is None:
        logger.error("%s has a damaged log start; deleted records may be visible again", log.path)
    start = max(start or 0, log.segments[0].base_offset if log.segments else 0)
    if start > log.end_offset:
        # Records were deleted before they had been synced. Their offsets must not be used again.
        while log.segments:
            log.segments.pop().remove_files()
        yield from steps.sync_directory(log.directory.disk, log.path)
        log.end_offset = log.synced_offset = log.recovery_point = start
        log.roll(now_ms)
    log.advance_start(start)
