"""Messages to bytes and back."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from wirebroker.host.disk import Bytes, FileRegion
from wirebroker.protocol.codegen import DecoderWriter, EncoderWriter
from wirebroker.protocol.primitives import ElementLimit, MalformedMessage
from wirebroker.protocol.schema import Message

MessageT = TypeVar("MessageT", bound=Message)

UNLIMITED = 2**31


_Specialised = Callable[..., Callable[..., Any]]
_decoder: _Specialised = cache(lambda kind, version: DecoderWriter(kind, version).build())
_encoder: _Specialised = cache(lambda kind, version: EncoderWriter(kind, version).build())


def decode(
    kind: type[MessageT], version: int, data: Bytes, start: int = 0, max_elements: int = UNLIMITED
) -> MessageT:
    """Bytes left over are ignored, as in Kafka. Record batches are views of `data`."""
    if version not in kind.VERSIONS:
        raise MalformedMessage(f"version {version} is not known")
    try:
        message: MessageT = _decoder(kind, version)(
            memoryview(data), start, ElementLimit(max_elements)
        )[0]
    except (IndexError, struct.error):
        raise MalformedMessage("it ends in the middle of a field") from None
    return message


def encode_into(out: bytearray, message: Message, version: int) -> list[tuple[int, FileRegion]]:
    """Returns the file regions that were left out, each with its place in `out`."""
    regions: list[tuple[int, FileRegion]] = []
    _encoder(type(message), version)(message, out, regions)
    return regions


def encode(message: Message, version: int) -> bytes:
    out = bytearray()
    for place, region in reversed(encode_into(out, message, version)):
        out[place:place] = region.read()
    return bytes(out)
