"""Sorts what has no meaningful order. Messages keep theirs, since records name them by index."""

import copy

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from wirebroker.schema_registry.formats.protobuf.descriptors import all_messages


def normalized(original: FileDescriptorProto) -> FileDescriptorProto:
    file = copy.deepcopy(original)
    _sort_imports(file)
    _sort_scope(file)
    file.service.sort(key=lambda service: service.name)
    for service in file.service:
        service.method.sort(key=lambda method: method.name)
    for name, message in all_messages(file):
        _sort_scope(message)
        _sort_fields(name, message)
        _sort_reserved(message)
        message.extension_range.sort(key=lambda numbers: numbers.start)
    return file


def _sort_imports(file: FileDescriptorProto) -> None:
    new_index = {name: index for index, name in enumerate(sorted(file.dependency))}
    for indexes in (file.public_dependency, file.weak_dependency):
        indexes[:] = [new_index[file.dependency[index]] for index in indexes]
    file.dependency.sort()
    file.option_dependency.sort()


def _sort_scope(scope: FileDescriptorProto | DescriptorProto) -> None:
    if not any(map(_is_group, scope.extension)):
        scope.extension.sort(key=lambda field: (field.extendee, field.number))
    scope.enum_type.sort(key=lambda enum: enum.name)
    for enum in scope.enum_type:
        _sort_values(enum)
        _sort_reserved(enum)


def _sort_values(enum: EnumDescriptorProto) -> None:
    # The first value is the default. The sort is stable, so JSON keeps its choice among aliases.
    default = enum.value[0].number
    enum.value.sort(key=lambda value: (value.number != default, value.number))


def _sort_fields(name: str, message: DescriptorProto) -> None:
    if any(map(_is_group, message.field)):
        return
    message.field.sort(key=lambda field: field.number)
    # Map entries follow the order of their fields, within the indexes that map entries had.
    slots = [nested for nested in message.nested_type if nested.options.map_entry]
    entries = {f"{name}.{entry.name}": copy.deepcopy(entry) for entry in slots}
    ordered = [entries[field.type_name] for field in message.field if field.type_name in entries]
    for slot, entry in zip(slots, ordered, strict=True):
        slot.CopyFrom(entry)


def _sort_reserved(owner: DescriptorProto | EnumDescriptorProto) -> None:
    owner.reserved_range.sort(key=lambda numbers: numbers.start)
    owner.reserved_name.sort()


def _is_group(field: FieldDescriptorProto) -> bool:
    """A group declares a message, so its place among the fields sets a message index."""
    return field.type == FieldDescriptorProto.TYPE_GROUP
