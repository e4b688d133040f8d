"""Serves an HTTP/1.1 connection with h11."""

from contextlib import closing
from http import HTTPStatus

import h11
import trio
from starlette.types import ASGIApp, Message

from wirebroker.devtools.web.asgi import DISCONNECT, END_OF_BODY, Response, body_message, call_app
from wirebroker.devtools.web.client_socket import IDLE_TIMEOUT_S, ClientSocket

_HTTP2_PREFACE_START = b"PRI * HTTP/2.0\r\n\r\n"
_DISCARD_BODY_TIMEOUT_S = 2


class Http1Connection:
    def __init__(self, app: ASGIApp, client: ClientSocket) -> None:
        self._app = app
        self._client = client
        self._h11 = h11.Connection(h11.SERVER)
        self._is_body_malformed = False

    async def run(self) -> None:
        while request := await self._next_request():
            if request.method == b"PRI" and request.http_version == b"2.0":
                from wirebroker.devtools.web.http2 import Http2Connection

                received = _HTTP2_PREFACE_START + self._h11.trailing_data[0]
                return await Http2Connection(self._app, self._client).run(received)
            head = self._client.address, request.method, request.target, request.headers
            with closing(await call_app(self._app, *head, self._receive)) as response:
                await self._discard_body()
                if response.is_dropped:
                    break
                await self._respond(_empty(400) if self._is_body_malformed else response)
            if self._h11.our_state is not h11.DONE:
                break
            self._h11.start_next_cycle()
        return None

    async def _next_request(self) -> h11.Request | None:
        try:
            with trio.move_on_after(IDLE_TIMEOUT_S):
                event = await self._next_event()
                return event if isinstance(event, h11.Request) else None
        except h11.RemoteProtocolError as error:
            await self._respond(_empty(error.error_status_hint))
        return None

    async def _next_event(self) -> object:
        await trio.lowlevel.checkpoint()
        while (event := self._h11.next_event()) is h11.NEED_DATA:
            self._h11.receive_data(await self._client.receive())
        return event

    async def _receive(self) -> Message:
        if self._h11.their_state is not h11.SEND_BODY:
            await self._client.has_closed.wait()
            return DISCONNECT
        try:
            if self._h11.they_are_waiting_for_100_continue:
                await self._send(h11.InformationalResponse(status_code=100, headers=[]))
            event = await self._next_event()
        except h11.RemoteProtocolError:
            self._is_body_malformed = not self._client.has_closed.is_set()
            return DISCONNECT
        except trio.BrokenResourceError:
            return DISCONNECT
        return body_message(bytes(event.data)) if isinstance(event, h11.Data) else END_OF_BODY

    async def _discard_body(self) -> None:
        """A client that is still sending would miss an early refusal."""
        with trio.move_on_after(_DISCARD_BODY_TIMEOUT_S):
            while self._h11.their_state is h11.SEND_BODY:
                if self._h11.they_are_waiting_for_100_continue:
                    return
                await self._receive()

    async def _respond(self, response: Response) -> None:
        status, headers, chunks = response.status, response.headers, response.chunks()
        if self._h11.their_state in (h11.SEND_BODY, h11.ERROR):
            headers = [*headers, (b"connection", b"close")]
        head = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        unsent: list[h11.Event] = [head]  # So that a small response takes one write.
        for chunk in chunks:
            unsent.append(h11.Data(chunk))
            if response.file:
                await self._send(*unsent)
                unsent.clear()
        await self._send(*unsent, h11.EndOfMessage())

    async def _send(self, *events: h11.Event) -> None:
        await self._client.send(b"".join(self._h11.send(event) or b"" for event in events))


def _empty(status: int) -> Response:
    return Response(status, [(b"content-length", b"0")])
