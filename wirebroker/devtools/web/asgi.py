"""Calls the ASGI application for one request. No route streams, so responses are buffered."""

from collections.abc import Iterable
from email.utils import formatdate
from typing import Final, NamedTuple
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive

from wirebroker.host.error_isolation import isolate_errors

DISCONNECT: Final[Message] = {"type": "http.disconnect"}
END_OF_BODY: Final[Message] = {"type": "http.request", "body": b"", "more_body": False}


class Response(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes = b""


def body_message(data: bytes) -> Message:
    return {"type": "http.request", "body": data, "more_body": True}


async def call_app(
    app: ASGIApp,
    method: bytes,
    target: bytes,
    headers: Iterable[tuple[bytes, bytes]],
    receive: Receive,
) -> Response:
    path, _, query = target.partition(b"?")
    scope = {
        "type": "http",
        "method": method.decode("latin-1"),
        "path": unquote(path),
        "query_string": query,
        "headers": list(headers),
    }
    response = Response(500, [])

    async def send(message: Message) -> None:
        nonlocal response
        if message["type"] == "http.response.start":
            date = b"date", formatdate(usegmt=True).encode()
            response = Response(message["status"], [*message["headers"], date])
        elif method != b"HEAD":
            response = response._replace(body=response.body + message.get("body", b""))

    with isolate_errors("serving", "an HTTP request"):
        await app(scope, receive, send)
    return response
