"""Parses a message within a budget."""

from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from wirebroker.schema_registry.formats.codec import (
    MAX_DEPTH,
    Budget,
    InvalidData,
    cost_of_name,
    too_deep,
)
from wirebroker.schema_registry.formats.varints import Cursor

_VARINT, _FIXED64, _DELIMITED, _START_GROUP, _END_GROUP, _FIXED32 = range(6)


class BoundedParser:
    def __init__(self) -> None:
        self._weight_of = cache(_weight_of)
        self._class_of = cache(GetMessageClass)

    def parse(self, message: Descriptor, data: bytes, budget: Budget, depth: int = 0) -> Message:
        self._count_values(message, Cursor(data), budget, depth)
        return self._class_of(message).FromString(data)

    def _count_values(
        self, message: Descriptor | None, cursor: Cursor, budget: Budget, depth: int
    ) -> None:
        """Before the library parses it, since two bytes can be a message with a thousand fields."""
        if depth > MAX_DEPTH:
            raise too_deep()
        budget.spend(self._weight_of(message) if message else 1)
        while not cursor.is_at_end:
            number, wire_type = divmod(cursor.varint(), 8)
            field = message and _field(message, number)
            budget.spend(1)
            if wire_type == _END_GROUP:
                break
            if wire_type == _START_GROUP:
                self._count_values(field and field.message_type, cursor, budget, depth + 1)
            elif wire_type == _DELIMITED:
                data = cursor.take(cursor.varint())
                if field and field.message_type:
                    self._count_values(field.message_type, Cursor(data), budget, depth + 1)
                elif field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
                    budget.spend(len(data) * self._weight_of(field.enum_type))  # Packed.
            elif wire_type == _VARINT:
                cursor.varint()
                if field and field.enum_type:
                    budget.spend(self._weight_of(field.enum_type) - 1)
            elif wire_type in (_FIXED32, _FIXED64):
                cursor.take(4 if wire_type == _FIXED32 else 8)
            else:
                raise InvalidData(f"Field {number} has no known wire type.")


def _field(message: Descriptor, number: int) -> Any:
    field: FieldDescriptor | None = message.fields_by_number.get(number)
    if field is None and message.is_extendable:
        with suppress(KeyError):
            return message.file.pool.FindExtensionByNumber(message, number)
    return field


def _weight_of(type: Any) -> int:
    """The most that the names of one message or enum value add to the JSON."""
    if isinstance(type, Descriptor):
        defaults = (each.enum_type.values[0].name for each in type.fields if each.enum_type)
        return 1 + sum(map(cost_of_name, (*(each.name for each in type.fields), *defaults)))
    return max(cost_of_name(each.name) for each in type.values) if type else 1
