"""Whether one schema reads what another wrote, with Confluent's verdicts and its names for them.

Messages are matched by name and fields by number. Enums, services, options and extensions do not
take part. An imported message is compared only if a field of both schemas has it as its type.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from google.protobuf.descriptor_pb2 import DescriptorProto, FeatureSet, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from wirebroker.schema_registry.formats.protobuf.compiler import ROOT
from wirebroker.schema_registry.formats.protobuf.descriptors import (
    all_messages,
    oneof_of,
    package_scope,
    type_keyword,
)
from wirebroker.schema_registry.formats.schema import MAX_COMPARISONS, InvalidSchema

# The scalar types of one set have one encoding.
_ENCODINGS = {
    keyword: keywords[0]
    for keywords in (
        ("int32", "int64", "uint32", "uint64", "bool", "enum"),
        ("sint32", "sint64"),
        ("fixed32", "sfixed32"),
        ("fixed64", "sfixed64"),
        ("bytes", "string"),
        ("float",),
        ("double",),
    )
    for keyword in keywords
}


@dataclass(frozen=True, eq=False)
class _Message:
    name: str
    proto: DescriptorProto
    file: FileDescriptorProto

    @property
    def name_in_package(self) -> str:
        return self.name.removeprefix(package_scope(self.file))

    def describe(self, field: Field) -> str:
        return f"{self.name[1:]}.{field.name} (number {field.number})"

    def label(self, field: Field) -> str | None:
        """As it is written in the text."""
        if self.proto.options.map_entry:
            return None
        if field.label == Field.LABEL_REPEATED:
            return "repeated"
        presence = field.options.features.field_presence
        if field.label == Field.LABEL_REQUIRED or presence == FeatureSet.LEGACY_REQUIRED:
            return "required"
        is_proto2 = self.file.syntax in ("", "proto2")
        if field.proto3_optional or (is_proto2 and oneof_of(field) is None):
            return "optional"
        return None

    def is_delimited(self, field: Field) -> bool:
        encoding = field.options.features.message_encoding
        encoding = encoding or self.file.options.features.message_encoding
        in_map = self.proto.options.map_entry
        return field.type == Field.TYPE_GROUP or (encoding == FeatureSet.DELIMITED and not in_map)


class Types:
    """The messages of a schema and of its imports."""

    def __init__(self, files: Mapping[str, FileDescriptorProto]) -> None:
        self.root = files[ROOT]
        self.messages = {
            name: _Message(name, message, file)
            for file in files.values()
            for name, message in all_messages(file)
        }

    def kind(self, owner: _Message, field: Field) -> str:
        if type_keyword(field) in _ENCODINGS:
            return "scalar"
        if self.messages[field.type_name].proto.options.map_entry:
            return "map"
        return "group" if owner.is_delimited(field) else "message"


def incompatibilities(reader: Types, writer: Types) -> list[str]:
    return list(_Comparison(reader, writer).run())


class _Comparison:
    def __init__(self, reader: Types, writer: Types) -> None:
        self._reader = reader
        self._writer = writer
        self._pending: deque[tuple[_Message, _Message]] = deque()
        self._seen: set[tuple[_Message, _Message]] = set()
        self._comparisons = 0

    def run(self) -> Iterator[str]:
        new, old = self._reader.root, self._writer.root
        if new.package != old.package:
            yield _differs("PACKAGE_CHANGED", "package", repr(new.package), repr(old.package))
        yield from self._match_messages(package_scope(new), package_scope(old), old.message_type)
        while self._pending:
            reader, writer = self._pending.popleft()
            yield from self._compare_fields(reader, writer)
            yield from _compare_oneofs(reader, writer)
            yield from self._match_messages(reader.name, writer.name, writer.proto.nested_type)

    def _enqueue(self, reader: _Message, writer: _Message) -> None:
        if (reader, writer) in self._seen:
            return
        self._comparisons += 1 + len(writer.proto.nested_type)
        self._comparisons += max(len(reader.proto.field), len(writer.proto.field))
        if self._comparisons > MAX_COMPARISONS:
            raise InvalidSchema(f"The check needs more than {MAX_COMPARISONS} comparisons.")
        self._seen.add((reader, writer))
        self._pending.append((reader, writer))

    def _match_messages(
        self, reader_scope: str, writer_scope: str, written: Sequence[DescriptorProto]
    ) -> Iterator[str]:
        for message in written:
            if message.options.map_entry:
                continue
            writer = self._writer.messages[f"{writer_scope}.{message.name}"]
            reader = self._reader.messages.get(f"{reader_scope}.{message.name}")
            # A message that moved to an import has lost its index.
            if reader is None or (writer.file.name == ROOT != reader.file.name):
                yield f"MESSAGE_REMOVED: The reader's schema lacks the message {writer.name[1:]}."
            else:
                self._enqueue(reader, writer)

    def _compare_fields(self, reader: _Message, writer: _Message) -> Iterator[str]:
        unmatched = {field.number: field for field in writer.proto.field}
        for new in reader.proto.field:
            if (old := unmatched.pop(new.number, None)) is not None:
                subject = f"field {reader.describe(new)}"
                yield from self._compare_types(subject, reader, new, writer, old)
            elif reader.label(new) == "required":
                yield (
                    f"REQUIRED_FIELD_ADDED: The reader's schema requires the field "
                    f"{reader.describe(new)}, which the writer's lacks."
                )
        for old in unmatched.values():
            if writer.label(old) == "required":
                yield (
                    f"REQUIRED_FIELD_REMOVED: The reader's schema lacks the required field "
                    f"{writer.describe(old)}."
                )

    def _compare_types(
        self, subject: str, reader: _Message, new: Field, writer: _Message, old: Field
    ) -> Iterator[str]:
        kind, old_kind = self._reader.kind(reader, new), self._writer.kind(writer, old)
        types = [field.type_name[1:] or type_keyword(field) for field in (new, old)]
        if kind != old_kind:
            yield _differs("FIELD_KIND_CHANGED", subject, f"a {kind}", f"a {old_kind}")
        elif kind == "scalar":
            encoding = _ENCODINGS[type_keyword(new)]
            label, old_label = reader.label(new), writer.label(old)
            if encoding != _ENCODINGS[type_keyword(old)]:
                yield _differs("FIELD_SCALAR_KIND_CHANGED", subject, *types)
            elif encoding != "bytes" and label and old_label and label != old_label:
                yield _differs("FIELD_NUMERIC_LABEL_CHANGED", subject, label, old_label)
        else:
            new_type = self._reader.messages[new.type_name]
            old_type = self._writer.messages[old.type_name]
            if kind == "map":
                for key, old_key in zip(new_type.proto.field, old_type.proto.field, strict=True):
                    part = f"{key.name} of the {subject}"
                    yield from self._compare_types(part, new_type, key, old_type, old_key)
            elif new_type.name_in_package != old_type.name_in_package:
                yield _differs("FIELD_NAMED_TYPE_CHANGED", subject, *types)
            else:
                self._enqueue(new_type, old_type)


def _compare_oneofs(reader: _Message, writer: _Message) -> Iterator[str]:
    written = {field.number: field for field in writer.proto.field}
    reader_oneofs = _oneofs(reader)
    for name, members in reader_oneofs.items():
        kept = [field for field in members if field.number in written]
        origins = [oneof_of(written[field.number]) for field in kept]
        independent = origins.count(None)
        if independent + len(set(origins) - {None}) > 1:
            several = independent > 1
            code = "MULTIPLE_FIELDS_MOVED_TO_ONEOF" if several else "FIELD_MOVED_TO_EXISTING_ONEOF"
            yield (
                f"{code}: The reader's oneof {reader.name[1:]}.{name} joins fields that the writer "
                f"can set together: {', '.join(field.name for field in kept)}."
            )
    read = {field.number for field in reader.proto.field}
    for name, members in _oneofs(writer).items():
        removed = [field for field in members if field.number not in read]
        if name in reader_oneofs or len(removed) < len(members):  # A whole oneof may be removed.
            for field in removed:
                yield (
                    f"ONEOF_FIELD_REMOVED: The reader's schema lacks the field "
                    f"{writer.describe(field)} of the oneof {name}."
                )


def _oneofs(message: _Message) -> dict[str, list[Field]]:
    oneofs: dict[str, list[Field]] = {}
    for field in message.proto.field:
        if (index := oneof_of(field)) is not None:
            oneofs.setdefault(message.proto.oneof_decl[index].name, []).append(field)
    return oneofs


def _differs(code: str, subject: str, new: str, old: str) -> str:
    return f"{code}: The {subject} is {new} in the reader's schema and {old} in the writer's."
