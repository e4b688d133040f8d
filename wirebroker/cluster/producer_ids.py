"""Producer ids, taken from the controller a block at a time."""

import trio

from wirebroker.cluster.link import ControllerLink
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import allocate_producer_ids as wire


class ProducerIdPool:
    """A block is durable before any of its ids is used, and what is left of it dies with us."""

    def __init__(self, link: ControllerLink) -> None:
        self._link = link
        self._block = range(0)
        self._refilling = trio.Lock()

    async def fill(self) -> None:
        """Await it before a decision that may `take`. If it fails, `take` says so."""
        if self._block:
            return
        async with self._refilling:
            if not self._block:
                reply = await self._link.ask(
                    wire.Request(self._link.node_id, self._link.node_epoch)
                )
                start = reply.producer_id_start
                self._block = range(start, start + reply.producer_id_len)

    def take(self) -> int:
        if not self._block:
            message = "The controller has not given this broker any producer ids."
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, message)
        producer_id, self._block = self._block[0], self._block[1:]
        return producer_id
