"""TCP on real sockets. It uses plain sockets because a trio socket yields on every send."""

import errno
import os
import select
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

import trio
from trio.lowlevel import notify_closing, wait_readable, wait_writable

from wirebroker.host.disk import Bytes, FileRegion
from wirebroker.host.network import Chunk

_BACKLOG = 4096
_MSG_MORE = getattr(socket, "MSG_MORE", 0)
_FAMILY_UNAVAILABLE = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FREE_PORT_ATTEMPTS = 20
# Smaller chunks are joined into one send; larger ones are not worth copying.
_LARGE_CHUNK_BYTES = 256 * 1024
_POLLRDHUP = getattr(select, "POLLRDHUP", 0)
_HAS_SENDFILE = hasattr(os, "sendfile")


class _ReadCount:
    """The reads on all of a listener's connections."""

    total = 0


class RealChannel:
    __slots__ = (
        "_all_reads",
        "_is_alone",
        "_outgoing",
        "_own_reads",
        "_socket",
        "remote_address",
        "transferred_bytes",
    )

    def __init__(
        self, connected: socket.socket, remote_address: str, all_reads: _ReadCount | None = None
    ) -> None:
        connected.setblocking(False)
        with suppress(OSError):  # If the client has disconnected, the first read reports it.
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket = connected
        # An attribute, so that `close` can free it at once.
        self._outgoing: deque[Chunk] | None = None
        self.remote_address = remote_address
        self.transferred_bytes = 0
        # `_own_reads` falls behind the total when another connection reads.
        self._all_reads = all_reads or _ReadCount()
        self._own_reads = self._all_reads.total
        self._is_alone = True

    async def wait_readable(self) -> None:
        try:
            await wait_readable(self._open_socket())
        except trio.ClosedResourceError:
            raise ConnectionAbortedError from None

    def receive_nowait(self, max_bytes: int) -> bytes | None:
        try:
            data = self._socket.recv(max_bytes)
        except BlockingIOError:
            return None
        self.transferred_bytes += len(data)
        self._all_reads.total += 1
        self._own_reads += 1
        return data

    async def receive(self, max_bytes: int) -> bytes:
        while True:
            await self.wait_readable()
            if (data := self.receive_nowait(max_bytes)) is not None:
                return data

    def has_peer_closed(self) -> bool:
        if self._socket.fileno() < 0:
            return True
        if not _POLLRDHUP:
            return self._is_at_eof()
        poll = select.poll()
        poll.register(self._socket, _POLLRDHUP)
        return bool(poll.poll(0))

    def _is_at_eof(self) -> bool:
        """Fallback without POLLRDHUP. It cannot detect a close while unread data remains."""
        try:
            return not self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    async def send(self, chunks: Sequence[Chunk]) -> None:
        if not self.send_nowait(chunks):
            await self.drain()

    def send_nowait(self, chunks: Sequence[Chunk]) -> bool:
        if len(chunks) == 1 and not isinstance(data := chunks[0], FileRegion):
            try:  # The usual case needs no queue.
                sent = self._socket.send(data)
            except BlockingIOError:
                sent = 0
            self.transferred_bytes += sent
            if sent == len(data):
                return True
            self._outgoing = deque([memoryview(data)[sent:]])
            return False
        self._is_alone = self._own_reads == self._all_reads.total
        self._own_reads = self._all_reads.total
        self._outgoing = deque(_coalesce(chunks))
        return self._send_queued()

    async def drain(self) -> None:
        while self._outgoing:
            try:
                await wait_writable(self._open_socket())
            except trio.ClosedResourceError:
                raise ConnectionAbortedError from None
            self._send_queued()
        self._open_socket()

    def _send_queued(self) -> bool:
        while self._outgoing:
            if not self._send_first(self._outgoing):
                return False
        self._outgoing = None
        return True

    def _send_first(self, outgoing: deque[Chunk]) -> bool:
        """Send as much of the first chunk as the socket accepts. False to wait for the socket."""
        first = outgoing[0]
        try:
            if isinstance(first, FileRegion):
                # A megabyte takes long enough to show in other clients' latency, so let them in.
                size = first.size if self._is_alone else min(first.size, _LARGE_CHUNK_BYTES)
                self._send_region(first, size, outgoing)
                return size == first.size
            sent = self._socket.send(first, _MSG_MORE if len(outgoing) > 1 else 0)
        except BlockingIOError:
            return False
        self.transferred_bytes += sent
        if sent == len(first):
            outgoing.popleft()
        else:
            outgoing[0] = memoryview(first)[sent:]
        return True

    def _send_region(self, region: FileRegion, max_bytes: int, outgoing: deque[Chunk]) -> None:
        """Zero-copy send: sendfile moves the bytes from the page cache to the socket."""
        file, position, size = region.file, region.position, region.size
        if file.descriptor is None or not _HAS_SENDFILE:
            _read_region_piece(region, outgoing)
            return
        sent = os.sendfile(self._socket.fileno(), file.descriptor, position, max_bytes)
        if not sent:
            raise ConnectionAbortedError("the log was truncated while it was being sent")
        self.transferred_bytes += sent
        if sent == size:
            outgoing.popleft()
        else:
            outgoing[0] = FileRegion(file, position + sent, size - sent)

    def _open_socket(self) -> socket.socket:
        if self._socket.fileno() < 0:
            raise ConnectionAbortedError
        return self._socket

    def close(self) -> None:
        if self._outgoing:
            self._outgoing.clear()
        _close(self._socket)


