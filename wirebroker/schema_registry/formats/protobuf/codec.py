"""A Protobuf payload is the indexes of its message in the schema, then that message.

The JSON is Protobuf's own mapping, with the .proto file's field names and with default values.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Error as MessageError
from google.protobuf.message_factory import GetMessageClass

from wirebroker.schema_registry.formats.codec import (
    MAX_DEPTH,
    Budget,
    InvalidData,
    cost_of_name,
    load_json,
    too_deep,
)
from wirebroker.schema_registry.formats.protobuf.compiler import ROOT
from wirebroker.schema_registry.formats.protobuf.descriptors import package_scope
from wirebroker.schema_registry.formats.varints import Cursor, signed_varint

_VARINT, _FIXED64, _DELIMITED, _START_GROUP, _END_GROUP, _FIXED32 = range(6)
_ANY_TYPE_URL, _ANY_VALUE = 1, 2


class ProtobufCodec:
    def __init__(self, files: Mapping[str, FileDescriptorProto]) -> None:
        self._files = files
        self._weight_of = cache(_weight_of)

    @cached_property
    def _pool(self) -> DescriptorPool:
        pool = DescriptorPool()
        for file in self._files.values():
            pool.AddSerializedFile(file.SerializeToString())
        return pool

    @cached_property
    def _indexes(self) -> dict[str, list[int]]:
        """By each message's full name. Like Confluent's Java serializer, they skip map entries."""

        def walk(
            scope: str, messages: Sequence[DescriptorProto], path: list[int]
        ) -> Iterator[tuple[str, list[int]]]:
            for index, message in enumerate(_declared(messages)):
                yield (name := f"{scope}.{message.name}")[1:], [*path, index]
                yield from walk(name, message.nested_type, [*path, index])

        return dict(walk(package_scope(self._files[ROOT]), self._files[ROOT].message_type, []))

    def decode(self, payload: bytes, budget: Budget) -> Any:
        cursor = Cursor(payload)
        with _as_invalid_data():
            descriptor = self._pool.FindMessageTypeByName(self._read_name(cursor))
            self._count_values(descriptor, Cursor(cursor.rest), budget, 0)
            text = json_format.MessageToJson(
                GetMessageClass(descriptor).FromString(bytes(cursor.rest)),
                preserving_proto_field_name=True,
                always_print_fields_with_no_presence=True,
                descriptor_pool=self._pool,
                indent=None,
            )
            return _in_field_order(json.loads(text), descriptor)

    def encode(self, document: str, message: str | None) -> bytes:
        name, fields = self._full_name(message), load_json(document)
        if not isinstance(fields, dict):
            raise InvalidData(f"A {name} is a JSON object.")
        with _as_invalid_data():
            built = GetMessageClass(self._pool.FindMessageTypeByName(name))()
            json_format.ParseDict(fields, built, descriptor_pool=self._pool)
            indexes = self._indexes[name]
            prefix = indexes if indexes == [0] else [len(indexes), *indexes]
            body: bytes = built.SerializeToString(deterministic=True)
        return b"".join(map(signed_varint, prefix)) + body

    def record_name(self, payload: bytes) -> str | None:
        return self._read_name(Cursor(payload))

    def _full_name(self, given: str | None) -> str:
        names = list(self._indexes)
        if given in names:
            return given
        found = [each for each in names if each.endswith(f".{given}")] if given else names[:1]
        if len(found) != 1:
            wanted = f"no single message {given!r:.100}" if given else "no message"
            raise InvalidData(f"The schema has {wanted}. It has: {', '.join(names[:20])}.")
        return found[0]

    def _read_name(self, cursor: Cursor) -> str:
        if not 0 <= (count := cursor.signed_varint()) <= MAX_DEPTH:
            raise InvalidData("It does not begin with Protobuf's message indexes.")
        indexes = [cursor.signed_varint() for _ in range(count)] or [0]
        file = self._files[ROOT]
        name, messages = package_scope(file), file.message_type
        for index in indexes:
            declared = _declared(messages)
            among = declared if index < len(declared) else messages  # Other clients count maps too.
            if not 0 <= index < len(among):
                raise InvalidData(f"The schema has no message at the indexes {indexes}.")
            name, messages = f"{name}.{among[index].name}", among[index].nested_type
        return name[1:]

    def _count_values(
        self, message: Descriptor | None, cursor: Cursor, budget: Budget, depth: int
    ) -> None:
        """Before the library parses it, since two bytes can be a message with a thousand fields."""
        if depth > MAX_DEPTH:
            raise too_deep()
        budget.spend(self._weight_of(message) if message else 1)
        delimited: dict[int, memoryview] = {}
        while not cursor.is_at_end:
            number, wire_type = divmod(cursor.varint(), 8)
            field = message and self._field(message, number)
            budget.spend(1)
            if wire_type == _END_GROUP:
                break
            if wire_type == _START_GROUP:
                self._count_values(field and field.message_type, cursor, budget, depth + 1)
            elif wire_type == _DELIMITED:
                data = delimited[number] = cursor.take(cursor.varint())
                if field and field.message_type:
                    self._count_values(field.message_type, Cursor(data), budget, depth + 1)
                elif field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
                    budget.spend(len(data) * self._weight_of(field.enum_type))  # Packed.
            elif wire_type == _VARINT:
                cursor.varint()
                budget.spend(self._weight_of(field.enum_type) - 1 if field else 0)
            elif wire_type in (_FIXED32, _FIXED64):
                cursor.take(4 if wire_type == _FIXED32 else 8)
            else:
                raise InvalidData(f"Field {number} has no known wire type.")
        if message and message.full_name == "google.protobuf.Any" and _ANY_TYPE_URL in delimited:
            name = str(delimited[_ANY_TYPE_URL], "utf-8").rpartition("/")[2]
            inner = Cursor(delimited.get(_ANY_VALUE, b""))
            self._count_values(self._pool.FindMessageTypeByName(name), inner, budget, depth + 1)

    def _field(self, message: Descriptor, number: int) -> Any:
        field: FieldDescriptor | None = message.fields_by_number.get(number)
        if field is None and message.is_extendable:
            with suppress(KeyError):
                return self._pool.FindExtensionByNumber(message, number)
        return field


def _declared(messages: Sequence[DescriptorProto]) -> list[DescriptorProto]:
    return [each for each in messages if not each.options.map_entry]


def _weight_of(type: Any) -> int:
    """The most that the names of one message or enum value add to the JSON."""
    if isinstance(type, Descriptor):
        defaults = (each.enum_type.values[0].name for each in type.fields if each.enum_type)
        return 1 + sum(map(cost_of_name, (*(each.name for each in type.fields), *defaults)))
    return max(cost_of_name(each.name) for each in type.values) if type else 1


def _in_field_order(value: Any, message: Descriptor | None) -> Any:
    """The library puts default values last, so that records of one schema would differ in order."""
    if message is None or message.full_name.startswith("google.protobuf."):
        return value
    if isinstance(value, list):
        return [_in_field_order(each, message) for each in value]
    if message.GetOptions().map_entry:
        inner = message.fields_by_name["value"].message_type
        return {key: _in_field_order(each, inner) for key, each in value.items()}
    fields = (each for each in message.fields if each.name in value)
    known = {each.name: _in_field_order(value[each.name], each.message_type) for each in fields}
    return known | {name: each for name, each in value.items() if name not in known}


@contextmanager
def _as_invalid_data() -> Iterator[None]:
    """The library raises plain errors too, as for an Any of an unknown type."""
    try:
        yield
    except RecursionError:
        raise too_deep() from None
    except (
        *(json_format.Error, MessageError),
        *(ArithmeticError, AttributeError, KeyError, TypeError, ValueError),
    ) as error:
        cause = str(error.args[0] if isinstance(error, KeyError) else error)
        raise InvalidData(f"{' '.join(cause.split())[:500].rstrip('.')}.") from None
