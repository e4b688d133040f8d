"""Checks the names and defaults of fields, which Avro's Python parser does not."""

import json
import re
from collections.abc import Iterable
from typing import Any

from wirebroker.schema_registry.formats.schema import MAX_COMPARISONS, MAX_NESTING, InvalidSchema

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    **dict.fromkeys(("float", "double"), (int, float)),
    **dict.fromkeys(("string", "bytes", "fixed"), (str,)),
}
_BOUNDS = {"int": 2**31, "long": 2**63}
_NUMBER = re.compile(r"[+-]?(NaN|Infinity|(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?)", re.ASCII)


def default_of(field: Any) -> Any:
    """As in Java's library, that of a float or a double may be text, such as "NaN"."""
    is_text = field.type.type in ("float", "double") and isinstance(field.default, str)
    return float(field.default) if is_text and _NUMBER.fullmatch(field.default) else field.default


def check_fields(named_types: Iterable[Any]) -> None:
    steps, symbols = 0, dict[str, set[str]]()

    def fits(schema: Any, value: Any, depth: int) -> bool:
        nonlocal steps
        if (steps := steps + 1) > MAX_COMPARISONS or depth > MAX_NESTING:
            raise InvalidSchema("Its defaults are too large or too deep to check.")
        match schema.type, value:
            case "union", _:
                return any(fits(each, value, depth + 1) for each in schema.schemas)
            case "array", list():
                return all(fits(schema.items, each, depth + 1) for each in value)
            case "map", dict():
                return all(fits(schema.values, each, depth + 1) for each in value.values())
            case "record" | "error", dict():
                steps += len(schema.fields)
                return all(
                    fits(each.type, value[each.name], depth + 1)
                    if each.name in value
                    else each.has_default
                    for each in schema.fields
                )
            case "enum", str():
                if schema.fullname not in symbols:
                    symbols[schema.fullname] = set(schema.symbols)
                return value in symbols[schema.fullname]
            case "int" | "long", int() if not isinstance(value, bool):
                return -_BOUNDS[schema.type] <= value < _BOUNDS[schema.type]
        return type(value) in _JSON_TYPES.get(schema.type, ())

    for record in named_types:
        for field in getattr(record, "fields", ()):
            if not field.name.isidentifier():
                raise InvalidSchema(f"{field.name!r:.100} is not a legal name for a field.")
            if field.has_default and not fits(field.type, default_of(field), 0):
                raise InvalidSchema(
                    f"The default of field '{record.name}.{field.name}' is not of its type: "
                    f"{json.dumps(field.default):.100}."
                )
