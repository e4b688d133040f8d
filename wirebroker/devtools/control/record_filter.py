"""Decides whether a record matches a search: by text, and by the fields of its JSON value."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation

from wirebroker.client.models import Record
from wirebroker.protocol.errors import ApiError, ErrorCode

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_JSON_START = re.compile(r'[\s\ufeff]*[{\["]')
_INDEX = re.compile(r"\[([0-9]{1,9})]")
_PUNCTUATION = "{}[]:,"
_NOT_JSON = object()


class RecordFilter:
    def __init__(self, text: str, fields: Mapping[str, str]) -> None:
        self._text = _folded(text)
        self._json_text = _without_layout(text) or self._text
        self._fields = [_FieldCondition(path, wanted) for path, wanted in fields.items()]

    def matches(self, record: Record) -> bool:
        if self._text and not any(map(self._holds_text, _texts(record))):
            return False
        if not self._fields:
            return True
        document = _parse(record.value or b"")
        return all(each.is_met(document) for each in self._fields)

    def _holds_text(self, text: str) -> bool:
        if self._text in _folded(text):
            return True
        return _JSON_START.match(text) is not None and self._json_text in _without_layout(text)


class _FieldCondition:
    """`12` matches the number and the string, and `"12"` only the string."""

    def __init__(self, path: str, wanted: str) -> None:
        dotted = _INDEX.sub(r".\1", path.strip().strip('"').replace("[*]", ""))
        self._path = _folded(dotted.removeprefix("$.").removeprefix("."))
        if not self._path:
            raise ApiError(ErrorCode.INVALID_REQUEST, 'A field needs a name, such as "order.id".')
        self._value = _parse(wanted)
        self._text = _folded(self._value if isinstance(self._value, str) else wanted)

    def is_met(self, document: object) -> bool:
        return any(map(self._equals, _values_at(document, self._path)))

    def _equals(self, found: object) -> bool:
        if isinstance(found, str):
            return _folded(found) == self._text
        return type(found) is type(self._value) and found == self._value


def _values_at(document: object, path: str) -> Iterator[object]:
    """A list without an index stands for each item, and a name may itself have dots."""
    pending = [(document, path)]
    while pending:
        value, left = pending.pop()
        if not left:
            yield value
        if isinstance(value, list):
            index, _, rest = left.partition(".")
            if index.isdecimal() and len(index) < 10:
                pending += ((item, rest) for item in value[int(index) : int(index) + 1])
            else:
                pending += ((item, left) for item in value)
        elif isinstance(value, dict) and left:
            for name, inner in value.items():
                if f"{left}.".startswith(step := f"{_folded(name)}."):
                    pending.append((inner, left[len(step) :]))


def _parse(document: str | bytes) -> object:
    try:  # As decimals, large numbers stay exact and 1.0 equals 1.
        return json.loads(document, parse_int=Decimal, parse_float=Decimal)
    except (ValueError, RecursionError, InvalidOperation):
        return _NOT_JSON


def _texts(record: Record) -> Iterator[str]:
    for data in (record.value, record.key, *(value for _, value in record.headers)):
        yield (data or b"").decode(errors="replace")
    yield from (name for name, _ in record.headers)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _without_layout(text: str) -> str:
    """JSON, or a part of some, without its escapes and the spaces around its punctuation."""
    if "\\" in text:
        text = _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    text = " ".join(_folded(text).split())
    for mark in _PUNCTUATION:  # A pattern would take time quadratic in a run of spaces.
        text = text.replace(f" {mark}", mark).replace(f"{mark} ", mark)
    return text
