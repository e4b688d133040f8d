"""Proxies that fail as a network does: one in front of a broker, and one for ZooKeeper."""

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

_PRODUCE = 0
_MULTI = 14


class LossyProxy:
    """Listens at once, so that the broker can advertise `port`; set `upstream` before use."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._on_loss: list[Callable[[], object]] = []
        self.port: int = self._listener.getsockname()[1]
        self.upstream = ("127.0.0.1", 0)

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        _hang_up(self._listener)

    def lose_next_produce_reply(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """When that reply comes, call `meanwhile`, then close the producer's connection."""
        self._on_loss.append(meanwhile)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        # One request at a time, as the broker takes them. So acks=0, with no reply, is not served.
        with suppress(OSError), client, socket.create_connection(self.upstream) as broker:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = _frames(broker)
            for request in _frames(client):
                broker.sendall(request)
                reply = next(replies, None)
                if reply is None:
                    return
                if self._on_loss and struct.unpack_from(">h", request, 4) == (_PRODUCE,):
                    self._on_loss.pop()()
                    return
                client.sendall(reply)


class ZooKeeperProxy:
    """Relays frames both ways until told to cut the link, stall it or lose a reply."""

    def __init__(self, upstream: tuple[str, int]) -> None:
        self._upstream = upstream
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._multis_until_loss = 0
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.attempts = 0  # To connect, whether or not they were let through.
        self.largest_request = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        _hang_up(self._listener)
        self.cut()
        self._flowing.set()

    def cut(self) -> None:
        """Close every connection, and each new one, until `heal`."""
        self._is_cut = True
        _shut_down(*self._sockets)

    def stall(self) -> None:
        """Hold back all that either side sends, until `heal`. Nothing is closed."""
        self._flowing.clear()

    def heal(self) -> None:
        self._is_cut = False
        self._flowing.set()

    def lose_reply_to_multi(self, nth: int = 1) -> None:
        """That multi from now is carried out, and its connection closes in place of the reply."""
        self._multis_until_loss = nth

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.attempts += 1
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            self._sockets += [client, server]
            if self._is_cut:
                return
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed: list[bytes] = []  # A reply starts with the number of its request.
            replies = threading.Thread(
                target=self._pass_replies, args=[server, client, doomed], daemon=True
            )
            replies.start()
            with suppress(OSError):
                self._pass_requests(client, server, doomed)
            _shut_down(client, server)
            replies.join()

    def _pass_requests(
        self, client: socket.socket, server: socket.socket, doomed: list[bytes]
    ) -> None:
        for request in _frames(client):
            self._flowing.wait()
            self.largest_request = max(self.largest_request, len(request))
            if self._multis_until_loss and struct.unpack_from(">i", request, 8) == (_MULTI,):
                self._multis_until_loss -= 1
                if not self._multis_until_loss:
                    doomed.append(request[4:8])
            server.sendall(request)

    def _pass_replies(
        self, server: socket.socket, client: socket.socket, doomed: list[bytes]
    ) -> None:
        with suppress(OSError):
            for reply in _frames(server):
                self._flowing.wait()
                if reply[4:8] in doomed:
                    break
                client.sendall(reply)
        self._flowing.wait()
        _shut_down(client, server)


def _shut_down(*connections: socket.socket) -> None:
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _frames(connection: socket.socket) -> Iterator[bytes]:
    while len(prefix := connection.recv(4, socket.MSG_WAITALL)) == 4:
        size = int.from_bytes(prefix)
        body = connection.recv(size, socket.MSG_WAITALL)
        if len(body) < size:
            return
        yield prefix + body


def _hang_up(listener: socket.socket) -> None:
    with suppress(OSError):  # Linux needs this to end a blocked accept; others refuse it.
        listener.shutdown(socket.SHUT_RDWR)
    listener.close()
