"""The wire format's types: how a number, a string, an array or a struct is read and written.

`codec.py` puts them together for one message at one version. The build compiles this file with the
C types in wire_types.pxd; without a compiler it runs as plain Python.
"""

import struct
from collections.abc import Iterator
from typing import Any

from wirebroker.host.disk import FileRegion
from wirebroker.protocol.primitives import (
    MAX_STRING_BYTES,
    SURELY_ENCODABLE_BYTES,
    MalformedMessage,
    check_encodable,
)

_new = object.__new__


class Reader:
    """A position in a message. Reading past its end raises `IndexError` or `struct.error`."""

    def __init__(self, data: memoryview, position: int, max_elements: int) -> None:
        self.data = data
        self.position = position
        self._max_elements = self._elements_left = max_elements

    def varint(self) -> int:
        value = shift = 0
        while shift < 35:
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7
        raise MalformedMessage("a varint is longer than five bytes")

    def take(self, size: int, name: str) -> memoryview:
        if size > len(self.data) - self.position:
            raise MalformedMessage(f"{name} claims {size} bytes")
        self.position += size
        return self.data[self.position - size : self.position]

    def count_elements(self, count: int) -> None:
        """A message's array elements are limited, since one byte can decode to a Python object."""
        bytes_left = len(self.data) - self.position
        if count > bytes_left:
            raise MalformedMessage(f"an array claims {count} elements in {bytes_left} bytes")
        self._elements_left -= count
        if self._elements_left < 0:
            raise MalformedMessage(f"more than {self._max_elements} array elements in one message")

    def tagged_fields(self, target: Any, known: dict[int, "Member"]) -> None:
        """Read the known tagged fields into `target`, and skip the others (KIP-482)."""
        count = self.varint()
        if count:
            self.count_elements(count)
        for _ in range(count):
            tag = self.varint()
            field = self.take(self.varint(), "a tagged field")
            member = known.get(tag)
            if member is not None:
                data, position = self.data, self.position
                self.data, self.position = field, 0
                member.read(self, target)
                self.data, self.position = data, position


class Writer:
    def __init__(self, out: bytearray) -> None:
        self.out = out
        self.regions: list[tuple[int, FileRegion]] = []  # Not copied: only their positions.

    def varint(self, value: int) -> None:
        while value > 0x7F:
            self.out.append(value & 0x7F | 0x80)
            value >>= 7
        self.out.append(value)


class Type:
    def read(self, reader: Reader) -> Any:
        raise NotImplementedError

    def write(self, writer: Writer, value: Any) -> None:
        raise NotImplementedError


class FixedWidth(Type):
    """A number, a boolean or a UUID. `codes` are those of the `struct` module."""

    def __init__(self, codes: str) -> None:
        layout = struct.Struct(f">{codes}")
        self.size, self.pack, self.unpack_from = layout.size, layout.pack, layout.unpack_from

    def read_all(self, reader: Reader) -> tuple[Any, ...]:
        values = self.unpack_from(reader.data, reader.position)
        reader.position += self.size
        return values

    def read(self, reader: Reader) -> Any:
        return self.read_all(reader)[0]

    def write(self, writer: Writer, value: Any) -> None:
        writer.out += self.pack(value)


class Sized(Type):
    """A length, then the content. A length of -1 means null."""

    def __init__(self, name: str, is_nullable: bool, length: FixedWidth | None) -> None:
        """Without `length` it is compact: a varint of the length plus one."""
        self.name = name
        self._is_nullable = is_nullable
        self._length = length

    def read_length(self, reader: Reader) -> int:
        size = reader.varint() - 1 if self._length is None else self._length.read(reader)
        if size < 0 and not self._is_nullable:
            raise MalformedMessage(f"{self.name} may not be null")
        return size

    def write_length(self, writer: Writer, value: Any) -> None:
        """In versions where the field is not nullable, None is written as empty."""
        size = len(value) if value is not None else -1 if self._is_nullable else 0
        if self._length is None:
            writer.varint(size + 1)
        else:
            self._length.write(writer, size)


class String(Sized):
    def read(self, reader: Reader) -> Any:
        size = self.read_length(reader)
        if size < 0:
            return None
        text = str(reader.take(size, self.name), "utf-8", "replace")
        if size > SURELY_ENCODABLE_BYTES:
            if size > MAX_STRING_BYTES:
                raise MalformedMessage(f"{self.name} claims {size} bytes")
            check_encodable(text, self.name)
        return text

    def write(self, writer: Writer, value: Any) -> None:
        if value is None:
            self.write_length(writer, None)
            return
        value = value.encode()
        if len(value) > MAX_STRING_BYTES:
            raise MalformedMessage(f"{self.name} is too long to encode")
        self.write_length(writer, value)
        writer.out += value


class Records(Sized):
    """Record batches. They are read as a view of the message, and may be sent from a file."""

    def read(self, reader: Reader) -> Any:
        size = self.read_length(reader)
        return None if size < 0 else reader.take(size, self.name)

    def write(self, writer: Writer, value: Any) -> None:
        self.write_length(writer, value)
        if type(value) is FileRegion:
            writer.regions.append((len(writer.out), value))
        elif value is not None:
            writer.out += value


