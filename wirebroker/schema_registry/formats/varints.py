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
        data, start, value = self._data, self._position, 0
        if start < len(data) and data[start] < 0x80:  # Most have one byte.
            self._position += 1
            return data[start]
        for count, byte in enumerate(data[start : start + 10]):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                self._position += count + 1
                return value
        self.take(10)
        raise InvalidData(f"The number before byte {self._position} is longer than ten bytes.")

    def signed_varint(self) -> int:
        zigzag = self.varint()
        return (zigzag >> 1) ^ -(zigzag & 1)


def signed_varint(value: int) -> bytearray:
    return unsigned_varint((value << 1) ^ (value >> 63))
