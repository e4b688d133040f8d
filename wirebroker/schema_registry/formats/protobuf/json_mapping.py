"""Protobuf's JSON mapping, with the .proto file's field names and order, and with default values.

The library does all but `Any`. One of an unknown type is {"@type": ..., "base64": ...}.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from wirebroker.schema_registry.formats.codec import CHARACTERS_PER_VALUE, Budget, InvalidData
from wirebroker.schema_registry.formats.protobuf.bounded_parser import BoundedParser
from wirebroker.schema_registry.formats.protobuf.message_types import ANY, find_message

_NOT_BY_FIELDS = {
    f"google.protobuf.{name}"
    for name in ("Duration", "FieldMask", "ListValue", "Struct", "Timestamp", "Value")
}


class JsonMapping:
    def __init__(self, pool: DescriptorPool, parser: BoundedParser) -> None:
        self._pool = pool
        self._parser = parser
        self._fields_of = cache(_fields_of)

    def decode(self, message: Descriptor, data: bytes, budget: Budget, depth: int = 0) -> Any:
        value = json_format.MessageToDict(
            self._parser.parse(message, data, budget, depth),
            preserving_proto_field_name=True,
            always_print_fields_with_no_presence=True,
        )
        return self._walk(value, message, partial(self._unpack, budget), depth)

    def encode(self, message: Descriptor, value: Any) -> bytes:
        packed = self._walk(value, message, self._pack, 0)
        built = json_format.ParseDict(packed, GetMessageClass(message)())
        return built.SerializeToString(deterministic=True)

    def _walk(
        self, value: Any, message: Any, convert_any: Callable[[Any, int], Any], depth: int
    ) -> Any:
        """Also orders the fields: the library puts defaults last, so records would differ."""
        if isinstance(value, list):
            return [self._walk(each, message, convert_any, depth) for each in value]
        if message.full_name == ANY and value is not None:
            return convert_any(value, depth + 1)
        if not isinstance(value, dict) or (fields := self._fields_of(message)) is None:
            return value
        if not isinstance(fields, dict):
            return {k: self._walk(v, fields, convert_any, depth + 1) for k, v in value.items()}
        ordered = {name: value[name] for name in fields if name in value} | value
        for name, each in value.items():
            if inner := fields[name] if name in fields else _extension_type(message, name):
                ordered[name] = self._walk(each, inner, convert_any, depth + 1)
        return ordered

    def _unpack(self, budget: Budget, packed: dict[str, str], depth: int) -> dict[str, Any]:
        url, text = packed["type_url"], packed["value"]
        if (message := self._type_at(url)) is None:
            return {"@type": url, "base64": text} if url or text else {}
        data = b64decode(text)
        budget.spend(len(data) // CHARACTERS_PER_VALUE)  # Each level of nesting holds a copy.
        value = self.decode(message, data, budget, depth)
        return {"@type": url, **({"value": value} if _is_special(message) else value)}

    def _pack(self, value: Any, depth: int) -> dict[str, str]:
        if value == {}:
            return {}
        if not isinstance(value, dict) or not isinstance(url := value.get("@type"), str):
            raise InvalidData('An Any is a JSON object with its type URL in "@type".')
        rest = {name: each for name, each in value.items() if name != "@type"}
        if (message := self._type_at(url)) is None:
            if rest.keys() == {"base64"}:
                with suppress(TypeError, ValueError):
                    b64decode(rest["base64"], validate=True)
                    return {"type_url": url, "value": rest["base64"]}
            raise InvalidData(
                f'The schema has no type {url!r:.200}. Import it, or give its bytes in "base64".'
            )
        if _is_special(message) and rest.keys() != {"value"}:
            raise InvalidData(f'An Any of {url!r:.200} has only "@type" and "value".')
        data = self.encode(message, rest["value"] if _is_special(message) else rest)
        return {"type_url": url, "value": b64encode(data).decode()}

    def _type_at(self, url: str) -> Descriptor | None:
        return find_message(self._pool, url.rpartition("/")[2])


def _is_special(message: Descriptor) -> bool:
    """Whether its JSON is other than an object of its fields."""
    is_wrapper = message.file.name == "google/protobuf/wrappers.proto"
    return is_wrapper or message.full_name in _NOT_BY_FIELDS or message.full_name == ANY


def _fields_of(message: Descriptor) -> dict[str, Descriptor | None] | Descriptor | None:
    """The message type under each key of its JSON, or for a map that of every key."""
    if message.GetOptions().map_entry:
        return message.fields_by_name["value"].message_type
    if _is_special(message):
        return None
    fields = {each.name: each.message_type for each in message.fields}
    return fields | {
        f.json_name: f.message_type for f in message.fields if f.json_name not in fields
    }


def _extension_type(message: Descriptor, key: str) -> Any:
    with suppress(KeyError):
        return message.file.pool.FindExtensionByName(key[1:-1]).message_type
    return None
