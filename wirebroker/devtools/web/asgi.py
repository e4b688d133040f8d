"""Calls the ASGI application for one request. A response is buffered, unless it is a file."""

from collections.abc import Iterable, Iterator
from email.utils import formatdate
from typing import BinaryIO, Final, NamedTuple
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive

from wirebroker.host.error_isolation import isolate_errors

DISCONNECT: Final[Message] = {"type": "http.disconnect"}
END_OF_BODY: Final[Message] = {"type": "http.request", "body": b"", "more_body": False}
# Our own types of message.
SEND_FILE: Final = "wirebroker.response.file"
DROP: Final = "wirebroker.response.drop"
_FILE_CHUNK_BYTES = 256 * 1024


class Response(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes = b""
    file: BinaryIO | None = None
    is_dropped: bool = False  # Then the client gets no reply.

    def chunks(self) -> Iterator[bytes]:
        if self.body:
            yield self.body
        while self.file and (chunk := self.file.read(_FILE_CHUNK_BYTES)):
            yield chunk

    def close(self) -> None:
        if self.file:
            self.file.close()


def body_message(data: bytes) -> Message:
    return {"type": "http.request", "body": data, "more_body": True}


async def call_app(
    app: ASGIApp,
    client: tuple[str, int],
    method: bytes,
    target: bytes,
    headers: Iterable[tuple[bytes, bytes]],
    receive: Receive,
) -> Response:
    path, _, query = target.partition(b"?")
    scope = {
        "type": "http",
        "client": client,
        "method": method.decode("latin-1"),
        "path": unquote(path),
        "raw_path": path,
        "query_string": query,
        "headers": list(headers),
    }
    response = Response(500, [])

    async def send(message: Message) -> None:
        nonlocal response
        if message["type"] == "http.response.start":
            date = b"date", formatdate(usegmt=True).encode()
            response = Response(message["status"], [*message["headers"], date])
        elif message["type"] == DROP:
            response = response._replace(is_dropped=True)
        elif message["type"] == SEND_FILE and method == b"HEAD":
            message["file"].close()
        elif message["type"] == SEND_FILE:
            response = response._replace(file=message["file"])
        elif method != b"HEAD":
            response = response._replace(body=response.body + message.get("body", b""))

    with isolate_errors("serving", "an HTTP request"):
        await app(scope, receive, send)
    return response
