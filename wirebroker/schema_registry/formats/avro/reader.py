"""Avro's binary encoding to plain JSON, in which a union is its value if that shows the branch.

The libraries' readers take a count of items on trust, so they are not bounded.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from wirebroker.client.models import bytes_to_json
from wirebroker.schema_registry.formats.avro.logical_types import logical_type, to_text
from wirebroker.schema_registry.formats.avro.unions import Unions, name_of
from wirebroker.schema_registry.formats.codec import (
    CHARACTERS_PER_VALUE,
    MAX_DEPTH,
    Budget,
    InvalidData,
    cost_of_name,
    too_deep,
)
from wirebroker.schema_registry.formats.varints import Cursor

FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}
NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def read(schema: Any, unions: Unions, payload: bytes, budget: Budget) -> Any:
    cursor = Cursor(payload)
    value = _Reader(unions, cursor, budget).read(schema, 0)
    if not cursor.is_at_end:
        raise InvalidData(f"It has {len(cursor.rest)} bytes more than the schema describes.")
    return value


class _Reader:
    def __init__(self, unions: Unions, cursor: Cursor, budget: Budget) -> None:
        self._unions = unions
        self._cursor = cursor
        self._budget = budget

    def read(self, schema: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        self._budget.spend(1)
        match schema.type:
            case "string":
                return self._text()
            case "record" | "error":
                fields = schema.fields
                return {self._named(each.name): self.read(each.type, depth + 1) for each in fields}
            case "union":
                index = self._index(schema.schemas, "a union")
                value = self.read(branch := schema.schemas[index], depth)
                is_named = self._unions[schema].needs_name(index, value)
                return {self._named(name_of(branch)): value} if is_named else value
            case "array":
                return [self.read(schema.items, depth + 1) for _ in self._items()]
            case "map":
                return {self._text(): self.read(schema.values, depth + 1) for _ in self._items()}
            case "enum":
                return self._named(schema.symbols[self._index(schema.symbols, schema.name)])
        value = self._scalar(schema)
        if (name := logical_type(schema)) and (text := to_text(schema, name, value)):
            return self._named(text)
        return bytes_to_json(value) if isinstance(value, bytes) else value

    def _scalar(self, schema: Any) -> Any:
        cursor = self._cursor
        match schema.type:
            case "int" | "long":
                return cursor.signed_varint()
            case "boolean":
                return cursor.take(1)[0] != 0
            case "float" | "double":
                layout = FLOATS[schema.type]
                return _number(layout, cursor.take(layout.size))
            case "bytes":
                return bytes(cursor.take(cursor.signed_varint()))
            case "fixed":
                return bytes(cursor.take(schema.size))
        return None

    def _named(self, name: str) -> str:
        if len(name) >= CHARACTERS_PER_VALUE:
            self._budget.spend(cost_of_name(name) - 1)
        return name

    def _text(self) -> str:
        try:
            return str(self._cursor.take(self._cursor.signed_varint()), "utf-8")
        except UnicodeDecodeError:
            raise InvalidData("A string is not UTF-8.") from None

    def _index(self, choices: list[Any], what: str) -> int:
        if not 0 <= (index := self._cursor.signed_varint()) < len(choices):
            raise InvalidData(f"It has the index {index} for {what} of {len(choices)}.")
        return index

    def _items(self) -> Iterator[int]:
        while count := self._cursor.signed_varint():
            if count < 0:
                self._cursor.varint()  # The block's size in bytes.
            yield from range(abs(count))


def _number(layout: struct.Struct, data: memoryview) -> float | str:
    value: float = layout.unpack(data)[0]
    if not math.isfinite(value):
        return NOT_FINITE[str(value)]
    for digits in range(6, 9) if layout.size == 4 else ():  # 0.1, not 0.10000000149011612.
        with suppress(OverflowError):
            if layout.pack(short := float(f"{value:.{digits}g}")) == data:
                return short
    return value
