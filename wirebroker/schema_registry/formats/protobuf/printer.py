"""Prints a descriptor as .proto text. It may be a client's, so all that is printed is checked."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from google.protobuf import descriptor_pb2 as pb
from google.protobuf import text_encoding
from google.protobuf.message import Message

from wirebroker.schema_registry.formats.protobuf.descriptors import (
    oneof_of,
    package_scope,
    type_keyword,
)
from wirebroker.schema_registry.formats.protobuf.options import StandardOptions
from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

Field = pb.FieldDescriptorProto

_EDITIONS = {pb.EDITION_2023: "2023", pb.EDITION_2024: "2024"}
_VISIBILITY = {pb.VISIBILITY_LOCAL: "local ", pb.VISIBILITY_EXPORT: "export "}
_MAX_FIELD_NUMBER = 2**29 - 1
_MAX_INT32 = 2**31 - 1
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_QUALIFIED_NAME = re.compile(r"\.?[A-Za-z_][\w.]*", re.ASCII)
_CONSTANT = re.compile(r"[\w.+-]+", re.ASCII)


def print_file(file: pb.FileDescriptorProto, options: StandardOptions) -> str:
    return "\n".join(_Printer(file, options).lines()) + "\n"


class _Scope:
    """The messages of a file or a message, some of which are declared by a map or group field."""

    def __init__(self, name: str, messages: Sequence[pb.DescriptorProto], depth: int) -> None:
        if depth > MAX_NESTING:
            raise InvalidSchema(f"The schema is nested more than {MAX_NESTING} levels deep.")
        self.name = name
        self.messages = messages
        self.depth = depth
        self.declared_by_fields: set[int] = set()
        self.last_declared = -1
        self._indexes = {message.name: index for index, message in enumerate(messages)}

    def inner(self, message: pb.DescriptorProto) -> "_Scope":
        return _Scope(f"{self.name}.{message.name}", message.nested_type, self.depth + 1)

    def claim(self, field: Field) -> pb.DescriptorProto | None:
        """Returns the map entry or the group that `field` declares."""
        if not field.type_name:
            return None
        type_name = _checked(field.type_name, _QUALIFIED_NAME)
        name = type_name.rpartition(".")[2]
        local_name = f"{self.name}.{name}"
        is_local = local_name == type_name or local_name.endswith(f".{type_name}")
        index = self._indexes.get(name) if is_local else None
        if index is None:
            return None
        if field.type != Field.TYPE_GROUP and not self.messages[index].options.map_entry:
            return None
        if index in self.declared_by_fields:
            raise InvalidSchema(f"The map entry or group {name} is the type of two fields.")
        self.declared_by_fields.add(index)
        self.last_declared = index
        return self.messages[index]


class _Declaration(NamedTuple):
    message_index: int  # Of the last message that is declared here or earlier.
    lines: list[str]


class _Printer:
    def __init__(self, file: pb.FileDescriptorProto, options: StandardOptions) -> None:
        self._file = file
        self._syntax = file.syntax or "proto2"
        self._assignments = options.assignments

    def lines(self) -> Iterator[str]:
        file = self._file
        scope = _Scope(package_scope(file), file.message_type, 0)
        yield self._syntax_statement()
        if file.package:
            yield f"package {_checked(file.package, _QUALIFIED_NAME)};"
        for section in (
            self._imports(),
            self._option_statements(file.options),
            *self._in_message_order(scope, self._extensions(scope, file.extension)),
            *map(self._enum, file.enum_type),
            *map(self._service, file.service),
        ):
            if section:
                yield ""
                yield from section

    def _syntax_statement(self) -> str:
        if self._syntax != "editions":
            return f"syntax = {_quoted(self._syntax)};"
        if self._file.edition not in _EDITIONS:
            raise InvalidSchema(f"{pb.Edition.Name(self._file.edition)} is not supported.")
        return f'edition = "{_EDITIONS[self._file.edition]}";'

    def _imports(self) -> list[str]:
        modifiers = dict.fromkeys(self._file.weak_dependency, "weak ")
        modifiers |= dict.fromkeys(self._file.public_dependency, "public ")
        return [
            f"import {modifiers.get(index, '')}{_quoted(name)};"
            for index, name in enumerate(self._file.dependency)
        ] + [f"import option {_quoted(name)};" for name in self._file.option_dependency]

    def _in_message_order(self, scope: _Scope, fields: list[_Declaration]) -> list[list[str]]:
        """Puts messages between the fields. Map entries and groups have message indexes too."""
        messages = [
            _Declaration(index, self._message(scope, message))
            for index, message in enumerate(scope.messages)
            if index not in scope.declared_by_fields
        ]
        ordered = sorted(fields + messages, key=lambda declaration: declaration.message_index)
        return [declaration.lines for declaration in ordered]

    def _message(self, scope: _Scope, message: pb.DescriptorProto) -> list[str]:
        if message.options.map_entry:
            raise InvalidSchema(f"The map entry {message.name} belongs to no field beside it.")
        head = f"{_VISIBILITY.get(message.visibility, '')}message {_checked(message.name)}"
        return _block(head, self._body(scope.inner(message), message))

    def _body(self, scope: _Scope, message: pb.DescriptorProto) -> Iterator[str]:
        yield from self._option_statements(message.options)
        fields = self._fields(scope, message) + self._extensions(scope, message.extension)
        for lines in (*self._in_message_order(scope, fields), *map(self._enum, message.enum_type)):
            yield from lines
        is_set = message.options.message_set_wire_format
        highest = _MAX_INT32 - 1 if is_set else _MAX_FIELD_NUMBER
        for numbers in message.extension_range:
            options = _bracketed(self._assignments(numbers.options))
            yield f"extensions {_range(numbers.start, numbers.end - 1, highest)}{options};"
        ranges = [_range(each.start, each.end - 1, highest) for each in message.reserved_range]
        yield from self._reserved(ranges, message.reserved_name)

    def _fields(self, scope: _Scope, message: pb.DescriptorProto) -> list[_Declaration]:
        members: dict[int | None, list[Field]] = {}
        for field in message.field:
            members.setdefault(oneof_of(field), []).append(field)
        declarations = []
        for field in message.field:
            index = oneof_of(field)
            if index is None:
                lines = self._field(scope, field)
            elif not 0 <= index < len(message.oneof_decl):
                raise InvalidSchema(f"The field {field.name} is in a oneof that is not declared.")
            elif index in members:
                oneof = message.oneof_decl[index]
                body = self._option_statements(oneof.options)
                body += (line for each in members.pop(index) for line in self._field(scope, each))
                lines = _block(f"oneof {_checked(oneof.name)}", body)
            else:
                continue
            declarations.append(_Declaration(scope.last_declared, lines))
        return declarations

    def _extensions(self, scope: _Scope, fields: Sequence[Field]) -> list[_Declaration]:
        scope.last_declared = -1
        printed = [
            (self._field(scope, each), each.extendee, scope.last_declared) for each in fields
        ]
        return [
            _Declaration(
                index,
                _block(
                    f"extend {_checked(extendee, _QUALIFIED_NAME)}",
                    (line for lines, _, _ in run for line in lines),
                ),
            )
            for (extendee, index), run in itertools.groupby(printed, lambda each: each[1:])
        ]

    def _field(self, scope: _Scope, field: Field) -> list[str]:
        name = _checked(field.name)
        tail = f" = {field.number}{_bracketed(self._field_options(field))}"
        declared = scope.claim(field)
        if field.type == Field.TYPE_GROUP:
            if declared is None or _checked(declared.name).lower() != name:
                raise InvalidSchema(f"The group {name} has no message of its name beside it.")
            head = f"{self._label(field)}group {declared.name}{tail}"
            return _block(head, self._body(scope.inner(declared), declared))
        if declared is None:
            return [f"{self._label(field)}{_type(field)} {name}{tail};"]
        parts = sorted(declared.field, key=lambda part: part.number)
        shape = [(part.name, part.number, part.label == Field.LABEL_REPEATED) for part in parts]
        if declared.nested_type or declared.enum_type or declared.extension:
            raise InvalidSchema(f"The entry of the map {name} cannot have declarations of its own.")
        if shape != [("key", 1, False), ("value", 2, False)] or field.label != Field.LABEL_REPEATED:
            raise InvalidSchema(f"The map {name} must be repeated, with key = 1 and value = 2.")
        return [f"map<{_type(parts[0])}, {_type(parts[1])}> {name}{tail};"]

    def _label(self, field: Field) -> str:
        if field.label == Field.LABEL_REPEATED:
            return "repeated "
        if field.label == Field.LABEL_REQUIRED:
            return "required "
        if field.proto3_optional or (self._syntax == "proto2" and oneof_of(field) is None):
            return "optional "
        return ""

    def _field_options(self, field: Field) -> list[str]:
        options = []
        if field.HasField("default_value"):
            options.append(f"default = {_default(field)}")
        first, *others = field.name.split("_")
        usual_json_name = first + "".join(word[:1].upper() + word[1:] for word in others)
        if field.HasField("json_name") and field.json_name != usual_json_name:
            options.append(f"json_name = {_quoted(field.json_name)}")
        return options + self._assignments(field.options)

    def _enum(self, enum: pb.EnumDescriptorProto) -> list[str]:
        body = self._option_statements(enum.options)
        for value in enum.value:
            options = _bracketed(self._assignments(value.options))
            body.append(f"{_checked(value.name)} = {value.number}{options};")
        ranges = [_range(each.start, each.end, _MAX_INT32) for each in enum.reserved_range]
        body += self._reserved(ranges, enum.reserved_name)
        return _block(f"{_VISIBILITY.get(enum.visibility, '')}enum {_checked(enum.name)}", body)

    def _reserved(self, ranges: list[str], names: Sequence[str]) -> list[str]:
        if any(isinstance(name, bytes) for name in names):
            raise InvalidSchema("A reserved name is not valid UTF-8.")
        spelled = [
            _checked(name) if self._syntax == "editions" else _quoted(name) for name in names
        ]
        return [f"reserved {', '.join(items)};" for items in (ranges, spelled) if items]

    def _service(self, service: pb.ServiceDescriptorProto) -> list[str]:
        body = self._option_statements(service.options)
        for method in service.method:
            request = "stream " * method.client_streaming
            request += _checked(method.input_type, _QUALIFIED_NAME)
            response = "stream " * method.server_streaming
            response += _checked(method.output_type, _QUALIFIED_NAME)
            head = f"rpc {_checked(method.name)}({request}) returns ({response})"
            options = self._option_statements(method.options)
            body += _block(head, options) if options else [f"{head};"]
        return _block(f"service {_checked(service.name)}", body)

    def _option_statements(self, options: Message) -> list[str]:
        return [f"option {assignment};" for assignment in self._assignments(options)]


def _block(head: str, body: Iterable[str]) -> list[str]:
    lines = [f"  {line}" for line in body]
    return [f"{head} {{", *lines, "}"] if lines else [f"{head} {{}}"]


def _bracketed(options: list[str]) -> str:
    return f" [{', '.join(options)}]" if options else ""


def _range(first: int, last: int, highest: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last == highest else last}"


def _type(field: Field) -> str:
    if field.type_name:
        return _checked(field.type_name, _QUALIFIED_NAME)
    if not field.HasField("type") or field.type in (Field.TYPE_MESSAGE, Field.TYPE_ENUM):
        raise InvalidSchema(f"The field {field.name} has no type.")
    return type_keyword(field)


def _default(field: Field) -> str:
    if field.type == Field.TYPE_STRING:
        return _quoted(field.default_value)
    if field.type != Field.TYPE_BYTES:
        return _checked(field.default_value, _CONSTANT)
    try:
        return _quoted(text_encoding.CUnescape(field.default_value))
    except (ValueError, TypeError) as error:
        raise InvalidSchema(f"The default of {field.name} is not escaped correctly.") from error


def _quoted(value: str | bytes) -> str:
    # The stubs lack `str`, which the function documents.
    escaped = text_encoding.CEscape(value, isinstance(value, str))  # type: ignore[arg-type]
    return f'"{escaped}"'


def _checked(value: str | bytes, pattern: re.Pattern[str] = _NAME) -> str:
    # The runtime gives bytes for a string that is not UTF-8.
    if isinstance(value, bytes) or not pattern.fullmatch(value):
        raise InvalidSchema(f"The descriptor has an invalid name or constant: {value[:200]!r}.")
    return value
