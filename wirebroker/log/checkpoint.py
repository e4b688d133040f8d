"""Making a log durable, and writing down how far it is, so that a start need not read it again."""

import json
from typing import NamedTuple

from crc32c import crc32c

from wirebroker.log import leader_epoch_cache, producer_snapshot, steps
from wirebroker.log.index import ABORTS, SavedIndex
from wirebroker.log.leader_epoch_cache import EpochEntry
from wirebroker.log.log import START_SUFFIX, TOPIC_ID_FILE, Log
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.segment import SegmentSummary, split_name, stem_of
from wirebroker.log.steps import Steps

CHECKPOINT_FILE = "recovery-checkpoint"


class RecoveryCheckpoint(NamedTuple):
    """Safe when stale or missing: all that it says can be learned again from the segments."""

    segments: list[SegmentSummary]
    epochs: list[EpochEntry]

    @property
    def recovery_point(self) -> int:
        return self.segments[-1].next_offset


def sync_log(log: Log) -> Steps[None]:
    """All that the log holds now will survive a power cut."""
    disk, end_offset = log.directory.disk, log.end_offset
    unsynced = [(s, s.size) for s in log.segments_from(log.synced_offset) if not s.is_synced]
    is_new = unsynced and log.synced_offset <= log.segments[0].base_offset
    for segment, _ in unsynced:
        yield from steps.sync_file(segment.file)
        if segment.synced_size is None and segment.base_offset:
            yield from _sync_if_present(log, segment.stem + producer_snapshot.SUFFIX)
    if is_new:
        yield from _sync_if_present(log, f"{log.path}/{TOPIC_ID_FILE}")
        yield from steps.sync_directory(disk, log.directory.path)
    if any(segment.synced_size is None for segment, _ in unsynced):
        yield from steps.sync_directory(disk, log.path)
    for segment, size in unsynced:
        segment.synced_size = size
    log.synced_offset = end_offset


def _sync_if_present(log: Log, path: str) -> Steps[None]:
    """Recovery may have had no room to write it again."""
    try:
        file = log.directory.disk.open(path)
    except FileNotFoundError:
        return
    yield from steps.sync_file(file)


def needs_checkpoint(log: Log) -> bool:
    return log.recovery_point < log.end_offset or not all(s.is_saved for s in log.segments)


def write_checkpoint(log: Log) -> Steps[None]:
    """The recovery point moves last, once all that it vouches for is durable."""
    disk, segments = log.directory.disk, list(log.segments)
    new_aborts = [s for s in log.segments_from(log.recovery_point - 1) if len(s.aborts)]
    checkpoint = RecoveryCheckpoint([s.save_indexes() for s in segments], list(log.epochs.starts))
    point = checkpoint.recovery_point
    snapshot = producer_snapshot.encode_snapshot(log.producers)
    # Kafka's tools read this file. We go by the copy in the checkpoint.
    steps.write_file(disk, f"{log.path}/{leader_epoch_cache.FILE_NAME}", log.epochs.to_bytes())

    yield from sync_log(log)
    # The other two indexes can be rebuilt from their own segment, so they need no sync.
    for segment in new_aborts:
        yield from steps.sync_file(disk.open(segment.stem + ABORTS.suffix))
    yield from steps.replace_file(
        disk, stem_of(log.path, point) + producer_snapshot.SUFFIX, snapshot
    )
    yield from steps.replace_file(disk, f"{log.path}/{CHECKPOINT_FILE}", seal(checkpoint))
    log.recovery_point = point
    remove_spare_snapshots(log)


def snapshot_at(log: Log, offset: int) -> ProducerStateManager | None:
    path = stem_of(log.path, offset) + producer_snapshot.SUFFIX
    return producer_snapshot.decode_snapshot(steps.read_file(log.directory.disk, path))


def remove_spare_snapshots(log: Log) -> bool:
    """Keeps the one at each segment's start, and the one at the recovery point."""
    disk = log.directory.disk
    kept = {log.recovery_point, *(segment.base_offset for segment in log.segments)}
    spare = [
        stem_of(log.path, offset) + suffix
        for suffix in (producer_snapshot.SUFFIX, producer_snapshot.SUFFIX + steps.TEMPORARY)
        for offset in offsets_of(log, suffix)
        if offset not in kept or suffix != producer_snapshot.SUFFIX
    ]
    for path in spare:
        disk.remove(path)
    return bool(spare)


def offsets_of(log: Log, suffix: str) -> list[int]:
    """Of the log's files of one kind, in order."""
    names = (name for name in log.directory.disk.list(log.path) if name.endswith(suffix))
    return [offset for offset, rest in filter(None, map(split_name, names)) if rest == suffix]


def read_checkpoint(log: Log) -> RecoveryCheckpoint | None:
    return decode_checkpoint(steps.read_file(log.directory.disk, f"{log.path}/{CHECKPOINT_FILE}"))


def decode_checkpoint(sealed: bytes | None) -> RecoveryCheckpoint | None:
    content = unseal(sealed)
    if content is None:
        return None
    segments, starts = json.loads(content)
    return RecoveryCheckpoint(
        [SegmentSummary._make([*row[:-3], *map(SavedIndex._make, row[-3:])]) for row in segments],
        [EpochEntry(*start) for start in starts],
    )


def write_start_offset(log: Log, offset: int) -> Steps[None]:
    """Once this ends, the segments below `offset` may be removed in any order. It needs no room."""
    # First, or a power cut could leave a start beyond the log's end.
    yield from sync_log(log)
    if offset > log.start_offset:
        mark_start(log, offset)
        yield from steps.sync_directory(log.directory.disk, log.path)
        log.advance_start(offset)


def mark_start(log: Log, offset: int) -> None:
    disk, marked = log.directory.disk, read_start_offset(log)
    path = stem_of(log.path, offset) + START_SUFFIX
    if marked is None:
        disk.open(path, create=True)
    elif marked < offset:
        disk.rename(stem_of(log.path, marked) + START_SUFFIX, path)


def read_start_offset(log: Log) -> int | None:
    """Unlike the checkpoint, this cannot be learned again: a start may lie inside a segment."""
    return max(offsets_of(log, START_SUFFIX), default=None)


def seal(value: object) -> bytes:
    content = json.dumps(value, separators=(",", ":")).encode()
    return b"%s\n%08x\n" % (content, crc32c(content))


def unseal(sealed: bytes | None) -> bytes | None:
    content, _, crc = (sealed or b"").partition(b"\n")
    return content if content and crc == b"%08x\n" % crc32c(content) else None
