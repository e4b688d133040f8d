"""HTTP connections, on the brokers' own loop.

hypercorn serves each one, but does not accept them: its own loop has no bound on their number,
ends with an exception in any of them, and cannot be stopped while a client takes no reply.
"""

import logging
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from hypercorn.utils import wrap_app
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.web.access_control import AccessPolicy
from wirebroker.devtools.web.app import build_app
from wirebroker.devtools.web.disconnects import HAS_CLOSED
from wirebroker.devtools.web.history import RateHistory
from wirebroker.devtools.web.operations import Site
from wirebroker.host.bugs import contained
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter
from wirebroker.server.listeners import accept_forever

logger = logging.getLogger("wirebroker.http")

MAX_CONNECTIONS = 128
_IDLE_S = 75  # Longer than clients keep an idle one, so that they do not race with its closing.
_SEND_TIMEOUT_S = 60
_UNREAD_BODY_S = 2
_CHUNK_BYTES, _CHUNKS_AHEAD = 16 * 1024, 8


async def serve(controls: Controls, access: AccessPolicy, sockets: Sequence[socket.socket]) -> None:
    history = RateHistory(controls.request_log)
    shortage = ExhaustionReporter("HTTP")
    connections = _Connections(build_app(Site(controls, history), access, shortage))
    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(each)) for each in sockets]

    def admit(stream: trio.SocketStream) -> None:
        tasks.start_soon(connections.serve, stream)

    with ExitStack() as cleanup:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(history.run)
            for listener in listeners:
                cleanup.callback(listener.socket.close)
                tasks.start_soon(accept_forever, listener.accept, admit, shortage)


class _Connections:
    def __init__(self, app: ASGIApp) -> None:
        self._config = config = Config()
        config.errorlog = logger
        config.include_server_header = False
        config.keep_alive_timeout = _IDLE_S
        config.h2_max_concurrent_streams = 8
        self._app = wrap_app(cast(Any, partial(_leaving_nothing_unread, app)), 0, "asgi")
        self._count = 0

    async def serve(self, stream: trio.SocketStream) -> None:
        if self._count >= MAX_CONNECTIONS:
            await stream.aclose()
            return
        self._count += 1
        context = WorkerContext(None)
        watched = _WatchedStream(stream, context)
        state = ConnectionState({HAS_CLOSED: watched.has_closed})
        server = TCPServer(self._app, self._config, context, state, cast(Any, watched))
        async with trio.open_nursery() as tasks:
            await tasks.start(_close_when_cancelled, stream)
            tasks.start_soon(watched.read_ahead)
            with contained("serving", "an HTTP connection"):
                await server.run()
            tasks.cancel_scope.cancel()
        self._count -= 1


async def _close_when_cancelled(
    stream: trio.SocketStream, *, task_status: trio.TaskStatus[None]
) -> None:
    """Only that ends a send, which hypercorn shields."""
    async with stream:
        task_status.started()
        await trio.sleep_forever()


class _WatchedStream:
    """Gives up on a client that takes no reply, or has gone."""

    def __init__(self, stream: trio.SocketStream, context: WorkerContext) -> None:
        self._stream = stream
        self._context = context
        self._received, self._unread = trio.open_memory_channel[bytes](_CHUNKS_AHEAD)
        self.has_closed = trio.Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def read_ahead(self) -> None:
        """hypercorn stops reading at a pipelined request, and would miss a close behind it."""
        with self._received, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while data := await self._stream.receive_some(_CHUNK_BYTES):
                await self._received.send(data)
        self.has_closed.set()

    async def receive_some(self, _max_bytes: int) -> bytes:
        with suppress(trio.EndOfChannel):
            return await self._unread.receive()
        await self._context.terminated.set()  # Or hypercorn would keep it for its idle time.
        return b""

    async def send_all(self, data: bytes) -> None:
        with trio.move_on_after(_SEND_TIMEOUT_S):
            return await self._stream.send_all(data)
        await self._stream.aclose()
        raise trio.BrokenResourceError


async def _leaving_nothing_unread(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """A client that is still sending would miss its refusal, and hypercorn would wait forever."""
    has_ended = trio.Event()

    async def watched() -> Message:
        message = await receive()
        if not message.get("more_body"):
            has_ended.set()
        return message

    async def discard() -> None:
        with suppress(trio.EndOfChannel):
            while True:
                await watched()

    async def send_after_the_body(message: Message) -> None:
        if message["type"] == "http.response.start":
            tasks.start_soon(discard)
            with trio.move_on_after(_UNREAD_BODY_S):
                await has_ended.wait()
        await send(message)

    async with trio.open_nursery() as tasks:
        await app(scope, watched, send_after_the_body)
        tasks.cancel_scope.cancel()
