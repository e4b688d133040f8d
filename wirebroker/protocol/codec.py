"""Serialization and deserialization of protocol messages."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from wirebroker.host.disk import Bytes, FileRegion
from wirebroker.protocol.codegen import DecoderGenerator, EncoderGenerator
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Message

MessageT = TypeVar("MessageT", bound=Message)

UNLIMITED = 2**31


_CodecFactory = Callable[..., Callable[..., Any]]
_decoder: _CodecFactory = cache(lambda cls, version: DecoderGenerator(cls, version).build())
_encoder: _CodecFactory = cache(lambda cls, version: EncoderGenerator(cls, version).build())


def decode(
    message_type: type[MessageT],
    version: int,
    data: Bytes,
    start: int = 0,
    max_elements: int = UNLIMITED,
) -> MessageT:
    """Decode a message. Trailing bytes are ignored, as in Kafka. Batches are views of `data`."""
    if version not in message_type.VERSIONS:
        raise MalformedMessage(f"version {version} is not known")
    view = data if type(data) is memoryview else memoryview(data)
    try:
        message: MessageT = _decoder(message_type, version)(view, start, max_elements)
    except (IndexError, struct.error):
        raise MalformedMessage("it ends in the middle of a field") from None
    return message


def encode_into(out: bytearray, message: Message, version: int) -> list[tuple[int, FileRegion]]:
    """Append the message to `out`, except for file regions. Returns those with their positions."""
    regions: list[tuple[int, FileRegion]] = []
    _encoder(type(message), version)(message, out, regions)
    return regions


def encode(message: Message, version: int) -> bytes:
    out = bytearray()
    for position, region in reversed(encode_into(out, message, version)):
        out[position:position] = region.read()
    return bytes(out)
