"""Serialization and deserialization of protocol messages."""

from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import TypeVar

from wirebroker.host.disk import Bytes
from wirebroker.protocol import wire_types
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Field, Message, Struct
from wirebroker.protocol.wire_types import FixedWidth, FixedWidthMembers, Member, Schema

MessageT = TypeVar("MessageT", bound=Message)

UNLIMITED = 2**31
_FIXED_WIDTH = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "float64": "d",
    "uuid": "16s",
}
_SIZED = {"string": wire_types.String, "bytes": wire_types.Bytes, "records": wire_types.Records}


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
    message: MessageT = schema_of(message_type, version).decode(
        memoryview(data), start, max_elements
    )
    return message


def encode(message: Message, version: int) -> bytes:
    out = bytearray()
    for position, region in reversed(schema_of(type(message), version).encode_into(out, message)):
        out[position:position] = region.read()
    return bytes(out)


# Built on first use, so a broker pays only for the versions that its clients speak.
schema_of: Callable[..., Schema] = cache(
    lambda cls, version: _schema(cls, version, version >= cls.FLEXIBLE_FROM)
)


def _schema(cls: type[Struct], version: int, is_flexible: bool) -> Schema:
    """Every check of the version is made here, and none while a message is read or written."""
    blank = cls()
    present = [field for field in cls.FIELDS if field.first <= version <= field.last]
    untagged = [field for field in present if field.tag is None]

    def member(field: Field) -> Member:
        return Member(field.name, _type_of(field, version, is_flexible), getattr(blank, field.name))

    members: list[Member] = []
    for is_fixed, neighbours in groupby(untagged, lambda f: f.type in _FIXED_WIDTH and not f.array):
        run = list(neighbours)
        if is_fixed and len(run) > 1:
            layout = FixedWidth("".join(_FIXED_WIDTH[str(field.type)] for field in run))
            members.append(FixedWidthMembers(tuple(field.name for field in run), layout))
        else:
            members += map(member, run)
    tagged = {field.tag: member(field) for field in present if field.tag is not None}
    defaults = [(f.name, getattr(blank, f.name)) for f in cls.FIELDS if f not in untagged]
    return Schema(cls, members, dict(sorted(tagged.items())) if is_flexible else None, defaults)


def _type_of(field: Field, version: int, is_flexible: bool) -> wire_types.Type:
    is_nullable = version >= field.nullable_from
    length_code = "h" if field.type == "string" and not field.array else "i"
    length = None if is_flexible else FixedWidth(length_code)
    if field.array:
        element = _type_of(Field(field.name, field.type), version, is_flexible)
        return wire_types.Array(field.name, is_nullable, length, element)
    if not isinstance(field.type, str):
        schema = _schema(field.type, version, is_flexible)
        return wire_types.Nullable(schema) if is_nullable else schema
    if field.type in _SIZED:
        return _SIZED[field.type](field.name, is_nullable, length)
    return FixedWidth(_FIXED_WIDTH[field.type])
