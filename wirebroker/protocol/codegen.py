"""Generates Python source for the decoder and encoder of one message at one version.

Interpreting the schema on every request would cost more than serving the request. The generated
code has no version checks, and adjacent fixed-width fields share one `struct` call. Only names from
our own schemas reach the source, never client input.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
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
    """Generates one codec, with a function for each struct in the message."""

    def __init__(self, message: type[Message], version: int) -> None:
        self.version = version
        self.flexible = version >= message.FLEXIBLE_FROM
        self._message = message
        self._names: dict[str, Any] = {**vars(primitives), "Region": FileRegion}
        self._lines: list[str] = []
        self._depth = 0
        self._structs: list[type[Struct]] = [message]

    def build(self) -> Callable[..., Any]:
        for struct_type in self._structs:  # The list grows as nested structs are found.
            self.write_function(struct_type)
        label = f"<{self._message.__module__}.{self._message.__name__} v{self.version}>"
        exec(compile("\n".join(self._lines), label, "exec"), self._names)
        function: Callable[..., Any] = self._names[self.function_for(self._message)]
        return function

    @abstractmethod
    def write_function(self, struct_type: type[Struct]) -> None:
        """Write the function that `function_for` names."""

    def function_for(self, struct_type: type[Struct]) -> str:
        if struct_type not in self._structs:
            self._structs.append(struct_type)
        return f"code_{struct_type.__name__}"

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
    """Generates `(data, at, limit) -> (message, at)`."""

    def write_function(self, struct_type: type[Struct]) -> None:
        runs, tagged = self.fields_of(struct_type)
        defaults = struct_type()
        values = {
            field.name: self.constant(getattr(defaults, field.name)) for field in struct_type.FIELDS
        }
        with self.block(f"def {self.function_for(struct_type)}(data, at, limit)"):
            for run in runs:
                values.update((field.name, f"f_{field.name}") for field in run)
                self._read(run, ", ".join(values[field.name] for field in run))
            for field in tagged:
                self.line(f"f_{field.name} = {values[field.name]}")
                values[field.name] = f"f_{field.name}"
            if self.flexible:
                self._read_tagged(tagged)
            self.line(f"return {self.constant(struct_type)}({', '.join(values.values())}), at")

    def _read_tagged(self, tagged: list[Field]) -> None:
        with self.block("if not data[at]"):
            self.line("at += 1")
        with self.block("else"):
            self.line("tagged, end = read_tagged_fields(data, at, limit)")
            if tagged:
                with self.block("for tag, data in tagged"):
                    self.line("at = 0")
                    for field in tagged:
                        with self.block(f"if tag == {field.tag}"):
                            self._read([field], f"f_{field.name}")
            self.line("at = end")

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
        else:
            read = f"{target}, at = {self.function_for(field.type)}(data, at, limit)"
            if self.nullable(field):
                self.line(f"{target}, at = None, at + 1")
                read = f"if data[at - 1] < 0x80: {read}"
            self.line(read)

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
        self.line("limit.spend(size, len(data) - at)")
        self.line(f"{target} = []")
        with self.block("for _ in range(size)"):
            self._read([_element_of(field)], "element")
            self.line(f"{target}.append(element)")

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

    def write_function(self, struct_type: type[Struct]) -> None:
        runs, tagged = self.fields_of(struct_type)
        with self.block(f"def {self.function_for(struct_type)}(message, out, regions)"):
            for run in runs:
                self._write(run, ", ".join(f"message.{field.name}" for field in run))
            if tagged:
                self._write_tagged(struct_type(), tagged)
            else:
                self.line("out.append(0)" if self.flexible else "pass")

    def _write_tagged(self, defaults: Struct, tagged: list[Field]) -> None:
        self.line("whole, count_at = out, len(out)")
        self.line("whole.append(0)")
        for field in tagged:
            source, default = f"message.{field.name}", getattr(defaults, field.name)
            is_set = source if default == () else f"{source} != {self.constant(default)}"
            with self.block(f"if {is_set}"):
                self.line("out = bytearray()")
                self._write([field], source)
                self.line(
                    f"whole += unsigned_varint({field.tag}) + unsigned_varint(len(out)) + out"
                )
                self.line("whole[count_at] += 1")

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
        else:
            write = f"{self.function_for(field.type)}({source}, out, regions)"
            if self.nullable(field):
                self.line(f"out.append(0xFF if {source} is None else 1)")
                write = f"if {source} is not None: {write}"
            self.line(write)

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
