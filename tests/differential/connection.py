"""A blocking connection to one broker, on which silence and closing are answers too."""

import itertools
import select
import socket
from collections import deque
from contextlib import suppress
from enum import Enum

from wirebroker.protocol import frames
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions, produce

# Only a failing test waits this long.
PATIENCE_S = 30


class Outcome(Enum):
    CLOSED = "the connection was closed"
    NO_REPLY = "no reply came, and the connection went on"


class Stuck(AssertionError):
    """A broker did not do in any reasonable time what the story waits for."""


class Connection:
    def __init__(self, broker, client_id):
        self.is_closed = False
        self._client_id = client_id
        self._broker_name = type(broker).__name__
        self._socket = socket.create_connection((broker.host, broker.port), PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._correlation_ids = itertools.count(1)
        self._unanswered = deque()

    def close(self):
        self.is_closed = True
        self._socket.close()

    def send(self, request, version, edit_frame=bytes):
        """`edit_frame` may damage the frame, length included."""
        correlation_id = next(self._correlation_ids)
        self._unanswered.append((request, version, correlation_id))
        frame = edit_frame(frames.write_request(request, version, correlation_id, self._client_id))
        if _is_one_way(request):
            # Replies keep their order, so the reply to this proves that none came before it.
            frame += frames.write_request(api_versions.Request(), 0, 0, self._client_id)
        with suppress(ConnectionError):  # Reading will tell.
            self._socket.sendall(frame)

    def has_answered(self):
        return bool(select.select([self._socket], [], [], 0)[0])

    def receive(self):
        """The reply to the oldest unanswered request, or an `Outcome`."""
        request, version, expected_id = self._unanswered.popleft()
        try:
            frame = self._read(int.from_bytes(self._read(4)))
        except ConnectionError:
            self.close()
            return Outcome.CLOSED
        except TimeoutError:
            raise Stuck(f"{self._broker_name} did not answer {request.NAME} v{version}") from None
        if _is_one_way(request) and frame.startswith(bytes(4)):
            return Outcome.NO_REPLY
        if isinstance(request, api_versions.Request) and _refuses_version(frame):
            version = 0
        correlation_id, reply = frames.read_response(request.RESPONSE, version, frame)
        assert correlation_id == expected_id, f"{self._broker_name} replied out of order"
        return reply

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            piece = b"" if self.is_closed else self._socket.recv(size - len(data))
            if not piece:
                raise ConnectionResetError
            data += piece
        return bytes(data)


def _is_one_way(request):
    return isinstance(request, produce.Request) and request.acks == 0


def _refuses_version(frame):
    return int.from_bytes(frame[4:6]) == ErrorCode.UNSUPPORTED_VERSION