def _read_region_piece(region: FileRegion, outgoing: deque[Chunk]) -> None:
    """Fallback without sendfile. Reads one piece, as regions do not count as response memory."""
    data = region.file.read_at(region.position, min(region.size, _LARGE_CHUNK_BYTES))
    if not data:
        raise ConnectionAbortedError("the log was truncated while it was being sent")
    outgoing.popleft()
    if rest := region.size - len(data):
        outgoing.appendleft(FileRegion(region.file, region.position + len(data), rest))
    outgoing.appendleft(data)


def _coalesce(chunks: Sequence[Chunk]) -> Iterator[Chunk]:
    """Join small chunks and drop empty ones, to make fewer system calls."""
    small: list[Bytes] = []
    for chunk in chunks:
        if not isinstance(chunk, FileRegion) and len(chunk) < _LARGE_CHUNK_BYTES:
            small.append(chunk)
            continue
        if data := b"".join(small):
            yield data
        small = []
        yield chunk
    if data := b"".join(small):
        yield data


class RealListener:
    def __init__(self, listening: socket.socket) -> None:
        listening.setblocking(False)
        self._socket = listening
        self._reads = _ReadCount()
        self.port: int = listening.getsockname()[1]

    @property
    def listening_socket(self) -> socket.socket:
        return self._socket

    async def accept(self) -> RealChannel:
        while True:
            await wait_readable(self._socket)
            with suppress(BlockingIOError, ConnectionAbortedError):
                connected, address = self._socket.accept()
                return RealChannel(connected, address[0], self._reads)

    def close(self) -> None:
        _close(self._socket)


def _close(sock: socket.socket) -> None:
    if sock.fileno() >= 0:
        notify_closing(sock)
        sock.close()


def listen(address: str, port: int) -> Sequence[RealListener]:
    if address == "localhost":
        # Clients may try either address first, regardless of this machine's hosts file.
        addresses = {"127.0.0.1": socket.AF_INET, "::1": socket.AF_INET6}
    else:
        found = socket.getaddrinfo(address or None, 0, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        addresses = {str(ip[0]): family for family, *_, ip in found}
    for _ in range(_FREE_PORT_ATTEMPTS if port == 0 else 0):
        with suppress(OSError):  # The port chosen for IPv4 may be in use for IPv6, or vice versa.
            return _listen_on_all(addresses, port)
    return _listen_on_all(addresses, port)


def _listen_on_all(addresses: dict[str, socket.AddressFamily], port: int) -> list[RealListener]:
    listeners: list[RealListener] = []
    with ExitStack() as on_failure:
        for ip, family in addresses.items():
            try:
                listening = socket.create_server((ip, port), family=family, backlog=_BACKLOG)
            except OSError as error:
                if (
                    family == socket.AF_INET6
                    and len(addresses) > 1
                    and error.errno in _FAMILY_UNAVAILABLE
                ):
                    continue
                raise
            listeners.append(RealListener(on_failure.enter_context(listening)))
            port = listeners[-1].port
        on_failure.pop_all()
    return listeners


async def connect(address: str, port: int) -> RealChannel:
    async with await trio.open_tcp_stream(address, port) as stream:
        return RealChannel(socket.socket(fileno=stream.socket.detach()), address)
