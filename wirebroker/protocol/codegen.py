"""Generates Python source for the decoder and encoder of one message at one version.

Interpreting the schema on every request would cost more than serving the request. The generated
code is one function with no version checks, in which adjacent fixed-width fields share one `struct`
call. Only names from our own schemas reach the source, never client input.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, groupby
from typing import Any

from wirebroker.host.disk import FileRegion
from wirebroker.protocol import primitives
from wirebroker.protocol.schema import Field, Message, Struct

_FIXED_WIDTH = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "float64": "d",
    "uuid": "16s",
}


def _format_of(field: Field) -> str | None:
    return _FIXED_WIDTH.get(field.type) if isinstance(field.type, str) else None


def _element_of(field: Field) -> Field:
    return Field(field.name, field.type)


class _CodecGenerator(ABC):
    """Generates one codec. Nested structs are inlined, since a call costs more than they do."""

    def __init__(self, message: type[Message], version: int) -> None:
        self.version = version
        self.flexible = version >= message.FLEXIBLE_FROM
        self._message = message
        self._names: dict[str, Any] = {**vars(primitives), "Region": FileRegion}
        self._lines: list[str] = []
        self._depth = 0
        self._numbers = count()

    def build(self) -> Callable[..., Any]:
        self.write_function(self._message)
        label = f"<{self._message.__module__}.{self._message.__name__} v{self.version}>"
        exec(compile("\n".join(self._lines), label, "exec"), self._names)
        function: Callable[..., Any] = self._names["codec"]
        return function

    @abstractmethod
    def write_function(self, message: type[Message]) -> None:
        """Write a function named `codec`."""

    def variable(self, role: str) -> str:
        return f"{role}_{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def constant(self, value: object) -> str:
        name = f"constant_{len(self._names)}"
        self._names[name] = value
        return name

    def fields_of(self, struct_type: type[Struct]) -> tuple[list[list[Field]], list[Field]]:
        """Return this version's untagged fields, in fixed-width runs, and its tagged fields."""
        fields = [
            field for field in struct_type.FIELDS if field.first <= self.version <= field.last
        ]
        plain = (field for field in fields if field.tag is None)
        runs: list[list[Field]] = []
        for fixed, neighbours in groupby(plain, lambda f: bool(_format_of(f)) and not f.array):
            run = list(neighbours)
            runs += [run] if fixed else [[field] for field in run]
        tagged = [field for field in fields if field.tag is not None and self.flexible]
        return runs, sorted(tagged, key=lambda field: field.tag or 0)

    def nullable(self, field: Field) -> bool:
        return self.version >= field.nullable_from

    @staticmethod
    def layout(fields: list[Field]) -> struct.Struct:
        return struct.Struct(">" + "".join(_format_of(field) or "" for field in fields))

    @staticmethod
    def length_layout(field: Field) -> struct.Struct:
        return struct.Struct(">h" if field.type == "string" and not field.array else ">i")


class DecoderGenerator(_CodecGenerator):
    """Generates `(data, at, max_elements) -> message`."""

    def write_function(self, message: type[Message]) -> None:
        with self.block("def codec(data, at, max_elements)"):
            self.line("elements = 0")
            self._read_struct(message, "message")
            self.line("return message")

    def _read_struct(self, struct_type: type[Struct], target: str) -> None:
        runs, tagged = self.fields_of(struct_type)
        name, defaults = self.variable("struct"), struct_type()
        # Setting the fields here is several times faster than calling `__init__`.
        self.line(f"{name} = {self.constant(object.__new__)}({self.constant(struct_type)})")
        for field in struct_type.FIELDS:
            if not any(field in run for run in runs):
                self.line(f"{name}.{field.name} = {self.constant(getattr(defaults, field.name))}")
        for run in runs:
            self._read(run, ", ".join(f"{name}.{field.name}" for field in run))
        if self.flexible:
            self._read_tagged(name, tagged)
        self.line(f"{target} = {name}")

    def _read_tagged(self, name: str, tagged: list[Field]) -> None:
        with self.block("if not data[at]"):
            self.line("at += 1")
        with self.block("else"):
            self.line("tagged, at = read_tagged_fields(data, at, elements, max_elements)")
            self.line("elements += len(tagged)")
            if tagged:
                outer, tag = self.variable("outer"), self.variable("tag")
                self.line(f"{outer} = data, at")
                with self.block(f"for {tag}, data in tagged"):
                    self.line("at = 0")
                    for field in tagged:
                        with self.block(f"if {tag} == {field.tag}"):
                            self._read([field], f"{name}.{field.name}")
                self.line(f"data, at = {outer}")

    def _read(self, run: list[Field], target: str) -> None:
        field = run[0]
        if field.array or field.type in ("string", "bytes", "records"):
            self._read_length(field)
            with self.block("if size < 0"):
                raise_error = f"raise MalformedMessage('{field.name} may not be null')"
                self.line(f"{target} = None" if self.nullable(field) else raise_error)
            with self.block("else"):
                (self._read_array if field.array else self._read_bytes)(field, target)
        elif isinstance(field.type, str):
            layout = self.layout(run)
            self.line(f"{target}, = {self.constant(layout.unpack_from)}(data, at)")
            self.line(f"at += {layout.size}")
        elif self.nullable(field):
            self.line(f"{target}, at = None, at + 1")
            with self.block("if data[at - 1] < 0x80"):
                self._read_struct(field.type, target)
        else:
            self._read_struct(field.type, target)

    def _read_length(self, field: Field) -> None:
        if self.flexible:
            self.line("size = data[at]")
            self.line("if size < 0x80: at += 1")
            self.line("else: size, at = read_unsigned_varint(data, at)")
            self.line("size -= 1")
        else:
            layout = self.length_layout(field)
            self.line(f"size, = {self.constant(layout.unpack_from)}(data, at)")
            self.line(f"at += {layout.size}")

    def _read_array(self, field: Field, target: str) -> None:
        self.line("elements += size")
        with self.block("if elements > max_elements or size > len(data) - at"):
            self.line("raise too_many_elements(size, len(data) - at, max_elements)")
        array, left = self.variable("array"), self.variable("left")
        self.line(f"{target} = {array} = []")
        self.line(f"{left} = size")
        with self.block(f"while {left}"):
            self.line(f"{left} -= 1")
            self._read([_element_of(field)], "element")
            self.line(f"{array}.append(element)")

    def _read_bytes(self, field: Field, target: str) -> None:
        too_long = " or size > MAX_STRING_BYTES" if field.type == "string" else ""
        self.line("at += size")
        with self.block(f"if at > len(data){too_long}"):
            self.line(f"raise MalformedMessage(f'{field.name} claims {{size}} bytes')")
        convert = {"string": "str({}, 'utf-8', 'replace')", "bytes": "bytes({})", "records": "{}"}
        self.line(f"{target} = {convert[str(field.type)].format('data[at - size : at]')}")
        if field.type == "string":
            with self.block("if size > SURELY_ENCODABLE_BYTES"):
                self.line(f"check_encodable({target}, '{field.name}')")


