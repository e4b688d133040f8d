"""One client's connection. Its requests are served one after another, as in Kafka."""

import logging
import math

import trio

from wirebroker.api.call import Hangup, Parts
from wirebroker.api.dispatch import dispatch_frame
from wirebroker.config.views import NetworkSettings
from wirebroker.host.network import Channel, Chunk
from wirebroker.host.signal import Condition
from wirebroker.host.waiting import wait
from wirebroker.protocol.frames import LENGTH, FrameBuffer
from wirebroker.protocol.primitives import MalformedMessage

logger = logging.getLogger("wirebroker.server")

_SMALL_READ_BYTES = 64 * 1024
_LARGE_READ_BYTES = 1024 * 1024
_MAX_UNSENT_BYTES = 64 * 1024
_REQUESTS_PER_TURN = 32  # Then other connections get theirs, however much this one has queued.
_API_KEY = slice(0, 2)
_NEXT_API_KEY = slice(LENGTH.size, LENGTH.size + 2)


class _Disconnected(Exception):
    """The client has gone. A plain `OSError` could be a bug of ours, and must not be hidden."""


class Connection:
    def __init__(self, broker: Parts, channel: Channel, listener: str) -> None:
        self.listener = listener
        self.address = channel.remote_address
        self._broker = broker
        self._channel = channel
        self._incoming = FrameBuffer(broker.settings.view(NetworkSettings).socket_request_max_bytes)
        self._has_ended = False
        self._serving_key = b""
        self._unsent: list[Chunk] = []
        self._unsent_bytes = 0

    async def run(self) -> None:
        try:
            try:
                await self._serve_requests()
            except (MalformedMessage, Hangup) as cause:
                what = "a bad request: " if isinstance(cause, MalformedMessage) else ""
                logger.warning("Closing the connection from %s: %s%s", self.address, what, cause)
                await self.flush()
        except _Disconnected:
            pass
        except Exception:
            logger.exception("Closing the connection from %s after a bug", self.address)
        finally:
            self._channel.close()

    async def _serve_requests(self) -> None:
        while not self._has_ended or self._incoming.missing_bytes() <= 0:
            for _ in range(_REQUESTS_PER_TURN):
                if not await self._serve_next():
                    await self.flush()
                    await self._receive()
                    break
            else:
                await trio.lowlevel.checkpoint()
        await self.flush()

    async def _serve_next(self) -> bool:
        frame = self._incoming.take()
        if frame is None:
            return False
        self._serving_key = bytes(frame[_API_KEY])
        reply = await dispatch_frame(self._broker, self, frame)
        self._unsent += reply
        self._unsent_bytes += sum(map(len, reply))
        if self._unsent_bytes >= _MAX_UNSENT_BYTES:
            await self.flush()  # A client that does not read is, from here on, not read from.
        return True

    async def _receive(self) -> None:
        size = min(max(self._incoming.missing_bytes(), _SMALL_READ_BYTES), _LARGE_READ_BYTES)
        try:
            data = await self._channel.receive(size)
        except OSError:
            raise _Disconnected from None
        self._has_ended = not data
        self._incoming.feed(data)

    async def flush(self) -> None:
        if self._unsent:
            chunks, self._unsent, self._unsent_bytes = self._unsent, [], 0
            try:
                await self._channel.send(chunks)
            except OSError:
                raise _Disconnected from None

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        await self.flush()
        if not yielding:
            await wait(condition, timeout_ms)
            return
        deadline = trio.current_time() + timeout_ms / 1000
        while not (self._has_ended or condition.is_met() or trio.current_time() >= deadline):
            next_key = self._incoming.peek(_NEXT_API_KEY.stop)[_NEXT_API_KEY]
            if len(next_key) == len(self._serving_key):
                if next_key == self._serving_key:
                    await wait(condition, (deadline - trio.current_time()) * 1000)
                return
            with trio.move_on_at(deadline) as woken, condition.watching(woken.cancel):
                await self._receive()
