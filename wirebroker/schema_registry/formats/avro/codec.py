"""An Avro payload is one value in Avro's binary encoding.

Under the schema "bytes" it is the bytes alone, with no length, as Confluent's serializers write it.
"""

from decimal import Decimal
from typing import Any

from wirebroker.schema_registry.formats.avro import reader, writer
from wirebroker.schema_registry.formats.avro.unions import Unions
from wirebroker.schema_registry.formats.codec import Budget, load_json, too_deep
from wirebroker.schema_registry.formats.varints import Cursor


class AvroCodec:
    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._unions = Unions()

    def decode(self, payload: bytes, budget: Budget) -> Any:
        if self._schema.type == "bytes":
            payload = writer.sized(payload)
        return reader.read(self._schema, self._unions, payload, budget)

    def encode(self, document: str, message: str | None) -> bytes:
        value = load_json(document, Decimal)
        try:
            payload = writer.write(self._schema, self._unions, value, Budget(len(document)))
        except RecursionError:
            raise too_deep() from None
        if self._schema.type == "bytes":
            cursor = Cursor(payload)
            return bytes(cursor.take(cursor.signed_varint()))
        return payload

    def record_name(self, payload: bytes) -> str | None:
        return str(self._schema.fullname) if self._schema.type in ("record", "error") else None
