"""A TLS channel. Records are encrypted in this process, so fetches are not zero-copy."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress

import trio

from wirebroker.host.disk import Bytes, FileRegion
from wirebroker.host.network import Channel, Chunk

_PIECE_BYTES = 256 * 1024
_RECORD_BYTES = 17 * 1024


class TlsChannel:
    def __init__(self, inner: Channel, context: ssl.SSLContext, server: str | None = None) -> None:
        """Pass the `server` name for the client side, or None for the server side."""
        self.remote_address = inner.remote_address
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server is None, server)
        self._unencrypted: Iterator[Bytes] = iter(())  # The rest of what is being sent.

    @property
    def transferred_bytes(self) -> int:
        return self._inner.transferred_bytes

    async def handshake(self) -> bytes | None:
        """Returns the peer's verified certificate, if it presented one."""
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._send_encrypted()
                if not (data := await self._inner.receive(_RECORD_BYTES)):
                    raise ConnectionResetError("it disconnected during the TLS handshake") from None
                self._incoming.write(data)
            except ssl.SSLError:
                with suppress(OSError):
                    await self._send_encrypted()  # The alert that tells the peer why.
                raise
            else:
                await self._send_encrypted()
                return self._tls.getpeercert(binary_form=True)

    async def wait_readable(self) -> None:
        if self._incoming.pending or self._tls.pending():
            await trio.lowlevel.checkpoint()
        else:
            await self._inner.wait_readable()

    def receive_nowait(self, max_bytes: int) -> bytes | None:
        has_ended = False
        if self._incoming.pending < max(max_bytes, _RECORD_BYTES):
            data = self._inner.receive_nowait(max(max_bytes, _RECORD_BYTES))
            has_ended = data == b""
            self._incoming.write(data or b"")
        pieces = []
        with suppress(ssl.SSLWantReadError):
            while max_bytes:
                if not (piece := self._tls.read(min(max_bytes, _RECORD_BYTES))):
                    has_ended = True
                    break
                pieces.append(piece)
                max_bytes -= len(piece)
        return b"".join(pieces) if pieces or has_ended else None

    async def receive(self, max_bytes: int) -> bytes:
        while True:
            await self.wait_readable()
            if (data := self.receive_nowait(max_bytes)) is not None:
                return data

    def has_peer_closed(self) -> bool:
        return self._inner.has_peer_closed()

    async def send(self, chunks: Sequence[Chunk]) -> None:
        if not self.send_nowait(chunks):
            await self.drain()

    def send_nowait(self, chunks: Sequence[Chunk]) -> bool:
        self._unencrypted = _pieces(chunks)
        return self._encrypt_and_send()

    async def drain(self) -> None:
        await self._inner.drain()
        while not self._encrypt_and_send():
            await self._inner.drain()

    def _encrypt_and_send(self) -> bool:
        outgoing = self._outgoing
        for piece in self._unencrypted:
            self._tls.write(piece)
            if outgoing.pending >= _PIECE_BYTES and not self._inner.send_nowait([outgoing.read()]):
                return False
        return not outgoing.pending or self._inner.send_nowait([outgoing.read()])

    async def _send_encrypted(self) -> None:
        if self._outgoing.pending:
            await self._inner.send([self._outgoing.read()])

    def close(self) -> None:
        self._unencrypted = iter(())
        self._inner.close()


def _pieces(chunks: Sequence[Chunk]) -> Iterator[Bytes]:
    """Read the chunks in pieces, so that a large fetch is never in memory all at once."""
    for chunk in chunks:
        for start in range(0, len(chunk), _PIECE_BYTES):
            if isinstance(chunk, FileRegion):
                size = min(chunk.size - start, _PIECE_BYTES)
                if len(piece := chunk.file.read_at(chunk.position + start, size)) < size:
                    raise ConnectionAbortedError("the log was truncated while it was being sent")
                yield piece
            else:
                yield memoryview(chunk)[start : start + _PIECE_BYTES]
