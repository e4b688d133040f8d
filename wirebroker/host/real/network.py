"""The machine's own sockets. They are used bare, since a trio socket yields on every send."""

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
_MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)
_NO_SUCH_FAMILY = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FREE_PORT_ATTEMPTS = 20
_WORTH_A_SEND_BYTES = 256 * 1024  # Smaller pieces are joined; joining this one would only copy it.
_PEER_CLOSED = getattr(select, "POLLRDHUP", 0)
_HAS_SENDFILE = hasattr(os, "sendfile")


class RealChannel:
    __slots__ = ("_outgoing", "_socket", "moved_bytes", "remote_address")

    def __init__(self, connected: socket.socket, remote_address: str) -> None:
        connected.setblocking(False)
        with suppress(OSError):  # If the client has already left, the first read says so.
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket = connected
        self._outgoing: deque[Chunk] | None = None  # Here, so that `close` can free it at once.
        self.remote_address = remote_address
        self.moved_bytes = 0

    async def wait_readable(self) -> None:
        try:
            await wait_readable(self._open_socket())
        except trio.ClosedResourceError:
            raise ConnectionAbortedError from None

    def receive_now(self, max_bytes: int) -> bytes | None:
        try:
            data = self._socket.recv(max_bytes)
        except BlockingIOError:
            return None
        self.moved_bytes += len(data)
        return data

    async def receive(self, max_bytes: int) -> bytes:
        while True:
            await self.wait_readable()
            if (data := self.receive_now(max_bytes)) is not None:
                return data

    def has_peer_closed(self) -> bool:
        if self._socket.fileno() < 0:
            return True
        if not _PEER_CLOSED:
            return self._is_at_end()
        poll = select.poll()
        poll.register(self._socket, _PEER_CLOSED)
        return bool(poll.poll(0))

    def _is_at_end(self) -> bool:
        """It cannot see a close behind bytes that are yet to be read."""
        try:
            return not self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    async def send(self, chunks: Sequence[Chunk]) -> None:
        outgoing = self._outgoing = deque(_joined(chunks))
        while outgoing:
            if not self._send_first(outgoing):
                try:
                    await wait_writable(self._socket)
                except trio.ClosedResourceError:
                    raise ConnectionAbortedError from None
                self._open_socket()
        self._outgoing = None

    def _send_first(self, outgoing: deque[Chunk]) -> bool:
        """As much of it as the socket takes. False if that is nothing."""
        first = outgoing[0]
        try:
            if isinstance(first, FileRegion):
                self._send_region(first, outgoing)
                return True
            sent = self._socket.send(first, _MORE_FOLLOWS if len(outgoing) > 1 else 0)
        except BlockingIOError:
            return False
        self.moved_bytes += sent
        if sent == len(first):
            outgoing.popleft()
        else:
            outgoing[0] = memoryview(first)[sent:]
        return True

    def _send_region(self, region: FileRegion, outgoing: deque[Chunk]) -> None:
        """From the page cache to the socket, without passing through this process."""
        file, position, size = region.file, region.position, region.size
        if file.descriptor is None or not _HAS_SENDFILE:
            _read_some(region, outgoing)
            return
        sent = os.sendfile(self._socket.fileno(), file.descriptor, position, size)
        if not sent:
            raise ConnectionAbortedError("the log was cut while it was being sent")
        self.moved_bytes += sent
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


def _read_some(region: FileRegion, outgoing: deque[Chunk]) -> None:
    """A piece at a time, since a region is not counted as a reply's memory."""
    data = region.file.read_at(region.position, min(region.size, _WORTH_A_SEND_BYTES))
    if not data:
        raise ConnectionAbortedError("the log was cut while it was being sent")
    outgoing.popleft()
    if rest := region.size - len(data):
        outgoing.appendleft(FileRegion(region.file, region.position + len(data), rest))
    outgoing.appendleft(data)


def _joined(chunks: Sequence[Chunk]) -> Iterator[Chunk]:
    """The same bytes in fewer pieces, none of them empty."""
    small: list[Bytes] = []
    for chunk in chunks:
        if not isinstance(chunk, FileRegion) and len(chunk) < _WORTH_A_SEND_BYTES:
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
        self.port: int = listening.getsockname()[1]

    @property
    def listening(self) -> socket.socket:
        return self._socket

    async def accept(self) -> RealChannel:
        while True:
            await wait_readable(self._socket)
            with suppress(BlockingIOError, ConnectionAbortedError):
                connected, address = self._socket.accept()
                return RealChannel(connected, address[0])

    def close(self) -> None:
        _close(self._socket)


def _close(closing: socket.socket) -> None:
    if closing.fileno() >= 0:
        notify_closing(closing)
        closing.close()


def listen(address: str, port: int) -> Sequence[RealListener]:
    if address == "localhost":
        # Clients try either one first, whatever this machine's hosts file says.
        places = {"127.0.0.1": socket.AF_INET, "::1": socket.AF_INET6}
    else:
        found = socket.getaddrinfo(address or None, 0, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        places = {str(place[0]): family for family, *_, place in found}
    for _ in range(_FREE_PORT_ATTEMPTS if port == 0 else 0):
        with suppress(OSError):  # The port that one family picked may be taken in the other.
            return _listen_on_all(places, port)
    return _listen_on_all(places, port)


def _listen_on_all(places: dict[str, socket.AddressFamily], port: int) -> list[RealListener]:
    listeners: list[RealListener] = []
    with ExitStack() as on_failure:
        for place, family in places.items():
            try:
                listening = socket.create_server((place, port), family=family, backlog=_BACKLOG)
            except OSError as error:
                if family == socket.AF_INET6 and len(places) > 1 and error.errno in _NO_SUCH_FAMILY:
                    continue
                raise
            listeners.append(RealListener(on_failure.enter_context(listening)))
            port = listeners[-1].port
        on_failure.pop_all()
    return listeners


async def connect(address: str, port: int) -> RealChannel:
    async with await trio.open_tcp_stream(address, port) as stream:
        return RealChannel(socket.socket(fileno=stream.socket.detach()), address)
