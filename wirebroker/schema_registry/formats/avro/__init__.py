"""Avro schemas. Apache Avro's library parses them."""

import json
from collections.abc import Mapping
from typing import Any, Self

import avro.constants
import avro.errors
import avro.name
import avro.schema

from wirebroker.schema_registry.formats.avro import logical_types
from wirebroker.schema_registry.formats.avro.codec import AvroCodec
from wirebroker.schema_registry.formats.avro.fields import check_fields
from wirebroker.schema_registry.formats.avro.resolution import Resolution
from wirebroker.schema_registry.formats.json_comments import without_comments
from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

# The order in which Avro's Java library writes them, and so Confluent's registry serves them.
_TYPE_KEYS = ("type", "name", "namespace", "doc", "fields", "symbols", "items", "values", "size")
_FIELD_KEYS = ("name", "type", "doc", "default", "order", "aliases")


class AvroSchema:
    def __init__(self, document: Any, parsed: avro.schema.Schema, named: list[Any]) -> None:
        self.text = _compact(_laid_out(document, is_sorted=False))
        self.normalized_text = _compact(_laid_out(document, is_sorted=True))
        self.codec = AvroCodec(parsed)
        self._parsed = parsed
        self._named = named

    def check_strictly(self) -> None:
        check_fields(self._named)

    def incompatibilities(self, writer: Self) -> list[str]:
        return Resolution().problems(self._parsed, writer._parsed)


def parse(text: str, references: Mapping[str, str]) -> AvroSchema:
    names = avro.name.Names()
    for each in dict.fromkeys(references.values()):
        _parse(each, names)
    referenced = len(names.names)
    document, parsed = _parse(text, names)
    return AvroSchema(document, parsed, list(names.names.values())[referenced:])


def _parse(text: str, names: avro.name.Names) -> tuple[Any, avro.schema.Schema]:
    try:
        document = json.loads(without_comments(text))
        _check_depth(document, 4 * MAX_NESTING)  # A type takes up to four levels of JSON.
        plain = _for_parser(document, 0)
        referenced = names.get_name(plain, None) if isinstance(plain, str) and plain else None
        return document, referenced or avro.schema.make_avsc_object(plain, names)
    except json.JSONDecodeError as error:
        raise InvalidSchema(f"It is not JSON: {error}.") from None
    except RecursionError:
        raise InvalidSchema(f"It nests more than {MAX_NESTING} deep.") from None
    except avro.errors.AvroException as error:
        raise InvalidSchema(_cause(error)) from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidSchema(f"An attribute has the wrong kind of value ({error}).") from None


def _cause(error: BaseException) -> str:
    """The innermost, since each outer one quotes all of its type first."""
    while isinstance(error.__context__, avro.errors.AvroException):
        error = error.__context__
    return f"{str(error).replace(logical_types.PROPERTY, 'logicalType')[:1000].rstrip('.')}."


def _is_reference(type: dict[str, Any]) -> bool:
    """Java's library takes {"type": "Name"} for "Name", and ignores its other attributes."""
    return isinstance(type.get("type"), str) and type["type"] not in avro.constants.VALID_TYPES


def _check_depth(value: Any, left: int) -> None:
    if isinstance(value, list | dict):
        if not left:
            raise RecursionError
        for each in value.values() if isinstance(value, dict) else value:
            _check_depth(each, left - 1)


def _for_parser(type: Any, depth: int) -> Any:
    """With logical types under another name, since resolution must ignore them."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(type, list):
        return [_for_parser(each, depth + 1) for each in type]
    if not isinstance(type, dict):
        return type
    if _is_reference(type):
        return type["type"]
    plain = {name: each for name, each in type.items() if name != logical_types.PROPERTY}
    if "logicalType" in plain:
        plain[logical_types.PROPERTY] = plain.pop("logicalType")
    if plain.get("type") == "error_union" or isinstance(plain.get("size"), bool):
        raise ValueError("type or size")
    if plain.get("type") == "enum" and not isinstance(plain.get("symbols"), list):
        raise ValueError("symbols")
    for name in plain.keys() & {"items", "values"}:
        plain[name] = _for_parser(plain[name], depth + 1)
    if plain.get("type") in ("record", "error") and isinstance(plain.get("fields"), list):
        plain["fields"] = [
            {**each, "type": _for_parser(each.get("type"), depth + 1)} for each in plain["fields"]
        ]
    return plain


def _laid_out(type: Any, *, is_sorted: bool) -> Any:
    def ordered(attributes: dict[str, Any], first: tuple[str, ...]) -> dict[str, Any]:
        rest = sorted(attributes) if is_sorted else attributes
        return {name: attributes[name] for name in (*first, *rest) if name in attributes}

    def inner(each: Any) -> Any:
        return _laid_out(each, is_sorted=is_sorted)

    if isinstance(type, list):
        return list(map(inner, type))
    if not isinstance(type, dict):
        return type
    if len(type) == 1 or _is_reference(type):
        return type["type"]
    laid_out = ordered(type, _TYPE_KEYS)
    if nested := {"array": "items", "map": "values"}.get(type["type"]):
        laid_out[nested] = inner(type[nested])
    if type["type"] in ("record", "error"):
        laid_out["fields"] = [
            ordered({**each, "type": inner(each["type"])}, _FIELD_KEYS) for each in type["fields"]
        ]
    return laid_out


def _compact(document: Any) -> str:
    try:
        text = json.dumps(document, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise InvalidSchema("It has a number that is not finite.") from None
    return text.encode(errors="backslashreplace").decode()  # Half a surrogate pair stays escaped.
