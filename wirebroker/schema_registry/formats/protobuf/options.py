"""Prints options. A descriptor holds custom ones as unknown fields, which need a pool to read."""

import io
from collections.abc import Collection
from functools import cached_property
from typing import Any

from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message

from wirebroker.schema_registry.formats.protobuf import well_known
from wirebroker.schema_registry.formats.protobuf.descriptors import all_messages
from wirebroker.schema_registry.formats.schema import InvalidSchema


class StandardOptions:
    """Leaves custom options out, for use before their definitions are compiled."""

    def assignments(self, options: Message) -> list[str]:
        return [
            f"{self._name(field)} = {_value(field, item)}"
            for field, value in self._decode(options).ListFields()
            for item in (value if field.is_repeated else [value])
        ]

    def _decode(self, options: Message) -> Message:
        standard = type(options)()
        standard.CopyFrom(options)
        for field, _ in standard.ListFields():
            if field.is_extension:  # Known only because this process imported its module.
                standard.ClearExtension(field)  # type: ignore[arg-type]
        return standard

    def _name(self, field: Any) -> str:
        return str(field.name)


class AllOptions(StandardOptions):
    def __init__(self, files: Collection[FileDescriptorProto]) -> None:
        """`files` come from the compiler, each after its imports."""
        self._files = files

    @cached_property
    def _pool(self) -> DescriptorPool | None:
        if not any(file.name == well_known.DESCRIPTOR for file in self._files):
            return None
        pool = DescriptorPool()
        try:
            for file in self._files:
                pool.AddSerializedFile(file.SerializeToString())
            # This registers the extensions.
            message_factory.GetMessageClassesForFiles([file.name for file in self._files], pool)
        except (TypeError, ValueError, AssertionError, RecursionError) as error:
            raise InvalidSchema(f"The Protobuf runtime cannot load the schema: {error}.") from error
        return pool

    @cached_property
    def _inner_scopes(self) -> set[str]:
        """The names that could hide a top-level package."""
        names: set[str] = set()
        for file in self._files:
            names.update(file.package.split(".")[1:])
            names.update(
                (enum.name for enum in file.enum_type), (each.name for each in file.service)
            )
            for _, message in all_messages(file):
                names.update([message.name], (enum.name for enum in message.enum_type))
        return names

    def _decode(self, options: Message) -> Message:
        data = options.SerializePartialToString()
        if not data:
            return options
        kind = type(options)
        if self._pool:
            descriptor = self._pool.FindMessageTypeByName(options.DESCRIPTOR.full_name)
            kind = message_factory.GetMessageClass(descriptor)
        try:
            decoded = kind.FromString(data)
        except (DecodeError, UnicodeDecodeError) as error:
            raise InvalidSchema(f"A custom option cannot be read: {error}.") from error
        size = len(decoded.SerializePartialToString())
        decoded.DiscardUnknownFields()
        if len(decoded.SerializePartialToString()) != size:
            owner = options.DESCRIPTOR.name
            raise InvalidSchema(f"The descriptor has an option in {owner} that no import defines.")
        return decoded

    def _name(self, field: Any) -> str:
        if not field.is_extension:
            return str(field.name)
        # Confluent's clients find their options by the name without a leading dot.
        package = field.file.package.partition(".")[0]
        could_be_hidden = not package or package in self._inner_scopes
        return f"({'.' if could_be_hidden else ''}{field.full_name})"


def _value(field: Any, value: Any) -> str:
    if field.message_type:
        # With an empty pool, an Any is printed the same whatever this process has imported.
        body = text_format.MessageToString(
            value, as_utf8=True, as_one_line=True, descriptor_pool=DescriptorPool()
        )
        return f"{{ {body} }}"
    out = io.StringIO()
    text_format.PrintFieldValue(field, value, out, as_utf8=True)
    return out.getvalue()
