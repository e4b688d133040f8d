"""Accepts HTTP connections, on the brokers' own event loop.

h11 and h2 speak the protocol. The ASGI servers for trio have no public way to limit connections,
to survive an error in one of them, or to stop while a client is not reading its response.
"""

import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import trio
from starlette.types import ASGIApp

from wirebroker.devtools.web.client_socket import ClientSocket
from wirebroker.devtools.web.http1 import Http1Connection
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter
from wirebroker.server.listeners import accept_forever

MAX_CONNECTIONS = 128


async def serve_app(
    app: ASGIApp, sockets: Sequence[socket.socket], exhaustion: ExhaustionReporter
) -> None:
    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(each)) for each in sockets]
    connections: set[trio.SocketStream] = set()

    def admit(stream: trio.SocketStream) -> None:
        if len(connections) < MAX_CONNECTIONS:
            connections.add(stream)
            tasks.start_soon(serve_connection, stream)
        else:
            stream.socket.close()

    async def serve_connection(stream: trio.SocketStream) -> None:
        client = ClientSocket(stream)
        async with stream, trio.open_nursery() as reading:
            reading.start_soon(client.read_ahead)
            with (
                isolate_errors("serving", "an HTTP connection"),
                suppress(trio.BrokenResourceError),
            ):
                await Http1Connection(app, client).run()
            reading.cancel_scope.cancel()
        connections.remove(stream)

    with ExitStack() as cleanup:
        async with trio.open_nursery() as tasks:
            for listener in listeners:
                cleanup.callback(listener.socket.close)
                tasks.start_soon(accept_forever, listener.accept, admit, exhaustion)
