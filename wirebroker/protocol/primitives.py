"""The wire format's limits and varints."""

MAX_STRING_BYTES = 0x7FFF
# An invalid UTF-8 byte is re-encoded as three bytes.
SURELY_ENCODABLE_BYTES = MAX_STRING_BYTES // 3


class MalformedMessage(Exception):
    """Bytes that cannot be decoded as the message, or a message that cannot be encoded."""


def check_encodable(text: str, name: str) -> None:
    """Reject a string too long to re-encode, which would break every response that lists it."""
    if len(text.encode()) > MAX_STRING_BYTES:
        raise MalformedMessage(f"{name} is not UTF-8, and is too long with replacement characters")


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
