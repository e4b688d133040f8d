"""Cutting a follower's log back to where it last agreed with its leader's.

All that is slow comes first and changes nothing that matters, so it can be dropped at any step.
The cut itself is made, and synced, without a pause: nothing may be appended to half a cut.
"""

from contextlib import suppress

from wirebroker.log import checkpoint, steps
from wirebroker.log.index import KINDS
from wirebroker.log.log import Log
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.log.segment import Segment
from wirebroker.log.steps import Steps

COPY_FILE = "truncated" + steps.TEMPORARY
_BATCHES_PER_STEP = 256
_COPY_BYTES = 1024 * 1024


def truncate(log: Log, offset: int, high_watermark: int, now_ms: int) -> Steps[None]:
    """Drop each batch that reaches `offset`, which lies between the log's start and its end."""
    segment = log.segments_from(offset)[0]
    position = segment.locate(offset).position
    rest = yield from _replayed(log, segment, position, now_ms)
    yield from checkpoint.sync_log(log)
    if log.recovery_point > rest.end_offset:
        with suppress(FileNotFoundError):
            log.directory.disk.remove(f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
        log.recovery_point = log.segments[0].base_offset
        yield from steps.sync_directory(log.directory.disk, log.path)
    # A consumer's reply may still be on its way out of the old file. A follower checks CRCs.
    needs_new_file = position == 0 or rest.end_offset < high_watermark
    if needs_new_file:
        yield from _copy_start(log, segment, position)
    try:
        steps.run_now(_cut(log, segment, rest, needs_new_file))
    except OSError as error:
        log.directory.fail(error)
        raise


def _replayed(log: Log, segment: Segment, position: int, now_ms: int) -> Steps[Log]:
    """A stand-in for the log, with the state that it had when that segment ended at `position`."""
    rest = Log(log.directory, log.partition, log.topic_id, log.settings)
    kept = Segment(log.directory, segment.stem, segment.base_offset, now_ms)
    summary, producers = segment.summary, None
    if summary and summary.size <= position and summary.next_offset == log.recovery_point:
        producers = checkpoint.snapshot_at(log, summary.next_offset)
    if not (summary and producers and kept.restore(summary)):
        producers = checkpoint.snapshot_at(log, segment.base_offset)
    rest.segments, rest.end_offset = [kept], kept.next_offset
    rest.producers = producers or ProducerStateManager()
    for count, batch in enumerate(segment.batches(kept.size, position), 1):
        rest.absorb(batch.header, batch)
        if count % _BATCHES_PER_STEP == 0:
            yield None
    return rest


def _copy_start(log: Log, segment: Segment, size: int) -> Steps[None]:
    source = segment.file
    copy = steps.write_file(log.directory.disk, f"{log.path}/{COPY_FILE}", b"")
    for position in range(0, size, _COPY_BYTES):
        copy.append([source.read_at(position, min(_COPY_BYTES, size - position))])
        yield None
    yield from steps.sync_file(copy)


def _cut(log: Log, segment: Segment, rest: Log, has_new_file: bool) -> Steps[None]:
    disk, (kept,), at = log.directory.disk, rest.segments, log.segments.index(segment)
    later = log.segments[at + 1 :]
    for each in reversed(later):
        each.remove_files()
    if kept.summary is None:
        for kind in KINDS:
            with suppress(FileNotFoundError):
                disk.remove(kept.stem + kind.suffix)
    if later:
        yield from steps.sync_directory(disk, log.path)
    if has_new_file:
        disk.rename(f"{log.path}/{COPY_FILE}", segment.path)
        log.directory.files.forget(segment.path)
    else:
        segment.file.truncate(kept.size)
        yield from steps.sync_file(segment.file)

    kept.synced_size, kept.written_ms = kept.size, segment.written_ms
    kept.is_sealed = not has_new_file  # No reply may be part old bytes and part new.
    log.segments[at:] = [kept]
    log.producers = rest.producers
    log.end_offset = log.synced_offset = rest.end_offset
    log.epochs.drop_from(log.end_offset)
    checkpoint.remove_spare_snapshots(log)
    yield from steps.sync_directory(disk, log.path)
