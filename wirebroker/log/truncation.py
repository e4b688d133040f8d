"""Log truncation: a follower truncates its log to the offset where it diverges from the leader's.

The slow preparation comes first and has no visible effect, so it can be cancelled at any step. The
truncation itself is applied and fsynced without yielding, so no append can interleave.
"""

from contextlib import suppress

from wirebroker.log import checkpoint, steps
from wirebroker.log.index import INDEX_KINDS
from wirebroker.log.log import Log
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps

TRUNCATION_COPY_FILE = "truncated" + steps.TEMPORARY_SUFFIX
_BATCHES_PER_STEP = 256
_COPY_BYTES = 1024 * 1024


def truncate(log: Log, offset: int, high_watermark: int, now_ms: int) -> Steps[None]:
    """Remove every batch that ends at or after `offset`, which must be within the log."""
    segment = log.segments_from(offset)[0]
    position, _ = segment.find_batch(offset)
    truncated = yield from _replay_prefix(log, segment, position, now_ms)
    yield from checkpoint.sync_log(log)
    if log.recovery_point > truncated.end_offset:
        with suppress(FileNotFoundError):
            log.directory.disk.remove(f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
        log.recovery_point = log.segments[0].base_offset
        yield from steps.sync_directory(log.directory.disk, log.path)
    # A zero-copy send to a consumer may still be reading the old file. Followers check CRCs.
    needs_new_file = position == 0 or truncated.end_offset < high_watermark
    if needs_new_file:
        yield from _copy_prefix(log, segment, position)
    try:
        steps.run_blocking(_apply_truncation(log, segment, truncated, needs_new_file))
    except OSError as error:
        log.directory.fail(error)
        raise


def _replay_prefix(log: Log, segment: Segment, position: int, now_ms: int) -> Steps[Log]:
    """Build a scratch `Log` with the state that `log` had when `segment` ended at `position`."""
    truncated = Log(log.directory, log.partition, log.topic_id, log.settings)
    retained = Segment(log.directory, segment.stem, segment.base_offset, now_ms)
    summary, producers = segment.summary, None
    if summary and summary.size <= position and summary.next_offset == log.recovery_point:
        producers = checkpoint.read_snapshot(log, summary.next_offset)
    if not (summary and producers and retained.restore(summary)):
        producers = checkpoint.read_snapshot(log, segment.base_offset)
    truncated.segments, truncated.end_offset = [retained], retained.next_offset
    truncated.producers = producers or ProducerStateManager()
    for count, batch in enumerate(segment.batches(retained.size, position), 1):
        truncated.apply_batch(batch)
        if count % _BATCHES_PER_STEP == 0:
            yield None
    return truncated


def _copy_prefix(log: Log, segment: Segment, size: int) -> Steps[None]:
    source = segment.file
    copy = steps.write_file(log.directory.disk, f"{log.path}/{TRUNCATION_COPY_FILE}", b"")
    for position in range(0, size, _COPY_BYTES):
        copy.append([source.read_at(position, min(_COPY_BYTES, size - position))])
        yield None
    yield from steps.sync_file(copy)


def _apply_truncation(
    log: Log, segment: Segment, truncated: Log, has_new_file: bool
) -> Steps[None]:
    disk, (retained,), index = log.directory.disk, truncated.segments, log.segments.index(segment)
    later = log.segments[index + 1 :]
    for each in reversed(later):
        each.remove_files()
    if retained.summary is None:
        for kind in INDEX_KINDS:
            with suppress(FileNotFoundError):
                disk.remove(retained.stem + kind.suffix)
    if later:
        yield from steps.sync_directory(disk, log.path)
    if has_new_file:
        disk.rename(f"{log.path}/{TRUNCATION_COPY_FILE}", segment.path)
        log.directory.files.evict(segment.path)
    else:
        segment.file.truncate(retained.size)
        yield from steps.sync_file(segment.file)

    retained.synced_size, retained.written_ms = retained.size, segment.written_ms
    retained.is_sealed = not has_new_file  # No response may mix old and new bytes.
    log.segments[index:] = [retained]
    log.producers = truncated.producers
    log.end_offset = log.synced_offset = truncated.end_offset
    log.epochs.truncate_from_end(log.end_offset)
    checkpoint.remove_unneeded_snapshots(log)
    yield from steps.sync_directory(disk, log.path)
