"""A Protobuf payload is the indexes of its message in the schema, then that message."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Error as MessageError

from wirebroker.schema_registry.formats.codec import (
    MAX_DEPTH,
    Budget,
    InvalidData,
    load_json,
    too_deep,
)
from wirebroker.schema_registry.formats.protobuf.bounded_parser import BoundedParser
from wirebroker.schema_registry.formats.protobuf.compiler import ROOT
from wirebroker.schema_registry.formats.protobuf.descriptors import package_scope
from wirebroker.schema_registry.formats.protobuf.json_mapping import JsonMapping
from wirebroker.schema_registry.formats.protobuf.message_types import find_message, pool_of
from wirebroker.schema_registry.formats.varints import Cursor, signed_varint


class ProtobufCodec:
    def __init__(self, files: Mapping[str, FileDescriptorProto]) -> None:
        self._files = files
        self._parser = BoundedParser()

    @cached_property
    def _pool(self) -> DescriptorPool:
        return pool_of(self._files.values())

    @cached_property
    def _mapping(self) -> JsonMapping:
        return JsonMapping(self._pool, self._parser)

    @cached_property
    def _names(self) -> list[dict[tuple[int, ...], str]]:
        """By indexes: Java's, which skip map entry types, then Python's, which count them."""

        def walk(
            scope: str, messages: Sequence[DescriptorProto], path: tuple[int, ...], skips: bool
        ) -> Iterator[tuple[tuple[int, ...], str]]:
            counted = (each for each in messages if not (skips and each.options.map_entry))
            for index, message in enumerate(counted):
                if not message.options.map_entry:
                    yield (*path, index), (name := f"{scope}.{message.name}")[1:]
                    yield from walk(name, message.nested_type, (*path, index), skips)

        file = self._files[ROOT]
        return [dict(walk(package_scope(file), file.message_type, (), s)) for s in (True, False)]

    @cached_property
    def _indexes(self) -> dict[str, tuple[int, ...]]:
        return {name: indexes for indexes, name in self._names[0].items()}

    def decode(self, payload: bytes, budget: Budget) -> Any:
        name, body = self._split(payload)
        with _as_invalid_data():
            return self._mapping.decode(self._message(name), body, budget)

    def encode(self, document: str, message: str | None) -> bytes:
        name, fields = self.full_name(message), load_json(document)
        if not isinstance(fields, dict):
            raise InvalidData(f"A {name} is a JSON object.")
        with _as_invalid_data():
            body = self._mapping.encode(self._message(name), fields)
        return _prefix(self._indexes[name]) + body

    def indexes_of(self, name: str) -> list[bytes]:
        """Each prefix that means this message, Java's first. Where they conflict, Java's holds."""
        java, python = self._names
        found = [at for at, each in java.items() if each == name]
        found += [at for at, each in python.items() if each == name and at not in java]
        in_full = [b"".join(map(signed_varint, (1, 0)))] if (0,) in found else []
        return [*map(_prefix, found), *in_full]

    def record_name(self, payload: bytes) -> str | None:
        return self._split(payload)[0]

    def _message(self, name: str) -> Descriptor:
        message = find_message(self._pool, name)
        assert message
        return message

    def full_name(self, given: str | None) -> str:
        if given in self._indexes:
            return given
        names = list(self._indexes)
        found = [each for each in names if each.endswith(f".{given}")] if given else names[:1]
        if len(found) != 1:
            wanted = f"no single message {given!r:.100}" if given else "no message"
            raise InvalidData(f"The schema has {wanted}. It has: {', '.join(names[:20])}.")
        return found[0]

    def _split(self, payload: bytes) -> tuple[str, bytes]:
        """The message's name, and its bytes."""
        cursor = Cursor(payload)
        if not 0 <= (count := cursor.signed_varint()) <= MAX_DEPTH:
            raise InvalidData("It does not begin with Protobuf's message indexes.")
        indexes = tuple(cursor.signed_varint() for _ in range(count)) if count else (0,)
        names, body = [each[indexes] for each in self._names if indexes in each], bytes(cursor.rest)
        if not names:
            raise InvalidData(f"The schema has no message at the indexes {list(indexes)}.")
        if names[0] == names[-1]:
            return names[0], body
        return next((each for each in names if self._has_all_fields(each, body)), names[0]), body

    def _has_all_fields(self, name: str, body: bytes) -> bool:
        try:
            with _as_invalid_data():
                parsed = self._parser.parse(self._message(name), body, Budget(len(body)))
                size = len(parsed.SerializePartialToString())
                parsed.DiscardUnknownFields()
                return len(parsed.SerializePartialToString()) == size
        except InvalidData:
            return False


def _prefix(indexes: tuple[int, ...]) -> bytes:
    return b"".join(map(signed_varint, indexes if indexes == (0,) else (len(indexes), *indexes)))


@contextmanager
def _as_invalid_data() -> Iterator[None]:
    """The library raises plain errors too."""
    try:
        yield
    except RecursionError:
        raise too_deep() from None
    except (
        *(json_format.Error, MessageError),
        *(ArithmeticError, AttributeError, KeyError, TypeError, ValueError),
    ) as error:
        cause = str(error.args[0] if isinstance(error, KeyError) else error)
        raise InvalidData(f"{' '.join(cause.split())[:500].rstrip('.')}.") from None
