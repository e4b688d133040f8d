"""Reads untrusted Avro and Protobuf, which share their 64-bit varints."""

from wirebroker.protocol.primitives import unsigned_varint
from wirebroker.schema_registry.formats.codec import InvalidData


class Cursor:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = memoryview(data)
        self._position = 0

    @property
    def is_at_end(self) -> bool:
        return self._position == len(self._data)

    @property
    def rest(self) -> memoryview:
        return self._data[self._position :]

    def take(self, size: int) -> memoryview:
        start, end = self._position, self._position + size
        if not start <= end <= len(self._data):
            raise InvalidData(f"It ends too early, or has a wrong length, at byte {start}.")
        self._position = end
        return self._data[start:end]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise InvalidData(f"The number before byte {self._position} is longer than ten bytes.")

    def signed_varint(self) -> int:
        zigzag = self.varint()
        return (zigzag >> 1) ^ -(zigzag & 1)


def signed_varint(value: int) -> bytearray:
    return unsigned_varint((value << 1) ^ (value >> 63))
