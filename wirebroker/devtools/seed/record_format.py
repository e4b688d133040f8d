"""A record as people write it, in a seed or a line of JSON, and as `consume --json` prints it."""

import binascii
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from wirebroker.client.models import NewRecord, Record, RecordHeader
from wirebroker.config.definitions import nearest
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.documents import ONE_ITEM_A_LINE, Node

_FIELDS = ("key", "value", "headers", "partition", "timestamp")
_OF_ITS_OLD_HOME = ("topic", "offset", "state")  # So that printed records can be written again.
_EPOCH = datetime.fromtimestamp(0, UTC)


def record_of(node: Node, for_plain_values: str) -> NewRecord:
    """`for_plain_values` says what to do with input that holds values, not records."""
    if isinstance(node.content, list):
        raise node.error(f"this is a list, not a record: {ONE_ITEM_A_LINE}. {for_plain_values}")
    if not isinstance(node.content, dict) or "value" not in node.content:
        if isinstance(node.content, dict) and any(nearest(n, ["value"]) for n in node.content):
            _check_spelling(node)
        raise node.error(
            f'a record must be a mapping with a "value", which may be null. {for_plain_values}'
        )
    try:
        _check_spelling(node)
    except SettingError as error:
        raise SettingError(f"{error} {for_plain_values}.") from None
    given = {name: each for name, each in node.content.items() if each.content is not None}
    return NewRecord(
        bytes_of(node.content["value"]),
        bytes_of(given["key"]) if "key" in given else None,
        _headers(given["headers"]) if "headers" in given else (),
        given["partition"].integer("partition", range(2**31)) if "partition" in given else None,
        _timestamp(given["timestamp"]) if "timestamp" in given else None,
    )


def _check_spelling(node: Node) -> None:
    if isinstance(node.content, dict):
        own = {name: each for name, each in node.content.items() if name not in _OF_ITS_OLD_HOME}
        node._replace(content=own).entries("a record", _FIELDS)


def bytes_of(node: Node) -> bytes | None:
    match node.content:
        case None:
            return None
        case str() as text:
            return text.encode()
        case {"base64": Node() as encoded, **others} if not others:
            try:
                return b64decode("".join(encoded.text("base64").split()), validate=True)
            except (binascii.Error, ValueError):
                raise encoded.error("this is not base64") from None
    return node.as_json().encode()


def _headers(node: Node) -> tuple[RecordHeader, ...]:
    if isinstance(node.content, dict):
        return tuple((name, bytes_of(value)) for name, value in node.content.items())
    pairs = [each.items() for each in node.items()]
    if any(len(pair) != 2 for pair in pairs):
        raise node.error("headers must be a mapping, or a list of [name, value] pairs")
    return tuple((name.text("a header's name"), bytes_of(value)) for name, value in pairs)


def _timestamp(node: Node) -> int:
    text = node.text("timestamp").strip()
    if text.removesuffix(".0").isdecimal():
        return node.integer("timestamp", range(2**63 - 1))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or moment < _EPOCH:
        raise node.error(
            "timestamp must be milliseconds since 1970, or a time with its zone such as "
            f"2030-01-31T12:00:00Z, not {text[:100]!r}"
        )
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def record_to_json(record: Record) -> dict[str, object]:
    return record._asdict() | {
        "timestamp": record.timestamp if record.timestamp >= 0 else None,
        "key": _form_of_bytes(record.key),
        "value": _form_of_bytes(record.value),
        "headers": [[name, _form_of_bytes(value)] for name, value in record.headers],
    }


def _form_of_bytes(data: bytes | None) -> object:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(data or b"").decode()}
