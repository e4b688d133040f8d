"""JSON to Avro's binary encoding. A union's value may be plain, or named as in Avro's own JSON."""

import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from wirebroker.config.definitions import suggestion
from wirebroker.schema_registry.formats.avro.logical_types import from_json, logical_type
from wirebroker.schema_registry.formats.avro.reader import FLOATS, NOT_FINITE
from wirebroker.schema_registry.formats.codec import MAX_DEPTH, Budget, InvalidData, too_deep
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


def write(schema: Any, document: Any, budget: Budget) -> bytes:
    try:
        return _Writer(budget).encode(schema, document, ())
    except _Mismatch as error:
        steps = (f"[{each}]" if isinstance(each, int) else f".{each}" for each in error.path)
        place = f"The field {''.join(steps).removeprefix('.')!r:.300}" if error.path else "It"
        raise InvalidData(
            f"{place} {error.problem.removesuffix('.')}.".replace("?.", "?")
        ) from None


class _Writer:
    def __init__(self, budget: Budget, *, is_default: bool = False) -> None:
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
                return _block([_sized(key.encode()) + each for key, each in pairs])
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
                return _sized(value.encode())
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
                return _sized(value)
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
                yield _Writer(self._budget, is_default=True).encode(
                    field.type, field.default, place
                )
            else:
                raise _Mismatch(place, "is missing, and has no default")

    def _union(self, schema: Any, value: Any, path: Path) -> bytes:
        """The first branch that takes the value, but a double rather than a float."""
        branches = sorted(enumerate(schema.schemas), key=lambda each: each[1].type == "float")
        attempts = [(index, branch, value) for index, branch in branches]
        if isinstance(value, dict) and len(value) == 1:
            ((name, inner),) = value.items()
            named = [(n, each, inner) for n, each in branches if name in _names_of(each)]
            attempts = named + attempts
        closest = None
        for index, branch, given in attempts:
            try:
                return bytes(signed_varint(index)) + self.encode(branch, given, path)
            except _Mismatch as error:
                if not (error.is_of_kind and error.path == path):
                    closest = closest or error
        expected = " or ".join(dict.fromkeys(map(_expected, schema.schemas)))
        raise closest or _Mismatch(path, f"must be {expected}, not {_shown(value)}")


def _names_of(branch: Any) -> tuple[str, ...]:
    is_named = branch.type in ("record", "error", "enum", "fixed")
    return (branch.fullname, branch.name) if is_named else (branch.type,)


def _sized(data: bytes) -> bytes:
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
