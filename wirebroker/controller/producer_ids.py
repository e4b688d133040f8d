"""Producer ids, taken from the controller a block at a time."""

from contextlib import suppress

import trio

from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import allocate_producer_ids as wire

_PATIENCE_MS = 2000
_RETRY_PAUSE_S = 1


class ProducerIdPool:
    """A block is durable before any of its ids is used, and what is left of it dies with us."""

    def __init__(self, channel: ControllerChannel) -> None:
        self._channel = channel
        self._blocks: list[range] = []
        self._refilling = trio.Lock()
        self._used_up = Signal()

    async def fill(self) -> None:
        """Await it before a decision that may `take`. If it fails, `take` says so."""
        if not self._blocks:
            await self._stock(1)

    async def keep_stocked(self) -> None:
        """Where the controller may be away, a spare block lets producers start meanwhile."""
        while True:
            await wait(Condition(lambda: len(self._blocks) < 2, [self._used_up]))
            if not await self._stock(len(self._blocks) + 1):
                await trio.sleep(_RETRY_PAUSE_S)

    async def _stock(self, blocks: int) -> bool:
        channel = self._channel
        with suppress(ApiError), trio.move_on_after(_PATIENCE_MS / 1000):
            async with self._refilling:
                if len(self._blocks) < blocks:
                    request = wire.Request(channel.metadata.node_id, channel.metadata.broker_epoch)
                    reply = await channel.call(request, _PATIENCE_MS)
                    if not reply.error_code:
                        start = reply.producer_id_start
                        self._blocks.append(range(start, start + reply.producer_id_len))
        return len(self._blocks) >= blocks

    def take(self) -> int:
        if not self._blocks:
            message = "The controller has not given this broker any producer ids."
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, message)
        producer_id, self._blocks[0] = self._blocks[0][0], self._blocks[0][1:]
        if not self._blocks[0]:
            del self._blocks[0]
            self._used_up.fire()
        return producer_id
