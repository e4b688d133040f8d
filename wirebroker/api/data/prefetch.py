"""Reads uncached log data into the page cache in a thread, so that the event loop never blocks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from wirebroker.api.request_context import RequestContext
from wirebroker.host.disk import FileRegion
from wirebroker.replica.delayed_fetch import FetchCursor

_MAX_FILES = 16  # Each is held open meanwhile. Any others are read on the event loop.
_PIECE_BYTES = 128 * 1024


def find_uncached(cursors: Iterable[FetchCursor], budget_bytes: int) -> list[FileRegion]:
    uncached: list[FileRegion] = []
    for cursor in cursors:
        log, requested = cursor.replica.log, cursor.fetch_partition
        if requested.fetch_offset < log.end_offset and not (
            log.is_closed or cursor.withholds_records
        ):
            size = min(requested.partition_max_bytes, budget_bytes)
            if region := log.uncached_region(requested.fetch_offset, size):
                uncached.append(region)
                budget_bytes -= region.size
                if budget_bytes <= 0 or len(uncached) == _MAX_FILES:
                    break
    return uncached


async def prefetch(context: RequestContext, uncached: Sequence[FileRegion]) -> None:
    await context.caller.flush()
    await context.broker.host.run_in_thread(partial(_read_through, uncached))


def _read_through(regions: Sequence[FileRegion]) -> None:
    for region in regions:
        end = region.position + region.size
        with suppress(OSError):  # The fetch's own read will hit the error, and report it.
            for position in range(region.position, end, _PIECE_BYTES):
                region.file.read_at(position, min(_PIECE_BYTES, end - position))
