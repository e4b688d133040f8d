"""The machine's own sockets. They are used bare, since a trio socket yields on every send."""

import errno
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import trio
from trio.lowlevel import notify_closing, wait_readable, wait_writable

from wirebroker.host.disk import Bytes, Region
from wirebroker.host.network import Chunk

_BACKLOG = 4096
_MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)
_NO_SUCH_FAMILY = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FREE_PORT_ATTEMPTS = 20


class RealChannel:
    __slots__ = ("_socket", "remote_address")

    def __init__(self, connected: socket.socket, remote_address: str) -> None:
        connected.setblocking(False)
        with suppress(OSError):  # If the client has already left, the first read says so.
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connected
        self.remote_address = remote_address

    async def receive(self, max_bytes: int) -> bytes:
        while True:
            await wait_readable(self._socket)
            try:
                return self._socket.recv(max_bytes)
            except BlockingIOError:
                continue

    async def send(self, chunks: Sequence[Chunk]) -> None:
        pending: list[Bytes] = []
        for chunk in chunks:
            if not isinstance(chunk, Region):
                pending.append(chunk)
            elif chunk.file.descriptor is None:
                pending.append(chunk.read())
            else:
                await self._send_bytes(pending, _MORE_FOLLOWS)
                await self._send_region(chunk, chunk.file.descriptor)
                pending = []
        await self._send_bytes(pending, 0)

    async def _send_bytes(self, pieces: list[Bytes], flags: int) -> None:
        data = pieces[0] if len(pieces) == 1 else b"".join(pieces)
        while data:
            try:
                sent = self._socket.send(data, flags)
            except BlockingIOError:
                await wait_writable(self._socket)
                continue
            if sent == len(data):
                return
            data = memoryview(data)[sent:]

    async def _send_region(self, region: Region, descriptor: int) -> None:
        """From the page cache to the socket, without passing through this process."""
        position, end = region.position, region.position + region.size
        while position < end:
            try:
                sent = os.sendfile(self._socket.fileno(), descriptor, position, end - position)
            except BlockingIOError:
                await wait_writable(self._socket)
                continue
            if not sent:
                raise ConnectionAbortedError("the log was cut while it was being sent")
            position += sent

    def close(self) -> None:
        _close(self._socket)


class RealListener:
    def __init__(self, listening: socket.socket) -> None:
        listening.setblocking(False)
        self._socket = listening
        self.port: int = listening.getsockname()[1]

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
        return RealChannel(socket.socket(fileno=os.dup(stream.socket.fileno())), address)
