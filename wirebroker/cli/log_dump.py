"""`wirebroker log dump`: which batches and records to show."""

import argparse
import math
from bisect import bisect_right
from collections.abc import Sequence

from wirebroker.cli.log_output import BatchLocation, JsonLinesOutput, TextOutput
from wirebroker.host.disk import Disk
from wirebroker.log.offline.stored_log import DirectoryListing, StoredLog, walk_segment
from wirebroker.log.scan import CorruptBatch
from wirebroker.records.decoder import decode_records, find_batch_error


def run(disk: Disk, logs: Sequence[StoredLog], options: argparse.Namespace) -> str | None:
    first = options.from_offset
    last = math.inf if options.to_offset is None else options.to_offset
    if first is not None and first > last:
        return f"--from-offset {first} is beyond --to-offset {last}"
    output = JsonLinesOutput() if options.json else TextOutput()
    damaged = 0
    for log in logs:
        listing = DirectoryListing(disk, log.path)
        if log.only_base_offset is None:
            bases, start = listing.base_offsets(), listing.start_offset if first is None else first
        else:
            bases, start = [log.only_base_offset], first or 0
        for base in bases[max(bisect_right(bases, start) - 1, 0) :]:
            if base <= last:
                damaged += _dump_segment(disk, log, base, start, last, output)
    return f"damaged places: {damaged}; `wirebroker log verify` says more" if damaged else None


def _dump_segment(
    disk: Disk,
    log: StoredLog,
    base: int,
    first: int,
    last: float,
    output: JsonLinesOutput | TextOutput,
) -> int:
    """Returns how many places were damaged."""
    path, damaged = log.segment_path(base), 0
    try:
        file = disk.open(path)
    except FileNotFoundError:
        return 0  # A running broker has just deleted it.
    size = file.size()
    for position, batch in walk_segment(file, path):
        place = BatchLocation(log.partition, path, position)
        if isinstance(batch, CorruptBatch):
            if batch.reason.startswith("the file ends") and file.size() != size:
                break  # A running broker was in the middle of writing it.
            flaw: str | None = batch.reason
        elif batch.header.base_offset > last:
            break
        elif batch.header.last_offset < first:
            continue
        else:
            output.batch(place, batch.header)
            flaw = find_batch_error(batch)
            for record in () if flaw else decode_records(batch):
                if first <= record.offset <= last:
                    output.record(place, batch.header, record)
        if flaw:
            output.damage(place, flaw)
            damaged += 1
    return damaged
