"""A JSON Schema payload is the JSON itself. It is validated when it is written, not when read."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from wirebroker.client.json_numbers import as_written
from wirebroker.schema_registry.formats import child_process
from wirebroker.schema_registry.formats.codec import Budget, InvalidData, load_json


class JsonCodec:
    def __init__(self, schema: str, references: Mapping[str, str], title: str | None) -> None:
        self._schema = schema
        self._references = list(references.items())
        self._title = title

    def decode(self, payload: bytes, budget: Budget) -> Any:
        budget.spend(len(payload) // 8)  # About one value for each 8 bytes.
        return load_json(payload, as_written)

    def encode(self, document: str, message: str | None) -> bytes:
        document = document.removeprefix("\ufeff")
        load_json(document, Decimal)
        try:
            child_process.run("validate_json", self._schema, self._references, document)
        except child_process.JobFailed as failure:
            raise InvalidData(" ".join(failure.errors).removesuffix(".") + ".") from None
        except child_process.JobTimedOut:
            seconds = child_process.MAX_SECONDS
            raise InvalidData(f"It takes over {seconds} seconds to validate.") from None
        return document.encode()

    def record_name(self, payload: bytes) -> str | None:
        return self._title