class EncoderGenerator(_CodecGenerator):
    """Generates `(message, out, regions)`. For a file region, only its position is recorded."""

    def write_function(self, message: type[Message]) -> None:
        with self.block("def codec(message, out, regions)"):
            self._write_struct(message, "message")

    def _write_struct(self, struct_type: type[Struct], source: str) -> None:
        runs, tagged = self.fields_of(struct_type)
        name = self.variable("struct")
        self.line(f"{name} = {source}")
        for run in runs:
            self._write(run, ", ".join(f"{name}.{field.name}" for field in run))
        if self.flexible:
            self.line("out.append(0)")  # The count of tagged fields.
        if tagged:
            self._write_tagged(name, struct_type(), tagged)

    def _write_tagged(self, name: str, defaults: Struct, tagged: list[Field]) -> None:
        outer, count_at = self.variable("outer"), self.variable("count_at")
        self.line(f"{outer}, {count_at} = out, len(out) - 1")
        for field in tagged:
            source, default = f"{name}.{field.name}", getattr(defaults, field.name)
            is_set = f"{source} {'is not' if default is None else '!='} {self.constant(default)}"
            with self.block(f"if {source if default == () else is_set}"):
                self.line("out = bytearray()")
                self._write([field], source)
                tag = bytes(primitives.unsigned_varint(field.tag or 0))
                self.line(f"{outer} += {tag!r} + unsigned_varint(len(out)) + out")
                self.line(f"{outer}[{count_at}] += 1")
                self.line(f"out = {outer}")

    def _write(self, run: list[Field], source: str) -> None:
        field = run[0]
        if field.array or field.type in ("string", "bytes", "records"):
            self.line(f"value = {source}")
            with self.block("if value is None"):
                # In versions where the field is not nullable, None is encoded as empty.
                self.line(f"out += {self._length(field, -1 if self.nullable(field) else 0)!r}")
            with self.block("else"):
                self._write_sized(field)
        elif isinstance(field.type, str):
            self.line(f"out += {self.constant(self.layout(run).pack)}({source})")
        elif self.nullable(field):
            self.line(f"out.append(0xFF if {source} is None else 1)")
            with self.block(f"if {source} is not None"):
                self._write_struct(field.type, source)
        else:
            self._write_struct(field.type, source)

    def _length(self, field: Field, size: int) -> bytes:
        return bytes([size + 1]) if self.flexible else self.length_layout(field).pack(size)

    def _write_sized(self, field: Field) -> None:
        if field.type == "string" and not field.array:
            self.line("value = value.encode()")
            with self.block("if len(value) > MAX_STRING_BYTES"):
                self.line(f"raise MalformedMessage('{field.name} is too long to encode')")
        if self.flexible:
            self.line("size = len(value) + 1")
            self.line("if size < 0x80: out.append(size)")
            self.line("else: out += unsigned_varint(size)")
        else:
            self.line(f"out += {self.constant(self.length_layout(field).pack)}(len(value))")
        if field.array:
            with self.block("for element in value"):
                self._write([_element_of(field)], "element")
        elif field.type == "records":
            self.line("if type(value) is Region: regions.append((len(out), value))")
            self.line("else: out += value")
        else:
            self.line("out += value")
