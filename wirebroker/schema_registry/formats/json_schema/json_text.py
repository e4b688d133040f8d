"""Reads and writes untrusted JSON, keeping numbers exact."""

import json
from collections.abc import Hashable
from decimal import Decimal
from typing import Any, NoReturn

from wirebroker.schema_registry.formats.json_comments import without_comments
from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

MAX_DIGITS = 1000  # Also bounds the exponent, since multipleOf is compared exactly.
_MAX_PATH = 500

_encode = json.JSONEncoder(ensure_ascii=False).encode


def load(text: str, subject: str) -> Any:
    too_deep = f"{subject} is nested more than {MAX_NESTING} levels deep."
    try:
        value = json.loads(text, parse_float=_decimal, parse_int=_integer, parse_constant=_constant)
    except RecursionError:
        raise InvalidSchema(too_deep) from None
    except ValueError as error:
        remedy = " Remove any comment." if without_comments(text) != text else ""
        raise InvalidSchema(f"{subject} is not valid JSON: {error}.{remedy}") from None
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
            if isinstance(child, dict | list)
        ]
    if level:
        raise InvalidSchema(too_deep)
    try:
        json.dumps(value, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        raise InvalidSchema(f"{subject} has an unpaired surrogate in a string.") from None
    return value


def dump(value: Any, *, sort_keys: bool = False) -> str:
    """Compact JSON. `json.dumps` cannot write a `Decimal` as a number."""
    if isinstance(value, dict):
        keys = sorted(value) if sort_keys else value
        members = [f"{_encode(key)}:{dump(value[key], sort_keys=sort_keys)}" for key in keys]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join([dump(each, sort_keys=sort_keys) for each in value]) + "]"
    return str(value) if isinstance(value, Decimal) else _encode(value)


def equality_key(value: Any) -> Hashable:
    """Equal where JSON Schema calls values equal: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((key, equality_key(each)) for key, each in value.items())
    if isinstance(value, list):
        return ("array", *map(equality_key, value))
    if isinstance(value, bool | str | None):
        return type(value).__name__, value
    # As text, because numbers can be chosen so that their hashes collide.
    return "number", "{:x}/{:x}".format(*value.as_integer_ratio())


def quote(value: Any) -> str:
    """A value as a message shows it."""
    return shorten(dump(value[:201] if isinstance(value, str) else value))


def shorten(text: str) -> str:
    return text if len(text) <= 200 else text[:200] + "..."


def extend_path(path: str, step: str) -> str:
    """Keeps only the end of a long path, which references can make as long as the schema."""
    path += step
    return path if len(path) <= _MAX_PATH else "..." + path[-_MAX_PATH:]


def pointer(*segments: str | int) -> str:
    return "".join(
        "/" + shorten(str(each)).replace("~", "~0").replace("/", "~1") for each in segments
    )


def _decimal(text: str) -> Decimal:
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
        raise ValueError(f"a number has more than {MAX_DIGITS} digits or a larger exponent")
    return Decimal(text)


def _integer(text: str) -> int:
    return int(_decimal(text))


def _constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a JSON value")
