"""JSON to Avro's binary encoding. A union's value may be plain, or named as in Avro's own JSON."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from wirebroker.config.definitions import suggestion
from wirebroker.schema_registry.formats.avro.fields import default_of
from wirebroker.schema_registry.formats.avro.logical_types import from_json, logical_type
from wirebroker.schema_registry.formats.avro.reader import FLOATS, NOT_FINITE
from wirebroker.schema_registry.formats.avro.unions import Unions, json_type, name_of
from wirebroker.schema_registry.formats.codec import (
    CHARACTERS_PER_VALUE,
    MAX_DEPTH,
    AmbiguousData,
    Budget,
    InvalidData,
    too_deep,
)
from wirebroker.schema_registry.formats.varints import signed_varint

Path = tuple[str | int, ...]

_BITS = {"int": 31, "long": 63}
_EXPECTED = {
    "null": "null",
    "boolean": "true or false",
    "int": "a whole number of 32 bits",
    "long": "a whole number of 64 bits",
    **dict.fromkeys(FLOATS, "a number"),
    "string": "text",
    "bytes": 'text or {"base64": ...}',
    "array": "a list",
}


class _Mismatch(Exception):
    """`is_of_kind` if the value is not even of the right JSON type."""

    def __init__(self, path: Path, problem: str, *, is_of_kind: bool = False) -> None:
        self.path, self.problem, self.is_of_kind = path, problem, is_of_kind


def write(schema: Any, unions: Unions, document: Any, budget: Budget) -> bytes:
    try:
        return _Writer(unions, budget).encode(schema, document, ())
    except _Mismatch as error:
        raise InvalidData(_sentence(error.path, error.problem)) from None


def _sentence(path: Path, problem: str) -> str:
    steps = (f"[{each}]" if isinstance(each, int) else f".{each}" for each in path)
    place = f"The field {''.join(steps).removeprefix('.')!r:.300}" if path else "It"
    return f"{place} {problem.removesuffix('.')}.".replace("?.", "?")


class _Writer:
    def __init__(self, unions: Unions, budget: Budget, *, is_default: bool = False) -> None:
        self._unions = unions
        self._budget = budget
        self._is_default = is_default  # A schema spells bytes as Latin-1, with no logical types.

    def encode(self, schema: Any, value: Any, path: Path) -> bytes:
        if len(path) > MAX_DEPTH:
            raise too_deep()
        self._budget.spend(1)
        match schema.type, value:
            case "union", _:
                return self._union(schema, value, path)
            case "record" | "error", dict():
                return b"".join(self._fields(schema, value, path))
            case "array", list():
                items = (self.encode(schema.items, v, (*path, n)) for n, v in enumerate(value))
                return _block(list(items))
            case "map", dict():
                encoded = (self.encode(schema.values, v, (*path, k)) for k, v in value.items())
                pairs = zip(value, encoded, strict=True)
                return _block([sized(key.encode()) + each for key, each in pairs])
            case "enum", str() if value in schema.symbols:
                return bytes(signed_varint(schema.symbols.index(value)))
        given = value
        try:
            if not self._is_default and (name := logical_type(schema)):
                value = from_json(schema, name, value)
        except ValueError as error:
            raise _Mismatch(path, f"{error}, not {_shown(given)}") from None
        with suppress(ValueError, OverflowError):
            if (data := self._scalar(schema, value)) is not None:
                return data
        raise _Mismatch(path, f"must be {_expected(schema)}, not {_shown(given)}", is_of_kind=True)

    def _scalar(self, schema: Any, value: Any) -> bytes | None:
        match schema.type, value:
            case "null", None:
                return b""
            case kind, bool():
                return bytes([value]) if kind == "boolean" else None
            case "string", str():
                return sized(value.encode())
            case "int" | "long", int() | Decimal() if value == int(value):
                fits = max(int(value), ~int(value)).bit_length() <= _BITS[schema.type]
                return bytes(signed_varint(int(value))) if fits else None
            case "float" | "double", int() | float() | Decimal():
                return FLOATS[schema.type].pack(float(value))
            case "float" | "double", str() if value in NOT_FINITE.values():
                return FLOATS[schema.type].pack(float(value))
            case "bytes" | "fixed", str():
                return self._scalar(
                    schema, value.encode("latin-1" if self._is_default else "utf-8")
                )
            case "bytes" | "fixed", {"base64": str(text)} if len(value) == 1:
                return self._scalar(schema, b64decode(text, validate=True))
            case "bytes", bytes():
                return sized(value)
            case "fixed", bytes() if len(value) == schema.size:
                return value
        return None

    def _fields(self, schema: Any, value: dict[str, Any], path: Path) -> Iterator[bytes]:
        self._budget.spend(len(schema.fields) // 8)
        known = {field.name for field in schema.fields}
        for name in value:
            if name not in known:
                hint = suggestion(name, known) if len(path) < 3 and len(known) < 100 else ""
                raise _Mismatch((*path, name), f"is not in {schema.name}.{hint}")
        for field in schema.fields:
            place = (*path, field.name)
            if field.name in value:
                yield self.encode(field.type, value[field.name], place)
            elif field.has_default:
                yield self._default(field, place)
            else:
                raise _Mismatch(place, "is missing, and has no default")

    def _default(self, field: Any, path: Path) -> bytes:
        writer = _Writer(self._unions, self._budget, is_default=True)
        data = writer.encode(field.type, default_of(field), path)
        try:
            self._budget.spend(len(data) // CHARACTERS_PER_VALUE)
        except InvalidData:
            problem = "is left out, and the defaults are over the limit for the record's size"
            raise InvalidData(_sentence(path, problem)) from None
        return data

    def _union(self, schema: Any, value: Any, path: Path) -> bytes:
        branches, errors = schema.schemas, list[_Mismatch]()

        def fitting(indexes: Iterable[int], given: Any) -> dict[int, bytes]:
            found = {}
            for index in indexes:
                try:
                    found[index] = self.encode(branches[index], given, path)
                except _Mismatch as error:
                    if not (error.is_of_kind and error.path == path):
                        errors.append(error)
                if found and self._is_default:  # It is of the first branch that takes it.
                    break
            return found

        named = [] if self._is_default else self._unions[schema].named_by(value)
        found = fitting(named, *value.values()) if named else {}
        if not found and len(found := fitting(range(len(branches)), value)) > 1:
            kind = float if isinstance(value, Decimal) else type(value)
            found = {
                n: each for n, each in found.items() if json_type(branches[n]) is kind
            } or found
        if len(found) > 1:
            names = [name_of(branches[index]) for index in found]
            advice = f'Name one, as in {{"{names[0]:.300}": ...}}'
            problem = f"fits the branches {' and '.join(names):.500}. {advice}"
            raise AmbiguousData(_sentence(path, problem))
        for index, data in found.items():
            return bytes(signed_varint(index)) + data
        expected = " or ".join(dict.fromkeys(map(_expected, branches)))
        raise errors[0] if errors else _Mismatch(path, f"must be {expected}, not {_shown(value)}")


def sized(data: bytes) -> bytes:
    return bytes(signed_varint(len(data))) + data


def _block(items: list[bytes]) -> bytes:
    return b"".join([signed_varint(len(items)), *items, b"\0"]) if items else b"\0"


def _expected(schema: Any) -> str:
    if schema.type == "enum":
        return f"one of {', '.join(schema.symbols[:20])}"[:300]
    if name := logical_type(schema):
        return f"a {name}"
    return (
        f"{schema.size} bytes"
        if schema.type == "fixed"
        else _EXPECTED.get(schema.type, "an object")
    )


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return (
        json.dumps(value[:60]) if isinstance(value, str) else json.dumps(value, default=float)[:60]
    )
