"""The record input format of seeds, `produce --from-json`, `Cluster` and the HTTP API.

They differ only in how a key or value that is not text becomes bytes, so each passes an `Encoder`.
"""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, SupportsIndex

from wirebroker.client.json_numbers import restore_numbers
from wirebroker.client.models import (
    Decoded,
    NewRecord,
    Record,
    RecordHeader,
    bytes_to_json,
    decoded_to_json,
)
from wirebroker.config.definitions import closest_name
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.documents import ONE_ITEM_A_LINE, Node, compact_json, parse_integer

Encoder = Callable[[Any], bytes]  # Its `ValueError` completes a sentence about the field.

# Accepted and ignored, so that the output of `consume --json` can be produced again.
_OUTPUT_FIELDS = ("topic", "offset", "state", "decoded", "decoded_key")
_EPOCH = datetime.fromtimestamp(0, UTC)


class RecordFormatError(Exception):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field
        self.problem = problem


def parse_record(fields: Mapping[str, Any], encode: Encoder) -> NewRecord:
    """Fields that are absent or None take their defaults. The producer checks integers' ranges."""
    parsers: Mapping[str, Callable[[Any], Any]] = {
        "value": lambda value: parse_bytes(value, encode),
        "key": lambda key: parse_bytes(key, encode),
        "headers": lambda headers: _parse_headers(headers, encode),
        "partition": lambda partition: _parse_number(partition, range(2**31)),
        "timestamp": _parse_timestamp,
    }
    parsed: dict[str, Any] = {"value": None}
    for name, parse in parsers.items():
        try:
            if (given := fields.get(name)) is not None:
                parsed[name] = parse(given)
        except UnicodeEncodeError:
            raise RecordFormatError(name, "holds half of a surrogate pair") from None
        except ValueError as error:
            raise RecordFormatError(name, str(error)) from None
    return NewRecord(**parsed)


def parse_bytes(value: object, encode: Encoder) -> bytes | None:
    if value is None or isinstance(value, bytes | bytearray | memoryview):
        return None if value is None else bytes(value)
    return value.encode() if isinstance(value, str) else encode(value)


def encode_json(value: object) -> bytes:
    """For `Cluster`, where bytes need no base64."""
    return json.dumps(value, ensure_ascii=False, default=_iso_format).encode()


def _iso_format(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def encode_base64(value: object) -> bytes:
    """For HTTP, where a JSON document is sent as a string so that its bytes are the sender's."""
    match value:
        case {"base64": str(text), **others} if not others:
            try:
                return b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise ValueError("is not base64") from None
    raise ValueError('must be text or {"base64": ...}')


def encode_base64_or_json(value: object) -> bytes:
    """For files."""
    is_base64 = isinstance(value, dict) and value.keys() == {"base64"}
    return encode_base64(value) if is_base64 else compact_json(value).encode()


def _parse_headers(headers: object, encode: Encoder) -> tuple[RecordHeader, ...]:
    pairs = list(headers.items()) if isinstance(headers, Mapping) else headers
    if not isinstance(pairs, list | tuple) or not all(map(_is_header, pairs)):
        raise ValueError("must be a mapping, or a list in which each has a name and a value")
    parsed = []
    for name, value in pairs:
        try:
            parsed.append((str.__str__(name), parse_bytes(value, encode)))
        except UnicodeEncodeError:
            raise
        except ValueError as error:
            raise ValueError(f"has a header {name!r:.100} whose value {error}") from None
    return tuple(parsed)


def _is_header(pair: object) -> bool:
    match pair:
        case (str(name), _):
            name.encode()  # It may hold a surrogate.
            return True
    return False


def _parse_number(number: object, allowed: range) -> int:
    if isinstance(number, SupportsIndex) and not isinstance(number, bool):
        return int(number)
    if not isinstance(number, str):
        raise ValueError(f"must be a whole number, not {number!r:.100}")
    return parse_integer(number, allowed)


def _parse_timestamp(timestamp: object) -> int:
    text = timestamp.strip() if isinstance(timestamp, str) else ""
    if isinstance(timestamp, SupportsIndex) or text.removesuffix(".0").isdecimal():
        return _parse_number(timestamp, range(2**63 - 1))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment and moment.tzinfo and moment < _EPOCH:
        raise ValueError(f"must be in 1970 or later, not {timestamp!r:.100}")
    if moment is None or moment.tzinfo is None:
        raise ValueError(
            "must be milliseconds since 1970, or text that gives a time with its zone such as "
            f"2030-01-31T12:00:00Z, not {timestamp!r:.100}"
        )
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def record_from_node(node: Node, hint_for_values: str) -> NewRecord:
    """A record in a file. The hint says what to do if the file holds values, not records."""
    fields = node.content
    if isinstance(fields, list):
        raise node.error(f"this is a list, not a record: {ONE_ITEM_A_LINE}. {hint_for_values}")
    if not isinstance(fields, dict) or "value" not in fields:
        if isinstance(fields, dict) and any(closest_name(name, ["value"]) for name in fields):
            _check_field_names(node, fields)
        raise node.error(
            f'a record must be a mapping with a "value", which may be null. {hint_for_values}'
        )
    try:
        _check_field_names(node, fields)
    except SettingError as error:
        raise SettingError(f"{error} {hint_for_values}.") from None
    try:
        return parse_record(node.to_python(), encode_base64_or_json)
    except RecordFormatError as error:
        raise fields[error.field].error(str(error)) from None


def _check_field_names(node: Node, fields: Mapping[str, Node]) -> None:
    inputs = {name: each for name, each in fields.items() if name not in _OUTPUT_FIELDS}
    node._replace(content=inputs).entries("a record", NewRecord._fields)


def record_to_json(record: Record) -> str:
    fields = {
        name: decoded_to_json(each) if isinstance(each, Decoded) else each
        for name, each in record._asdict().items()
    }
    fields |= {
        "timestamp": record.timestamp if record.timestamp >= 0 else None,
        "key": bytes_to_json(record.key),
        "value": bytes_to_json(record.value),
        "headers": [[name, bytes_to_json(value)] for name, value in record.headers],
    }
    return restore_numbers(json.dumps(fields))
