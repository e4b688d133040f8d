"""Framing of requests and responses: a length prefix, a header, then the message.

The build compiles this file with the C types in frames.pxd.
"""

import struct
from collections.abc import Awaitable, Callable
from typing import Any

from wirebroker.host.disk import Bytes, FileRegion
from wirebroker.host.network import Chunk
from wirebroker.protocol import codec
from wirebroker.protocol.primitives import (
    SURELY_ENCODABLE_BYTES,
    MalformedMessage,
    check_encodable,
)
from wirebroker.protocol.schema import ApiRequest, Message, ResponseT
from wirebroker.protocol.wire_types import Reader, Writer

LENGTH = struct.Struct(">i")
LENGTH_BYTES = LENGTH.size
_EMPTY = memoryview(b"")
_REQUEST_HEADER = struct.Struct(">hhih")
_RESPONSE_START_BYTES, _pack_response_start = 8, struct.Struct(">ii").pack_into
_CORRELATION_ID_AT, _CLIENT_ID_AT = 4, 8
_API_VERSIONS_KEY = 18
_MAX_HEADER_TAGS = 100


class RequestHeader:
    def __init__(self, frame: memoryview) -> None:
        if len(frame) < _REQUEST_HEADER.size:
            raise MalformedMessage("it is shorter than a request header")
        self.api_key: int
        self.version: int
        self.correlation_id: int
        self.api_key, self.version, self.correlation_id, id_size = _REQUEST_HEADER.unpack_from(
            frame
        )
        # Where tagged fields start, if this API version is flexible.
        self.end: int = _REQUEST_HEADER.size + max(id_size, 0)
        if self.end > len(frame):
            raise MalformedMessage("its client id runs past its end")
        self.client_id = str(frame[_REQUEST_HEADER.size : self.end], "utf-8", "replace")
        if id_size > SURELY_ENCODABLE_BYTES:
            check_encodable(self.client_id, "its client id")


class ServerCodec:
    """Decodes the requests that have one API, version and client id, and encodes their responses.

    The header's version must be one that `request_type` has.
    """

    def __init__(
        self, request_type: type[ApiRequest[Any]], header: RequestHeader, frame: memoryview
    ) -> None:
        self.correlation_id = header.correlation_id  # Of the current request.
        self._header_end = header.end
        self._expected = bytes(frame[:_CORRELATION_ID_AT]), bytes(frame[_CLIENT_ID_AT : header.end])
        self._unpack_header = struct.Struct(f">4si{header.end - _CLIENT_ID_AT}s").unpack_from
        self._is_flexible = header.version >= request_type.FLEXIBLE_FROM
        self._request = codec.schema_of(request_type, header.version)
        self._response = codec.schema_of(request_type.RESPONSE, header.version)
        self._has_response_tags = _response_header_has_tags(request_type, header.version)

    def accept(self, frame: memoryview) -> bool:
        """Make this the current request, if its header differs only in the correlation id."""
        if len(frame) < self._header_end:
            return False
        api_and_version, correlation_id, client_id = self._unpack_header(frame)
        if api_and_version != self._expected[0] or client_id != self._expected[1]:
            return False
        self.correlation_id = correlation_id
        return True

    def decode(self, frame: memoryview, max_elements: int) -> Any:
        start = _skip_tags(frame, self._header_end) if self._is_flexible else self._header_end
        return self._request.decode(frame, start, max_elements)

    def encode(self, response: Message) -> list[Chunk]:
        out = bytearray(_RESPONSE_START_BYTES + self._has_response_tags)
        return _frame_response(out, self._response.encode_into(out, response), self.correlation_id)

    def longest_array(self, response: Message) -> int:
        return self._response.longest_array(response)

    async def encode_in_steps(
        self, response: Message, pause: Callable[[], Awaitable[None]]
    ) -> list[Chunk]:
        """For a large response. `pause` is awaited between the elements of its arrays."""
        writer = Writer(bytearray(_RESPONSE_START_BYTES + self._has_response_tags))
        for _ in self._response.encode_in_steps(writer, response):
            await pause()
        return _frame_response(writer.out, writer.regions, self.correlation_id)


def read_request(
    message_type: type[codec.MessageT], header: RequestHeader, frame: memoryview, max_elements: int
) -> codec.MessageT:
    flexible = header.version >= message_type.FLEXIBLE_FROM
    start = _skip_tags(frame, header.end) if flexible else header.end
    return codec.decode(message_type, header.version, frame, start, max_elements)


