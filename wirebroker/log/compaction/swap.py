"""Putting one cleaned file in the place of a run of segments, safely at every step.

The swap happens in one rename, of BASE.log.cleaned over the run's first segment. The rest of the
run is then redundant, and an empty file BASE.END.swap says so until it has been removed. That note
is made before the rename, so it counts only once the .cleaned file has gone.

The checkpoint is removed first and written again last, so it never describes the wrong files.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from wirebroker.host.disk import Disk
from wirebroker.log import checkpoint, steps
from wirebroker.log.index import ABORTS, KINDS
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, split_name
from wirebroker.log.steps import Steps

CLEANED = SUFFIX + ".cleaned"
_NOTE = re.compile(r"([0-9]{20})\.([0-9]{20})\.swap")
_SEGMENT_SUFFIXES = frozenset({SUFFIX, *(kind.suffix for kind in KINDS)})


def swap_in(log: Log, run: Sequence[Segment], cleaned: Segment, has_purged: bool) -> Steps[None]:
    """`cleaned` describes the .cleaned file, which is synced. Needs the log's turn throughout."""
    # A record may only go once the one that replaces it would survive a power cut.
    yield from checkpoint.sync_log(log)
    _remove_if_there(log.directory.disk, f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
    try:
        yield from _replace(log, run, cleaned, has_purged)
        yield from checkpoint.write_checkpoint(log)
    except BaseException:
        log.recovery_point = log.segments[0].base_offset  # So that a checkpoint is due.
        raise


def _replace(log: Log, run: Sequence[Segment], cleaned: Segment, has_purged: bool) -> Steps[None]:
    disk, first = log.directory.disk, run[0]
    yield from steps.sync_directory(disk, log.path)
    if len(run) > 1:
        disk.open(f"{first.stem}.{cleaned.next_offset:020d}.swap", create=True)
        yield from steps.sync_directory(disk, log.path)

    replaced = [first.file]
    disk.rename(first.stem + CLEANED, first.path)
    for segment in run:
        log.directory.files.forget(segment.path)
    at = log.segments.index(first)
    log.segments[at : at + len(run)] = [cleaned]
    log.purge_count += has_purged
    yield replaced.clear

    for kind in KINDS:
        _remove_if_there(disk, first.stem + kind.suffix)
    cleaned.save_indexes()
    if len(cleaned.aborts):
        yield from steps.sync_file(disk.open(cleaned.stem + ABORTS.suffix))
    yield from finish_interrupted(log)


def finish_interrupted(log: Log) -> Steps[None]:
    """Undo a cleaning that stopped before its rename, and complete one that stopped after it.

    It goes by the files alone, so it serves before recovery as well as on a log in service.
    """
    disk = log.directory.disk
    names = disk.list(log.path)
    parts = {name: split for name in names if (split := split_name(name))}
    unfinished = [name for name, (_, suffix) in parts.items() if suffix == CLEANED]
    notes = [note for name in names if name.endswith(".swap") and (note := _NOTE.fullmatch(name))]
    for note in notes:
        if note[1] + CLEANED not in unfinished:
            yield from steps.sync_directory(disk, log.path)
            for name, (offset, suffix) in parts.items():
                if int(note[1]) < offset < int(note[2]) and suffix in _SEGMENT_SUFFIXES:
                    yield from steps.remove_large(disk, f"{log.path}/{name}")
            yield from steps.sync_directory(disk, log.path)
        disk.remove(f"{log.path}/{note[0]}")
    if unfinished:
        # A note that outlived its .cleaned file would be taken for a swap that had happened.
        yield from steps.sync_directory(disk, log.path)
    for name in unfinished:
        yield from steps.remove_large(disk, f"{log.path}/{name}")


def _remove_if_there(disk: Disk, path: str) -> None:
    with suppress(FileNotFoundError):
        disk.remove(path)
