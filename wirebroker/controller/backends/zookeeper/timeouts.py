"""Connect and read timeouts for kazoo, through its handler interface. Runs on kazoo's thread.

Left alone, kazoo can spend a whole session timeout on one silent server, and the session expires
before it tries the next.
"""

import socket
import struct
import time
from typing import Any

from kazoo.handlers.threading import SequentialThreadingHandler

# A server's first reply starts with its length, the protocol version and the session timeout.
_CONNECT_RESPONSE = struct.Struct(">8xi")
# ZooKeeper's own client gives each server an equal share of the session timeout. With one server
# that is one attempt, and a server that is starting can accept a connection and never answer it.
# So the first attempt gets this part of a share, and each that times out doubles the next.
_FIRST_ATTEMPT = 1 / 6
_MAX_GROWTH = 2**20


class _ServerSocket(socket.socket):
    """Keeps the head of the first reply, and the times that show whether the server is silent."""

    def __init__(self, connected: socket.socket, connect_deadline_s: float) -> None:
        super().__init__(fileno=connected.detach())
        self._connect_deadline_s = connect_deadline_s
        self._head = b""
        self._received_s = 0.0
        self._unanswered_since_s: float | None = None

    @property
    def session_timeout_ms(self) -> int | None:
        """As negotiated: None until the server has answered, and 0 if the session has expired."""
        is_whole = len(self._head) == _CONNECT_RESPONSE.size
        return _CONNECT_RESPONSE.unpack(self._head)[0] if is_whole else None

    @property
    def deadline_s(self) -> float | None:
        """When to give up on this server, if it owes a reply."""
        if (timeout_ms := self.session_timeout_ms) is None:
            return self._connect_deadline_s
        if self._unanswered_since_s is None:
            return None
        # Two thirds of the session timeout since the last reply, as in ZooKeeper's own client.
        # A request that left late, because this process was paused, still gets one third.
        third_s = timeout_ms / 3000
        return max(self._received_s + 2 * third_s, self._unanswered_since_s + third_s)

    def send(self, data: Any, flags: int = 0, /) -> int:
        if self._unanswered_since_s is None:
            self._unanswered_since_s = time.monotonic()
        return super().send(data, flags)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = super().recv(size, flags)
        self._head += data[: _CONNECT_RESPONSE.size - len(self._head)]
        self._received_s, self._unanswered_since_s = time.monotonic(), None
        return data


class TimeoutHandler(SequentialThreadingHandler):  # type: ignore[misc]
    """Makes kazoo leave a silent server, and try the next, while the session still lives."""

    def __init__(self, server_count: int, session_timeout_ms: int, connect_timeout_ms: int) -> None:
        super().__init__()
        self.session_timeout_ms = session_timeout_ms  # The negotiated one, once there is one.
        self._server_count = server_count
        self._connect_timeout_ms = connect_timeout_ms
        self._growth = 1
        self._socket: _ServerSocket | None = None

    def note_connected(self) -> None:
        self._growth = 1
        if self._socket and (negotiated_ms := self._socket.session_timeout_ms):
            self.session_timeout_ms = negotiated_ms

    def create_connection(self, *args: Any, **options: Any) -> socket.socket:
        first_ms = _FIRST_ATTEMPT * min(self.session_timeout_ms, self._connect_timeout_ms)
        timeout_s = (
            min(first_ms * self._growth, self.session_timeout_ms) / self._server_count / 1000
        )
        deadline_s = time.monotonic() + timeout_s
        try:
            connected = super().create_connection(*args, **options | {"timeout": timeout_s})
        except TimeoutError:
            self._lengthen_attempts()
            raise
        self._socket = _ServerSocket(connected, deadline_s)
        return self._socket

    def select(self, readers: Any, writers: Any, errors: Any, timeout_s: float) -> Any:
        server = self._socket
        if server is None or server not in readers or (deadline_s := server.deadline_s) is None:
            return super().select(readers, writers, errors, timeout_s)
        left_s = max(deadline_s - time.monotonic(), 0)
        ready = super().select(readers, writers, errors, min(timeout_s, left_s))
        if server not in ready[0] and time.monotonic() >= deadline_s:
            if server.session_timeout_ms is None:
                self._lengthen_attempts()
            raise self.timeout_exception("The server did not answer in time.")
        return ready

    def _lengthen_attempts(self) -> None:
        self._growth = min(2 * self._growth, _MAX_GROWTH)
