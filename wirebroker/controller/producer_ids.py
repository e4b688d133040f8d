"""Producer ids, allocated by the controller in blocks."""

from contextlib import suppress

import trio

from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import allocate_producer_ids as wire

_TIMEOUT_MS = 2000
_RETRY_BACKOFF_S = 1


class ProducerIdManager:
    """A block is durable before any of its ids is used. Unused ids are lost at shutdown."""

    def __init__(self, channel: ControllerChannel) -> None:
        self._channel = channel
        self._blocks: list[range] = []
        self._allocation_lock = trio.Lock()
        self._block_exhausted = Signal()

    async def ensure_block(self) -> None:
        """Await this before a decision that may call `next_id`, which reports any failure."""
        if not self._blocks:
            await self._allocate(1)

    async def prefetch_blocks(self) -> None:
        """Keep a spare block, so that producers can start while the controller is unreachable."""
        while True:
            await wait(Condition(lambda: len(self._blocks) < 2, [self._block_exhausted]))
            if not await self._allocate(len(self._blocks) + 1):
                await trio.sleep(_RETRY_BACKOFF_S)

    async def _allocate(self, blocks: int) -> bool:
        channel = self._channel
        with suppress(ApiError), trio.move_on_after(_TIMEOUT_MS / 1000):
            async with self._allocation_lock:
                if len(self._blocks) < blocks:
                    request = wire.Request(channel.metadata.node_id, channel.metadata.broker_epoch)
                    reply = await channel.call(request, _TIMEOUT_MS)
                    if not reply.error_code:
                        start = reply.producer_id_start
                        self._blocks.append(range(start, start + reply.producer_id_len))
        return len(self._blocks) >= blocks

    def next_id(self) -> int:
        if not self._blocks:
            message = "The controller has not given this broker any producer ids."
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, message)
        producer_id, self._blocks[0] = self._blocks[0][0], self._blocks[0][1:]
        if not self._blocks[0]:
            del self._blocks[0]
            self._block_exhausted.fire()
        return producer_id
