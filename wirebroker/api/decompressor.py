"""Runs decompression: on the event loop for a small batch, and in a thread for a large one."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import trio

from wirebroker.host.machine import Host
from wirebroker.protocol.errors import ApiError
from wirebroker.records.compression import MAX_DECOMPRESSED_BYTES, DecompressedTooLarge

T = TypeVar("T")

_ON_LOOP_BYTES = 256 * 1024
_LARGE_BATCHES_AT_ONCE = 2  # Each may take 100 MiB.


class Decompressor:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._large_batches = trio.CapacityLimiter(_LARGE_BATCHES_AT_ONCE)

    async def run(
        self, work: Callable[[int], T], before_blocking: Callable[[], Awaitable[None]]
    ) -> T:
        """`work` is called with a limit on the decompressed bytes, and may be called twice."""
        try:
            return work(_ON_LOOP_BYTES)
        except DecompressedTooLarge:
            pass
        await before_blocking()
        async with self._large_batches:
            outcome = await self._host.run_in_thread(partial(_outcome_of, work))
        if not isinstance(outcome, ApiError):
            return outcome
        try:
            raise outcome
        finally:
            del outcome  # Its traceback holds this frame, and through it the whole request.


def _outcome_of(work: Callable[[int], T]) -> T | ApiError:
    """Returns an error without its traceback, whose cycle would retain the decompressed data."""
    try:
        return work(MAX_DECOMPRESSED_BYTES)
    except ApiError as error:
        error.__context__ = None
        return error.with_traceback(None)
