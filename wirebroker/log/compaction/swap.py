"""Crash-safe replacement of a group of segments by one cleaned segment.

The commit point is the rename of BASE.log.cleaned over the group's first segment. The other
segments are then obsolete, which an empty file BASE.END.swap records until they are removed. That
file is created before the rename, so it takes effect only once the .cleaned file is gone.

The recovery checkpoint is removed first and rewritten last, so it never describes the wrong files.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from wirebroker.host.disk import Disk
from wirebroker.log import checkpoint, steps
from wirebroker.log.index import INDEX_KINDS, TRANSACTION_INDEX
from wirebroker.log.log import Log
from wirebroker.log.segment import SUFFIX, Segment, parse_file_name
from wirebroker.log.steps import Steps

CLEANED_SUFFIX = SUFFIX + ".cleaned"
_SWAP_NAME = re.compile(r"([0-9]{20})\.([0-9]{20})\.swap")
_SEGMENT_SUFFIXES = frozenset({SUFFIX, *(kind.suffix for kind in INDEX_KINDS)})


def replace_segments(
    log: Log, group: Sequence[Segment], cleaned: Segment, has_purged: bool
) -> Steps[None]:
    """Swap in `cleaned`, whose .cleaned file is already fsynced. Requires the log's lock."""
    # A record may be removed only once the record that supersedes it is durable.
    yield from checkpoint.sync_log(log)
    _remove_if_exists(log.directory.disk, f"{log.path}/{checkpoint.CHECKPOINT_FILE}")
    try:
        yield from _replace(log, group, cleaned, has_purged)
        yield from checkpoint.write_checkpoint(log)
    except BaseException:
        log.recovery_point = log.segments[0].base_offset  # Forces a new checkpoint.
        raise


def _replace(log: Log, group: Sequence[Segment], cleaned: Segment, has_purged: bool) -> Steps[None]:
    disk, first = log.directory.disk, group[0]
    yield from steps.sync_directory(disk, log.path)
    if len(group) > 1:
        disk.open(f"{first.stem}.{cleaned.next_offset:020d}.swap", create=True)
        yield from steps.sync_directory(disk, log.path)

    replaced = [first.file]
    disk.rename(first.stem + CLEANED_SUFFIX, first.path)
    for segment in group:
        log.directory.files.evict(segment.path)
    index = log.segments.index(first)
    log.segments[index : index + len(group)] = [cleaned]
    log.purge_count += has_purged
    yield replaced.clear

    for kind in INDEX_KINDS:
        _remove_if_exists(disk, first.stem + kind.suffix)
    cleaned.save_indexes()
    if len(cleaned.transaction_index):
        yield from steps.sync_file(disk.open(cleaned.stem + TRANSACTION_INDEX.suffix))
    yield from recover_interrupted_swap(log)


def recover_interrupted_swap(log: Log) -> Steps[None]:
    """Roll back a swap interrupted before its rename, or complete one interrupted after it.

    It uses only the files, so it works both before recovery and on a live log.
    """
    disk = log.directory.disk
    names = disk.list(log.path)
    parts = {name: split for name in names if (split := parse_file_name(name))}
    unfinished = [name for name, (_, suffix) in parts.items() if suffix == CLEANED_SUFFIX]
    swaps = [
        swap for name in names if name.endswith(".swap") and (swap := _SWAP_NAME.fullmatch(name))
    ]
    for swap in swaps:
        if swap[1] + CLEANED_SUFFIX not in unfinished:
            yield from steps.sync_directory(disk, log.path)
            for name, (offset, suffix) in parts.items():
                if int(swap[1]) < offset < int(swap[2]) and suffix in _SEGMENT_SUFFIXES:
                    yield from steps.remove_large(disk, f"{log.path}/{name}")
            yield from steps.sync_directory(disk, log.path)
        disk.remove(f"{log.path}/{swap[0]}")
    if unfinished:
        # A .swap file without its .cleaned file would look like a committed swap.
        yield from steps.sync_directory(disk, log.path)
    for name in unfinished:
        yield from steps.remove_large(disk, f"{log.path}/{name}")


def _remove_if_exists(disk: Disk, path: str) -> None:
    with suppress(FileNotFoundError):
        disk.remove(path)
