"""Wire format primitives that the generated codecs call."""

MAX_STRING_BYTES = 0x7FFF
# An invalid UTF-8 byte is re-encoded as three bytes.
SURELY_ENCODABLE_BYTES = MAX_STRING_BYTES // 3


class MalformedMessage(Exception):
    """Bytes that cannot be decoded as the message, or a message that cannot be encoded."""


def too_many_elements(count: int, bytes_left: int, limit: int) -> MalformedMessage:
    """A message's array elements are limited, since one byte can decode to a Python object."""
    if count > bytes_left:
        return MalformedMessage(f"an array claims {count} elements in {bytes_left} bytes")
    return MalformedMessage(f"more than {limit} array elements in one message")


def check_encodable(text: str, name: str) -> None:
    """Reject a string too long to re-encode, which would break every response that lists it."""
    if len(text.encode()) > MAX_STRING_BYTES:
        raise MalformedMessage(f"{name} is not UTF-8, and is too long with replacement characters")


def read_unsigned_varint(data: memoryview, position: int) -> tuple[int, int]:
    if (value := data[position]) < 0x80:
        return value, position + 1
    value = 0
    for shift in (0, 7, 14, 21, 28):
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
    data: memoryview, position: int, elements: int, max_elements: int
) -> tuple[list[tuple[int, memoryview]], int]:
    """Each field counts as an array element, and the message has had `elements` so far."""
    count, position = read_unsigned_varint(data, position)
    if elements + count > max_elements or count > len(data) - position:
        raise too_many_elements(count, len(data) - position, max_elements)
    fields = []
    for _ in range(count):
        tag, position = read_unsigned_varint(data, position)
        size, position = read_unsigned_varint(data, position)
        if size > len(data) - position:
            raise MalformedMessage(f"tagged field {tag} runs past the end")
        fields.append((tag, data[position : position + size]))
        position += size
    return fields, position
