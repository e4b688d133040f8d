"""A proxy in front of a broker that can lose the answer to a Produce request."""

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

_PRODUCE = 0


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
