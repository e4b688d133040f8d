"""Framing of requests and responses: a length prefix, a header, then the message."""

import struct
from typing import Any

from wirebroker.host.disk import Bytes
from wirebroker.host.network import Chunk
from wirebroker.protocol import codec
from wirebroker.protocol.primitives import (
    SURELY_ENCODABLE_BYTES,
    MalformedMessage,
    check_encodable,
    read_tagged_fields,
)
from wirebroker.protocol.schema import ApiRequest, Message, ResponseT

LENGTH = struct.Struct(">i")
LENGTH_BYTES = LENGTH.size
_EMPTY = memoryview(b"")
_REQUEST_HEADER = struct.Struct(">hhih")
_RESPONSE_START = struct.Struct(">ii")
_CLIENT_ID_AT = 8
_API_VERSIONS_KEY = 18
_MAX_HEADER_TAGS = 100


class RequestHeader:
    __slots__ = (
        "_layout",
        "_raw_client_id",
        "api_key",
        "client_id",
        "correlation_id",
        "end",
        "version",
    )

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
        self._raw_client_id = bytes(frame[_CLIENT_ID_AT : self.end])
        self._layout = struct.Struct(f">hhi{len(self._raw_client_id)}s")

    def match(self, frame: memoryview) -> int | None:
        """The frame's correlation id, if the rest of its header is the same as this one."""
        if len(frame) >= self.end:
            api_key, version, correlation_id, client_id = self._layout.unpack_from(frame)
            if (
                api_key == self.api_key
                and version == self.version
                and client_id == self._raw_client_id
            ):
                return int(correlation_id)
        return None


def read_request(
    message_type: type[codec.MessageT], header: RequestHeader, frame: memoryview, max_elements: int
) -> codec.MessageT:
    flexible = header.version >= message_type.FLEXIBLE_FROM
    start = _skip_tags(frame, header.end) if flexible else header.end
    return codec.decode(message_type, header.version, frame, start, max_elements)


def write_response(response: Message, version: int, correlation_id: int) -> list[Chunk]:
    out = bytearray(_RESPONSE_START.size + _response_header_has_tags(type(response), version))
    regions = codec.encode_into(out, response, version)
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
    _RESPONSE_START.pack_into(out, 0, size, correlation_id)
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
        return read_tagged_fields(frame, position, 0, _MAX_HEADER_TAGS)[1]
    except IndexError:
        raise MalformedMessage("it ends in the middle of its header") from None


class FrameBuffer:
    """Splits a byte stream into frames. It allocates for bytes received, not for bytes declared."""

    __slots__ = ("_head", "_pending", "limit_name", "max_frame_bytes", "size")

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
        if not self.size or (missing := self.missing_bytes()) > 0:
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
