"""The error codes in any API's reply: reading them, and building a reply that carries one.

A reply mirrors the lists of its request. Here that is done from the fields alone, so a new API
needs nothing added.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wirebroker.devtools.control.request_resources import (
    LEVEL_OF_LIST,
    NAMING_FIELDS,
    Level,
    RequestInspector,
    fields_at,
    per_version,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.schema import ApiRequest, ResponseT, Struct

MESSAGE = "A fault that was added to wirebroker on purpose."

_CODE_FIELDS = ("error_code", "partition_error_code")
_ECHOED = ("topic_id", "resource_type", "transactional_id", "producer_id", "entity")
_UNKNOWN_IS_MINUS_ONE = ("base_offset", "committed_offset", "node_id", "port")
_TOPIC_NAMES = tuple(name for name in NAMING_FIELDS[Level.TOPIC] if name != "topic_id")
_NAMES = (*NAMING_FIELDS[Level.GROUP], *_TOPIC_NAMES, "user", "transactional_id")


class _ErrorFields(NamedTuple):
    """Where a struct has error codes."""

    own: str | None
    lists: Sequence[tuple[str, type[Struct]]]


@per_version
def _error_fields(kind: type[Struct], version: int) -> _ErrorFields:
    fields = fields_at(kind, version)
    return _ErrorFields(
        next((name for name in _CODE_FIELDS if name in fields), None),
        [
            (field.name, field.type)
            for field in fields.values()
            if field.array
            and not isinstance(field.type, str)
            and any(_error_fields(field.type, version))
        ],
    )


def error_codes_in(reply: Struct, version: int) -> Iterator[int]:
    own, lists = _error_fields(type(reply), version)
    if own and (code := getattr(reply, own)):
        yield code
    for name, _ in lists:
        for item in getattr(reply, name) or ():
            yield from error_codes_in(item, version)


class ErrorResponseBuilder(NamedTuple):
    inspector: RequestInspector
    code: ErrorCode
    level: Level  # The error is set at this level or deeper, if the reply has a field.

    def build(self, request: ApiRequest[ResponseT]) -> ResponseT:
        is_of_one_group = self.inspector.name_of(request, Level.GROUP) is not None
        level = Level.GROUP if is_of_one_group else Level.OTHER
        reply: ResponseT = self._mirror(request.RESPONSE, request, level)
        return reply

    def _mirror(self, kind: type[Struct], requested: Any, level: Level) -> Any:
        version, reply = self.inspector.version, kind()
        own, lists = _error_fields(kind, version)
        items = list(self._items(requested))
        if own and (level >= self.level or not (lists and items)):
            self._set_error(reply, own)
            return reply
        name, item_kind = lists[0]
        mirrored = []
        for item, item_level in items or [(None, level)]:  # Or the code would be nowhere.
            mirrored.append(self._mirror(item_kind, item, item_level))
            self._echo(mirrored[-1], item, item_level)
        setattr(reply, name, mirrored)
        return reply

    def _items(self, requested: Any) -> Iterator[tuple[Any, Level]]:
        fields = (
            fields_at(type(requested), self.inspector.version)
            if isinstance(requested, Struct)
            else {}
        )
        for field in fields.values():
            for item in (getattr(requested, field.name) or ()) if field.array else ():
                if field.name == "dirs":  # The reply is by topic, whatever the directory.
                    yield from self._items(item)
                else:
                    yield item, LEVEL_OF_LIST.get(field.name, Level.OTHER)

    def _set_error(self, reply: Struct, code_field: str) -> None:
        setattr(reply, code_field, self.code)
        for name in fields_at(type(reply), self.inspector.version):
            if name == "error_message":
                setattr(reply, name, MESSAGE)
            elif name in _UNKNOWN_IS_MINUS_ONE:
                setattr(reply, name, -1)

    def _echo(self, reply: Struct, requested: Any, level: Level) -> None:
        """Copy the fields that identify a request item into its reply item."""
        version = self.inspector.version
        fields, name = fields_at(type(reply), version), self.inspector.name_of(requested, level)
        if isinstance(requested, Struct):
            for echoed in _ECHOED:
                if echoed in fields and echoed in fields_at(type(requested), version):
                    setattr(reply, echoed, getattr(requested, echoed))
            name = getattr(requested, "name", None) if name is None else name
        candidates = NAMING_FIELDS[level] if level is Level.PARTITION else _NAMES
        if name is not None and (place := next((f for f in candidates if f in fields), None)):
            setattr(reply, place, name)


def merge(reply: Struct, other: Struct, version: int) -> None:
    """Adds to `reply` the answers to another part of the same request."""
    for name, _ in _error_fields(type(reply), version).lists:
        items = list(getattr(reply, name) or ())
        for item in getattr(other, name) or ():
            same = [each for each in items if _identity(each, version) == _identity(item, version)]
            if same and _error_fields(type(item), version).lists:
                merge(same[0], item, version)
            else:
                items.append(item)
        setattr(reply, name, items)


def _identity(item: Struct, version: int) -> list[object]:
    fields = fields_at(type(item), version)
    names = [name for name in (*_NAMES, *_ECHOED) if name in fields]
    return [getattr(item, name) for name in names[:1]]
