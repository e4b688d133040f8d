"""Bounds each step of compaction, so that the event loop can serve requests in between."""

from collections.abc import Callable

from wirebroker.host.disk import Bytes
from wirebroker.log.steps import Steps
from wirebroker.records.batch import Batch, Codec
from wirebroker.records.compression import DecompressedTooLarge, compress, decompress

# Work is measured in bytes, not time, so that simulations are deterministic.
_STEP_BYTES = 128 * 1024
_RECORD_OVERHEAD_BYTES = 2048
_INLINE_INPUT_BYTES = 8 * 1024
_INLINE_OUTPUT_BYTES = 32 * 1024


class WorkBudget:
    """Tells the cleaner to yield after about 0.2 ms of work."""

    def __init__(self) -> None:
        self._spent = 0

    def should_yield_after(self, size: int) -> bool:
        """Count one record or batch of `size` bytes. Returns True if it is time to yield."""
        self._spent += size + _RECORD_OVERHEAD_BYTES
        if self._spent < _STEP_BYTES:
            return False
        self._spent = 0
        return True


def decompress_steps(batch: Batch) -> Steps[memoryview]:
    codec, body = batch.header.codec, batch.body
    if codec == Codec.NONE:
        return body
    if len(body) <= _INLINE_INPUT_BYTES:
        try:
            return memoryview(decompress(codec, body, _INLINE_OUTPUT_BYTES))
        except DecompressedTooLarge:
            pass
    return memoryview((yield from _in_thread(lambda: decompress(codec, body))))


def compress_steps(codec: int, records: Bytes) -> Steps[Bytes]:
    if codec == Codec.NONE:
        return records
    if len(records) > _INLINE_INPUT_BYTES:
        return (yield from _in_thread(lambda: compress(codec, records)))
    yield None
    return compress(codec, records)


def _in_thread(work: Callable[[], Bytes]) -> Steps[Bytes]:
    results: list[Bytes] = []
    yield lambda: results.append(work())
    return results.pop()