def write_response(response: Message, version: int, correlation_id: int) -> list[Chunk]:
    out = bytearray(_RESPONSE_START_BYTES + _response_header_has_tags(type(response), version))
    regions = codec.schema_of(type(response), version).encode_into(out, response)
    return _frame_response(out, regions, correlation_id)


def _frame_response(
    out: bytearray, regions: list[tuple[int, FileRegion]], correlation_id: int
) -> list[Chunk]:
    """Split the bytes around the file regions, and fill in the length and the correlation id."""
    size = len(out) - LENGTH_BYTES
    chunks: list[Chunk] = [out]
    if regions:
        view, sent = memoryview(out), 0
        chunks = []
        for position, region in regions:
            chunks += view[sent:position], region
            sent = position
            size += region.size
        chunks.append(view[sent:])
    _pack_response_start(out, 0, size, correlation_id)
    return chunks


def write_request(
    request: ApiRequest[Any], version: int, correlation_id: int, client_id: str
) -> bytes:
    name = client_id.encode()
    header = _REQUEST_HEADER.pack(request.KEY, version, correlation_id, len(name)) + name
    no_tags = b"\0" if version >= request.FLEXIBLE_FROM else b""
    frame = header + no_tags + codec.encode(request, version)
    return LENGTH.pack(len(frame)) + frame


def read_response(
    message_type: type[ResponseT], version: int, frame: Bytes
) -> tuple[int, ResponseT]:
    """Return the correlation id and the response, given a frame without its length prefix."""
    start = LENGTH_BYTES
    if _response_header_has_tags(message_type, version):
        start = _skip_tags(memoryview(frame), start)
    response = codec.decode(message_type, version, frame, start)
    return int.from_bytes(frame[:LENGTH_BYTES], signed=True), response


def _response_header_has_tags(message_type: type[Message], version: int) -> bool:
    # The ApiVersions header is never flexible: a client reads it before it knows the versions.
    return version >= message_type.FLEXIBLE_FROM and message_type.KEY != _API_VERSIONS_KEY


def _skip_tags(frame: memoryview, position: int) -> int:
    try:
        if not frame[position]:
            return position + 1
        reader = Reader(frame, position, _MAX_HEADER_TAGS)
        reader.tagged_fields(None, {})
        return reader.position
    except IndexError:
        raise MalformedMessage("it ends in the middle of its header") from None


class FrameBuffer:
    """Splits a byte stream into frames. It allocates for bytes received, not for bytes declared."""

    def __init__(self, max_frame_bytes: int) -> None:
        self.max_frame_bytes = max_frame_bytes
        self.limit_name = "socket.request.max.bytes"
        self._head = _EMPTY
        self._pending = bytearray()  # Used instead of `_head` while a frame spans several reads.
        self.size = 0

    def feed(self, data: bytes) -> None:
        if not self.size:
            self._head = memoryview(data)
        else:
            if not self._pending:
                self._pending += self._head
                self._head = _EMPTY
            self._pending += data
        self.size += len(data)

    def clear(self) -> None:
        self._head, self._pending, self.size = _EMPTY, bytearray(), 0

    def peek(self, size: int) -> bytes:
        return bytes((self._pending or self._head)[:size])

    def missing_bytes(self) -> int:
        """Bytes still needed to complete the next frame, or its length prefix if incomplete."""
        if self.size < LENGTH_BYTES:
            return LENGTH_BYTES - self.size
        length: int = LENGTH.unpack_from(self._pending or self._head)[0]
        if not 0 < length <= self.max_frame_bytes:
            raise MalformedMessage(_explain_length(length, self.limit_name, self.max_frame_bytes))
        return LENGTH_BYTES + length - self.size

    def next_frame(self) -> memoryview | None:
        """Remove and return the next frame without its length prefix, or None if incomplete."""
        missing = self.missing_bytes()
        if missing > 0:
            return None
        if self._pending:
            self._head, self._pending = memoryview(self._pending), bytearray()
        end, self.size = self.size + missing, -missing
        frame = self._head[LENGTH_BYTES:end]
        self._head = self._head[end:] if missing else _EMPTY
        return frame


def _explain_length(length: int, limit_name: str, limit: int) -> str:
    start = LENGTH.pack(length)
    if start.startswith(b"\x16\x03"):
        return "it is a TLS handshake, and this listener has no TLS"
    if start in (b"GET ", b"POST", b"PUT ", b"HEAD", b"PRI "):
        return "it is HTTP, and this listener speaks Kafka's protocol"
    return f"its length is {length}, and {limit_name} allows 1 to {limit}"
