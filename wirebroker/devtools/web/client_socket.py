"""An HTTP client's socket, which notices a disconnect while a request is being served."""

from contextlib import suppress

import trio

IDLE_TIMEOUT_S = 75  # Longer than clients keep an idle connection, so they do not race its close.
SEND_TIMEOUT_S = 60
_CHUNK_BYTES, _CHUNKS_AHEAD = 16 * 1024, 8


class ClientSocket:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.has_closed = trio.Event()
        self.address = ("", 0)
        with suppress(OSError):  # It has gone already.
            self.address = stream.socket.getpeername()[:2]
        self._stream = stream
        self._received, self._unread = trio.open_memory_channel[bytes](_CHUNKS_AHEAD)

    async def read_ahead(self) -> None:
        """A close can be behind a pipelined request, which nothing else is reading yet."""
        with self._received, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while data := await self._stream.receive_some(_CHUNK_BYTES):
                await self._received.send(data)
        self.has_closed.set()

    async def receive(self) -> bytes:
        """Empty once the client has closed its sending side."""
        return await anext(self._unread, b"")

    async def send(self, data: bytes) -> None:
        """Raises `trio.BrokenResourceError` if the client has gone, or does not read in time."""
        with trio.move_on_after(SEND_TIMEOUT_S), suppress(trio.ClosedResourceError):
            return await self._stream.send_all(data)
        await self._stream.aclose()
        raise trio.BrokenResourceError
