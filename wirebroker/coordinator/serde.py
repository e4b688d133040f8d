"""Coordinator records in Kafka's format: a type, then the key; a version, then the value."""

from collections.abc import Mapping

from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol import codec
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Message

_PREFIX_BYTES = 2


class RecordSerde:
    def __init__(self, value_classes: Mapping[type[Message], type[Message]]) -> None:
        """`value_classes` maps each key class to its value class."""
        self._classes = {key.KEY: (key, value) for key, value in value_classes.items()}

    @staticmethod
    def encode(record: CoordinatorRecord) -> tuple[bytes, bytes | None]:
        key, value, version = record
        key_bytes = key.KEY.to_bytes(_PREFIX_BYTES) + codec.encode(key, 0)
        if value is None:
            return key_bytes, None
        return key_bytes, version.to_bytes(_PREFIX_BYTES) + codec.encode(value, version)

    def decode(self, key: bytes | None, value: bytes | None) -> CoordinatorRecord:
        classes = self._classes.get(int.from_bytes(key[:_PREFIX_BYTES])) if key else None
        if key is None or classes is None:
            raise MalformedMessage("unknown record type")
        decoded_key = codec.decode(classes[0], 0, key, _PREFIX_BYTES)
        if value is None:
            return CoordinatorRecord(decoded_key, None)
        version = int.from_bytes(value[:_PREFIX_BYTES])
        decoded_value = codec.decode(classes[1], version, value, _PREFIX_BYTES)
        return CoordinatorRecord(decoded_key, decoded_value, version)
