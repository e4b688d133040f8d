"""Serves an HTTP/2 connection with h2, for clients that use it without TLS ("prior knowledge")."""

import math
from contextlib import closing, suppress
from functools import partial

import h2.config
import h2.connection
import h2.errors
import h2.events
import h2.exceptions
import h2.settings
import trio
from starlette.types import ASGIApp, Message

from wirebroker.devtools.web.asgi import DISCONNECT, END_OF_BODY, Response, body_message, call_app
from wirebroker.devtools.web.client_socket import IDLE_TIMEOUT_S, SEND_TIMEOUT_S, ClientSocket

_MAX_STREAMS = 8
_MAX_TASKS = 8 * _MAX_STREAMS  # A request's task outlives the reset of its stream.

_BodyEvent = h2.events.DataReceived | h2.events.StreamEnded


class Http2Connection:
    def __init__(self, app: ASGIApp, client: ClientSocket) -> None:
        self._app = app
        self._client = client
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        # Flow control bounds each queue: data is acknowledged only once it has been taken.
        self._bodies: dict[int, trio.MemorySendChannel[_BodyEvent]] = {}
        self._has_received = trio.Event()  # The next frames may open a flow-control window.
        self._is_reading = True
        self._sending = trio.StrictFIFOLock()

    async def run(self, data: bytes) -> None:
        self._h2.initiate_connection()
        self._h2.update_settings({h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: _MAX_STREAMS})
        async with trio.open_nursery() as self._tasks:
            with suppress(h2.exceptions.ProtocolError):
                while data:
                    for event in self._h2.receive_data(data):
                        self._handle(event)
                    self._has_received.set()
                    self._has_received = trio.Event()
                    await self._flush()
                    data = await self._read()
            for body in self._bodies.values():
                body.close()
            self._has_received.set()
            self._is_reading = False
        await self._flush()

    async def _read(self) -> bytes:
        while True:
            with trio.move_on_after(IDLE_TIMEOUT_S):
                return await self._client.receive()
            if not self._bodies:
                return b""

    def _handle(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived() if len(self._bodies) >= _MAX_TASKS:
                self._h2.reset_stream(event.stream_id, h2.errors.ErrorCodes.REFUSED_STREAM)
            case h2.events.RequestReceived():
                self._bodies[event.stream_id], body = trio.open_memory_channel[_BodyEvent](math.inf)
                self._tasks.start_soon(self._serve, event, body)
            case h2.events.DataReceived() | h2.events.StreamEnded():
                try:
                    self._bodies[event.stream_id].send_nowait(event)
                except (KeyError, trio.ClosedResourceError):  # It has been answered already.
                    self._acknowledge(event)
            case h2.events.StreamReset() if event.stream_id in self._bodies:
                self._bodies[event.stream_id].close()

    async def _serve(
        self, request: h2.events.RequestReceived, body: trio.MemoryReceiveChannel[_BodyEvent]
    ) -> None:
        named = dict(request.headers)
        headers = [(name, value) for name, value in request.headers if not name.startswith(b":")]
        headers += [(b"host", named[b":authority"])] if b":authority" in named else []
        head = self._client.address, named[b":method"], named.get(b":path", b""), headers
        response = await call_app(self._app, *head, partial(self._receive, body))
        self._bodies[request.stream_id].close()
        async for unread in body:
            self._acknowledge(unread)
        with closing(response), suppress(h2.exceptions.ProtocolError, trio.TooSlowError):
            await self._respond(request.stream_id, response)
        del self._bodies[request.stream_id]

    async def _receive(self, body: trio.MemoryReceiveChannel[_BodyEvent]) -> Message:
        event = await anext(body, None)
        if not isinstance(event, h2.events.DataReceived):
            return END_OF_BODY if event else DISCONNECT
        self._acknowledge(event)
        self._tasks.start_soon(self._flush)  # A cancelled send would lose frames.
        return body_message(event.data)

    def _acknowledge(self, event: _BodyEvent) -> None:
        if isinstance(event, h2.events.DataReceived):
            with suppress(h2.exceptions.ProtocolError):  # The connection has ended.
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)

    async def _respond(self, stream_id: int, response: Response) -> None:
        if response.is_dropped:
            self._h2.reset_stream(stream_id, h2.errors.ErrorCodes.INTERNAL_ERROR)
            await self._flush()
            return
        self._h2.send_headers(stream_id, [(b":status", b"%d" % response.status), *response.headers])
        for chunk in response.chunks():
            sent = 0
            while sent < len(chunk):
                await self._flush()
                size = self._h2.local_flow_control_window(stream_id)
                if (size := min(size, self._h2.max_outbound_frame_size, len(chunk) - sent)) > 0:
                    self._h2.send_data(stream_id, chunk[sent : sent + size])
                    sent += size
                elif not self._is_reading:
                    return
                else:
                    with trio.fail_after(SEND_TIMEOUT_S):
                        await self._has_received.wait()
        self._h2.end_stream(stream_id)
        await self._flush()

    async def _flush(self) -> None:
        async with self._sending:
            if data := self._h2.data_to_send():
                with suppress(trio.BrokenResourceError):  # The next read ends the connection.
                    await self._client.send(data)
