"""Decides whether a record matches a search: by text, and by the fields of its JSON value."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from functools import lru_cache

from wirebroker.client.models import Record, readable
from wirebroker.protocol.errors import ApiError, ErrorCode

_ESCAPES = re.compile(
    r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
)
_JSON_START = re.compile(r'[\s\ufeff]*[{\["]')
_INDEX = re.compile(r"\[([0-9]{1,9})]")
_PUNCTUATION = "{}[]:,"
_NOT_JSON = object()


class RecordFilter:
    def __init__(self, text: str, fields: Mapping[str, str]) -> None:
        self._text = text.casefold()
        # A backslash may be an escape that was copied from JSON, or the character itself.
        self._json_texts = {
            _without_spaces(each) or self._text for each in (text, _unescaped(text))
        }
        self._fields = [_FieldCondition(path, wanted) for path, wanted in fields.items()]

    def matches(self, record: Record) -> bool:
        if not (self._text or self._fields):
            return True
        value = readable(record.value, record.decoded)
        if self._text and not any(map(self._holds_text, _texts(record, value))):
            return False
        document = _parse(value) if self._fields else None
        return all(each.is_met(document) for each in self._fields)

    def _holds_text(self, text: str) -> bool:
        if self._text in text.casefold():
            return True
        if not _JSON_START.match(text):
            return False
        plain = _without_spaces(_unescaped(text))
        return any(each in plain for each in self._json_texts)


class _FieldCondition:
    """`12` matches the number and the string, and `"12"` only the string."""

    def __init__(self, path: str, wanted: str) -> None:
        dotted = _INDEX.sub(r".\1", path.strip().strip('"').replace("[*]", "").replace("[]", ""))
        self._path = dotted.removeprefix("$.").removeprefix(".").casefold()
        if not self._path:
            raise ApiError(ErrorCode.INVALID_REQUEST, 'A field needs a name, such as "order.id".')
        self._value = _parse(wanted)
        self._text = (self._value if isinstance(self._value, str) else wanted).casefold()

    def is_met(self, document: object) -> bool:
        return any(map(self._equals, _values_at(document, self._path)))

    def _equals(self, found: object) -> bool:
        if isinstance(found, str):
            return found.casefold() == self._text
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
                if f"{left}.".startswith(step := f"{name.casefold()}."):
                    pending.append((inner, left[len(step) :]))


def _parse(document: str | bytes) -> object:
    try:  # As decimals, large numbers stay exact and 1.0 equals 1.
        return json.loads(document, parse_int=Decimal, parse_float=Decimal)
    except (ValueError, RecursionError, InvalidOperation):
        return _NOT_JSON


def _texts(record: Record, value: bytes) -> Iterator[str]:
    key = readable(record.key, record.decoded_key)
    for data in (value, key, *(each for _, each in record.headers)):
        yield (data or b"").decode(errors="replace")
    yield from (name for name, _ in record.headers)


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda found: _decode_escapes(found[0]), text) if "\\" in text else text


@lru_cache(maxsize=1024)
def _decode_escapes(escapes: str) -> str:
    return str(json.loads(f'"{escapes}"'))


def _without_spaces(text: str) -> str:
    """JSON, or a part of some, in lower case and without the spaces around its punctuation."""
    text = " ".join(text.casefold().split())
    for mark in _PUNCTUATION:  # A pattern would take time quadratic in a run of spaces.
        text = text.replace(f" {mark}", mark).replace(f"{mark} ", mark)
    return text
