"""Questions about descriptors that several modules ask."""

from collections.abc import Iterator, Sequence

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)


def package_scope(file: FileDescriptorProto) -> str:
    return f".{file.package}" if file.package else ""


def all_messages(file: FileDescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    """Nested ones too, in order, each with its name as a field's `type_name` has it."""

    def walk(
        scope: str, messages: Sequence[DescriptorProto]
    ) -> Iterator[tuple[str, DescriptorProto]]:
        for message in messages:
            name = f"{scope}.{message.name}"
            yield name, message
            yield from walk(name, message.nested_type)

    return walk(package_scope(file), file.message_type)


def oneof_of(field: FieldDescriptorProto) -> int | None:
    """The index of the declared oneof. The one that stands for proto3's `optional` is none."""
    declared = field.HasField("oneof_index") and not field.proto3_optional
    return field.oneof_index if declared else None


def type_keyword(field: FieldDescriptorProto) -> str:
    return FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
