"""A thread brings a cold backlog into the page cache, so that nobody else waits for the disk."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from wirebroker.api.request_context import RequestContext
from wirebroker.host.disk import FileRegion
from wirebroker.replica.delayed_fetch import FetchCursor

_MOST_FILES = 16  # Each is held open meanwhile. Any more are read on the loop.
_PIECE_BYTES = 128 * 1024


async def warm(context: RequestContext, cursors: Iterable[FetchCursor], budget_bytes: int) -> None:
    cold: list[FileRegion] = []
    for cursor in cursors:
        log, asked = cursor.replica.log, cursor.asked
        if asked.fetch_offset < log.end_offset and not (log.is_closed or cursor.is_held_back):
            size = min(asked.partition_max_bytes, budget_bytes)
            if region := log.uncached(asked.fetch_offset, size):
                cold.append(region)
                budget_bytes -= region.size
                if budget_bytes <= 0 or len(cold) == _MOST_FILES:
                    break
    if cold:
        await context.broker.host.run_in_thread(partial(_read_through, cold))


def _read_through(regions: Sequence[FileRegion]) -> None:
    for region in regions:
        end = region.position + region.size
        with suppress(OSError):  # The fetch's own read will meet it too, and report it.
            for position in range(region.position, end, _PIECE_BYTES):
                region.file.read_at(position, min(_PIECE_BYTES, end - position))