class Bytes(Records):
    def read(self, reader: Reader) -> Any:
        size = self.read_length(reader)
        return None if size < 0 else bytes(reader.take(size, self.name))


class Array(Sized):
    def __init__(
        self, name: str, is_nullable: bool, length: FixedWidth | None, element: Type
    ) -> None:
        super().__init__(name, is_nullable, length)
        self.element = element

    def read(self, reader: Reader) -> Any:
        size = self.read_length(reader)
        if size < 0:
            return None
        reader.count_elements(size)
        return [self.element.read(reader) for _ in range(size)]

    def write(self, writer: Writer, value: Any) -> None:
        self.write_length(writer, value)
        if value:
            for element in value:
                self.element.write(writer, element)


class Nullable(Type):
    """A struct after a byte that is negative for null."""

    def __init__(self, inner: Type) -> None:
        self._inner = inner

    def read(self, reader: Reader) -> Any:
        reader.position += 1
        return self._inner.read(reader) if reader.data[reader.position - 1] < 0x80 else None

    def write(self, writer: Writer, value: Any) -> None:
        writer.out.append(0xFF if value is None else 1)
        if value is not None:
            self._inner.write(writer, value)


class Member:
    """A field of a struct."""

    def __init__(self, name: str, kind: Type, default: object = None) -> None:
        self.name = name
        self.kind = kind
        self.array = kind if isinstance(kind, Array) else None
        self.default = default

    def is_set(self, source: Any) -> bool:
        """A tagged field is written only if it is set."""
        value = getattr(source, self.name)
        if value is self.default:
            return False
        return bool(value if self.default == () else value != self.default)

    def read(self, reader: Reader, target: Any) -> None:
        setattr(target, self.name, self.kind.read(reader))

    def write(self, writer: Writer, source: Any) -> None:
        self.kind.write(writer, getattr(source, self.name))


class FixedWidthMembers(Member):
    """Adjacent fixed-width fields, which share one `struct` call."""

    def __init__(self, names: tuple[str, ...], layout: FixedWidth) -> None:
        super().__init__(names[0], layout)
        self._layout = layout
        self._names = names

    def read(self, reader: Reader, target: Any) -> None:
        values = self._layout.read_all(reader)
        for index in range(len(values)):
            setattr(target, self._names[index], values[index])

    def write(self, writer: Writer, source: Any) -> None:
        writer.out += self._layout.pack(*[getattr(source, name) for name in self._names])


class Schema(Type):
    """A struct: its fields in order and then, in a flexible version, its tagged fields."""

    def __init__(
        self,
        cls: type,
        members: list[Member],
        tagged: dict[int, Member] | None,
        defaults: list[tuple[str, object]],
    ) -> None:
        """`defaults` are those of the tagged fields, and of the fields that this version lacks."""
        self._cls = cls
        self._members = members
        self._tagged = tagged
        self._defaults = defaults

    def decode(self, data: memoryview, position: int, max_elements: int) -> Any:
        try:
            return self.read(Reader(data, position, max_elements))
        except (IndexError, struct.error):
            raise MalformedMessage("it ends in the middle of a field") from None

    def encode_into(self, out: bytearray, message: Any) -> list[tuple[int, FileRegion]]:
        """Append the message, except for file regions. Returns those with their positions."""
        writer = Writer(out)
        self.write(writer, message)
        return writer.regions

    def longest_array(self, message: Any) -> int:
        """The most elements in one of the message's own arrays."""
        longest = 0
        for member in self._members:
            if member.array is not None:
                longest = max(longest, len(getattr(message, member.name) or ()))
        return longest

    def encode_in_steps(self, writer: Writer, message: Any) -> Iterator[None]:
        """Pauses after each element of the message's own arrays."""
        for member in self._members:
            if member.array is None:
                member.write(writer, message)
                continue
            elements = getattr(message, member.name)
            member.array.write_length(writer, elements)
            for element in elements or ():
                member.array.element.write(writer, element)
                yield None
        self._write_tagged(writer, message)

    def read(self, reader: Reader) -> Any:
        target: Any = _new(self._cls)
        for name, default in self._defaults:
            setattr(target, name, default)
        for member in self._members:
            member.read(reader, target)
        if self._tagged is not None:
            reader.tagged_fields(target, self._tagged)
        return target

    def write(self, writer: Writer, value: Any) -> None:
        for member in self._members:
            member.write(writer, value)
        self._write_tagged(writer, value)

    def _write_tagged(self, writer: Writer, value: Any) -> None:
        if self._tagged is None:
            return
        count_at = len(writer.out)
        writer.out.append(0)
        for tag, member in self._tagged.items():
            if member.is_set(value):
                field = Writer(bytearray())
                member.write(field, value)
                writer.varint(tag)
                writer.varint(len(field.out))
                writer.out += field.out
                writer.out[count_at] += 1
