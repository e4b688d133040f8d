"""An Avro payload is one value in Avro's binary encoding."""

from decimal import Decimal
from typing import Any

from wirebroker.schema_registry.formats.avro import reader, writer
from wirebroker.schema_registry.formats.codec import Budget, load_json, too_deep


class AvroCodec:
    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def decode(self, payload: bytes, budget: Budget) -> Any:
        return reader.read(self._schema, payload, budget)

    def encode(self, document: str, message: str | None) -> bytes:
        try:
            return writer.write(self._schema, load_json(document, Decimal), Budget(len(document)))
        except RecursionError:
            raise too_deep() from None

    def record_name(self, payload: bytes) -> str | None:
        return str(self._schema.fullname) if self._schema.type in ("record", "error") else None
