"""The pieces of the wire format that the specialised codecs call."""

MAX_STRING_BYTES = 0x7FFF
SURELY_ENCODABLE_BYTES = MAX_STRING_BYTES // 3  # A byte that is not UTF-8 comes back as three.


class MalformedMessage(Exception):
    """Bytes that are not the message they claim to be, or a message that has no encoding."""


class ElementLimit:
    """How many more array elements a message may hold. One byte can cost a Python object."""

    __slots__ = ("left", "limit")

    def __init__(self, limit: int) -> None:
        self.limit = self.left = limit

    def spend(self, count: int, bytes_left: int) -> None:
        self.left -= count
        if count > bytes_left:
            raise MalformedMessage(f"an array claims {count} elements in {bytes_left} bytes")
        if self.left < 0:
            raise MalformedMessage(f"more than {self.limit} array elements in one message")


def check_encodable(text: str, name: str) -> None:
    """A string that was let in and cannot be sent would break every reply that lists it."""
    if len(text.encode()) > MAX_STRING_BYTES:
        raise MalformedMessage(f"{name} is not UTF-8, and is too long once that is mended")


def read_unsigned_varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 35, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise MalformedMessage("a varint is longer than five bytes")


def unsigned_varint(value: int) -> bytearray:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return out


def read_tagged_fields(
    data: memoryview, position: int, allowance: ElementLimit
) -> tuple[list[tuple[int, memoryview]], int]:
    count, position = read_unsigned_varint(data, position)
    allowance.spend(count, len(data) - position)
    fields = []
    for _ in range(count):
        tag, position = read_unsigned_varint(data, position)
        size, position = read_unsigned_varint(data, position)
        if size > len(data) - position:
            raise MalformedMessage(f"tagged field {tag} runs past the end")
        fields.append((tag, data[position : position + size]))
        position += size
    return fields, position
