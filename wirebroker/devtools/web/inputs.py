"""Parses an operation's arguments from a JSON body, path or query. Errors name the field."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from difflib import get_close_matches
from typing import Any, Literal, NoReturn

from wirebroker.client.models import NewRecord
from wirebroker.devtools.control.operation import REQUIRED, Between, Field, fields_of
from wirebroker.devtools.seed.record_format import RecordFormatError, encode_base64, parse_record
from wirebroker.devtools.web.json_schema import TypeInfo, type_info
from wirebroker.protocol.errors import ApiError, ErrorCode

MAX_VALUES = 20_000  # Each is checked in Python, while the brokers wait.
_INT64 = Between(-(2**63), 2**63 - 1)
_KAFKA_STRING = Between(0, 2**15 - 1)
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_SHOWN_CHARACTERS = 60
_EXPECTED: Mapping[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    bytes: 'text or {"base64": ...}',
    list: "a list",
    tuple: "a list of a name and a value",
}


def refuse(message: str) -> NoReturn:
    raise ApiError(ErrorCode.INVALID_REQUEST, message)


def parse_body(body: bytes) -> Any:
    try:
        return json.loads(body or b"{}", object_pairs_hook=unique_fields)
    except RecursionError:
        refuse("The body is nested too deeply.")
    except ValueError as error:
        refuse(f"The body is not JSON: {error}.")


def unique_fields(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            refuse(f"The field {_shown(name)} is given twice.")
        found[name] = value
    return found


def from_url(fields: Mapping[str, Field], texts: Mapping[str, str]) -> dict[str, Any]:
    """A path or a query has only text, so each field's type says how to read it."""

    def typed(name: str, text: str) -> Any:
        kind = type_info(fields[name].annotation).kind if name in fields else str
        if kind in (int, float) and _NUMBER.fullmatch(text):
            return float(text) if "." in text else int(text)
        return {"true": True, "false": False}.get(text, text) if kind is bool else text

    return from_json(fields, {name: typed(name, text) for name, text in texts.items()})


def from_json(fields: Mapping[str, Field], given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        refuse(f"The body must be an object, not {_shown(given)}.")
    _check_size(given)
    return _parse_fields(fields, given, "")


def _check_size(body: dict[str, Any]) -> None:
    count = 0
    pending: list[dict[str, Any] | list[Any]] = [body]
    while pending:
        container = pending.pop()
        count += len(container)
        if count > MAX_VALUES:
            message = f"The body has over {MAX_VALUES} values: send it in parts."
            raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, message)
        values = container.values() if isinstance(container, dict) else container
        pending += (each for each in values if isinstance(each, dict | list))


def _parse_fields(fields: Mapping[str, Field], given: dict[str, Any], at: str) -> dict[str, Any]:
    for name in given:
        if name not in fields:
            near = get_close_matches(name[:_SHOWN_CHARACTERS], fields, 1)
            known = f"The fields are {', '.join(fields)}." if fields else "It takes none here."
            hint = f'Did you mean "{near[0]}"?' if near else known
            refuse(f"There is no field {_shown(at + name)}. {hint}")
    for name, field in fields.items():
        if field.default is REQUIRED and name not in given:
            refuse(f'The field "{at}{name}" is missing.')
    return {name: _parse(fields[name].annotation, v, at + name) for name, v in given.items()}


def _parse(annotation: Any, value: Any, at: str) -> Any:
    info = type_info(annotation)
    kind, inner = info.kind, info.inner
    match value:
        case None if info.is_optional:
            return None
        case bool() if kind is bool:
            return value
        case int() | float() if type(value) is not bool and kind in (type(value), float):
            least, most = info.bounds or _INT64
            if not least <= value <= most:
                refuse(f"{_shown(at)} must be from {least} to {most}, not {_shown(value)}.")
            return value
        case str() if kind is str:
            if len(_utf8(value, at)) > (most := (info.bounds or _KAFKA_STRING).most):
                refuse(f"{_shown(at)} is longer than {most} bytes.")
            return value
        case str() if kind is Literal and value in inner:
            return value
        case list() if kind is list:
            return [_parse(inner[0], each, f"{at}[{n}]") for n, each in enumerate(value)]
        case dict() if kind is dict:
            return {
                _parse(str, name, at): _parse(inner[1], _as_text(each), f"{at}.{name}")
                for name, each in value.items()
            }
        case list() if kind is tuple and len(value) == len(inner):
            return tuple(_parse(inner[n], each, f"{at}[{n}]") for n, each in enumerate(value))
        case str() | {"base64": str()} if kind is bytes:
            return value  # `parse_record` decodes it.
        case dict() if kind is NewRecord:
            try:  # Only the spellings that the OpenAPI description has get this far.
                return parse_record(_parse_fields(fields_of(kind), value, f"{at}."), encode_base64)
            except RecordFormatError as error:
                refuse(f'"{at}.{error.field}" {error.problem}.')
        case dict() if hasattr(kind, "_fields") or is_dataclass(kind):
            return kind(**_parse_fields(fields_of(kind), value, f"{at}."))
    refuse(f"{_shown(at)} must be {_expected(info)}, not {_shown(value)}.")


def _as_text(setting: Any) -> Any:
    """Objects with free names hold settings, which people write as numbers and booleans too."""
    return json.dumps(setting) if isinstance(setting, int | float) else setting


def _expected(info: TypeInfo) -> str:
    if info.kind is Literal:
        return " or ".join(map(_shown, info.inner))
    return _EXPECTED.get(info.kind, "an object") + (" or null" if info.is_optional else "")


def _utf8(text: str, at: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        refuse(f"{_shown(at)} holds half of a surrogate pair, which is no character.")


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
