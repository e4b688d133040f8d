"""Flushing a log, and checkpointing its recovery point and log start offset.

The recovery point is the offset below which the log is durable and its state is saved, so that
recovery does not have to read it.
"""

import json
from typing import NamedTuple

from crc32c import crc32c

from wirebroker.log import leader_epoch_cache, producer_snapshot, steps
from wirebroker.log.index import TRANSACTION_INDEX, SavedIndex
from wirebroker.log.leader_epoch_cache import EpochEntry
from wirebroker.log.log import START_SUFFIX, TOPIC_ID_FILE, Log
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.segment import SegmentSummary, file_stem, parse_file_name
from wirebroker.log.steps import Steps

CHECKPOINT_FILE = "recovery-checkpoint"


class RecoveryCheckpoint(NamedTuple):
    """A log's state at its recovery point. If stale or missing, it is rebuilt from the segments."""

    segments: list[SegmentSummary]
    epochs: list[EpochEntry]

    @property
    def recovery_point(self) -> int:
        return self.segments[-1].next_offset


def sync_log(log: Log) -> Steps[None]:
    """Flush (fsync) the log, so that everything appended so far survives a power failure."""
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
    """Fsync a file that may be missing, if the disk was full when recovery tried to rewrite it."""
    try:
        file = log.directory.disk.open(path)
    except FileNotFoundError:
        return
    yield from steps.sync_file(file)


def needs_checkpoint(log: Log) -> bool:
    return log.recovery_point < log.end_offset or not all(s.has_saved_indexes for s in log.segments)


def write_checkpoint(log: Log) -> Steps[None]:
    """Advance the recovery point to the log end offset, once all the files below it are durable."""
    disk, segments = log.directory.disk, list(log.segments)
    with_new_aborts = [
        s for s in log.segments_from(log.recovery_point - 1) if len(s.transaction_index)
    ]
    checkpoint = RecoveryCheckpoint([s.save_indexes() for s in segments], list(log.epochs.entries))
    recovery_point = checkpoint.recovery_point
    snapshot = producer_snapshot.encode_snapshot(log.producers)
    # This file is for Kafka's tools. Recovery uses the copy in the checkpoint.
    steps.write_file(disk, f"{log.path}/{leader_epoch_cache.FILE_NAME}", log.epochs.to_bytes())

    yield from sync_log(log)
    # The offset and time indexes can be rebuilt from their segment, so they need no fsync.
    for segment in with_new_aborts:
        yield from steps.sync_file(disk.open(segment.stem + TRANSACTION_INDEX.suffix))
    yield from steps.replace_file(
        disk, file_stem(log.path, recovery_point) + producer_snapshot.SUFFIX, snapshot
    )
    yield from steps.replace_file(
        disk, f"{log.path}/{CHECKPOINT_FILE}", encode_with_crc(checkpoint)
    )
    log.recovery_point = recovery_point
    remove_unneeded_snapshots(log)


def read_snapshot(log: Log, offset: int) -> ProducerStateManager | None:
    path = file_stem(log.path, offset) + producer_snapshot.SUFFIX
    return producer_snapshot.decode_snapshot(steps.read_file(log.directory.disk, path))


def remove_unneeded_snapshots(log: Log) -> bool:
    """Remove producer snapshots, except those at segment base offsets and the recovery point."""
    disk = log.directory.disk
    kept = {log.recovery_point, *(segment.base_offset for segment in log.segments)}
    unneeded = [
        file_stem(log.path, offset) + suffix
        for suffix in (producer_snapshot.SUFFIX, producer_snapshot.SUFFIX + steps.TEMPORARY_SUFFIX)
        for offset in list_file_offsets(log, suffix)
        if offset not in kept or suffix != producer_snapshot.SUFFIX
    ]
    for path in unneeded:
        disk.remove(path)
    return bool(unneeded)


def list_file_offsets(log: Log, suffix: str) -> list[int]:
    """Return the sorted offsets in the names of the log's files with this suffix."""
    names = (name for name in log.directory.disk.list(log.path) if name.endswith(suffix))
    return [offset for offset, rest in filter(None, map(parse_file_name, names)) if rest == suffix]


def read_checkpoint(log: Log) -> RecoveryCheckpoint | None:
    return decode_checkpoint(steps.read_file(log.directory.disk, f"{log.path}/{CHECKPOINT_FILE}"))


def decode_checkpoint(data: bytes | None) -> RecoveryCheckpoint | None:
    content = decode_with_crc(data)
    if content is None:
        return None
    segments, epochs = json.loads(content)
    return RecoveryCheckpoint(
        [SegmentSummary._make([*row[:-3], *map(SavedIndex._make, row[-3:])]) for row in segments],
        [EpochEntry(*start) for start in epochs],
    )


def write_start_offset(log: Log, offset: int) -> Steps[None]:
    """Durably advance the log start offset. This works on a full disk.

    Afterwards the segments below `offset` may be removed in any order.
    """
    # Flush first, or a power failure could leave the log start offset above the log end offset.
    yield from sync_log(log)
    if offset > log.start_offset:
        write_start_marker(log, offset)
        yield from steps.sync_directory(log.directory.disk, log.path)
        log.advance_start_offset(offset)


def write_start_marker(log: Log, offset: int) -> None:
    disk, current = log.directory.disk, read_start_offset(log)
    path = file_stem(log.path, offset) + START_SUFFIX
    if current is None:
        disk.open(path, create=True)
    elif current < offset:
        disk.rename(file_stem(log.path, current) + START_SUFFIX, path)


def read_start_offset(log: Log) -> int | None:
    """Read the log start offset. It cannot be rebuilt, since it may be inside a segment."""
    return max(list_file_offsets(log, START_SUFFIX), default=None)


def encode_with_crc(value: object) -> bytes:
    content = json.dumps(value, separators=(",", ":")).encode()
    return b"%s\n%08x\n" % (content, crc32c(content))


def decode_with_crc(data: bytes | None) -> bytes | None:
    content, _, crc = (data or b"").partition(b"\n")
    return content if content and crc == b"%08x\n" % crc32c(content) else None
