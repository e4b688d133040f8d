"""What decoding and encoding need of each schema type. A payload is what follows the schema id."""

import json
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, Protocol

MAX_DEPTH = 100  # Of a record's values. Protobuf's library has the same limit.
MAX_VALUES = 2_000_000
_VALUES_FOR_ANY, _VALUES_PER_BYTE = 10_000, 32
CHARACTERS_PER_VALUE = 16


class InvalidData(Exception):
    """The message names the cause, as a sentence."""


class AmbiguousData(InvalidData):
    """It fits in several ways."""


class Budget:
    """Bounds a record's values by its size: a few bytes of Avro can hold a billion nulls."""

    def __init__(self, size_bytes: int) -> None:
        self.spent = 0
        self._limit = min(_VALUES_FOR_ANY + _VALUES_PER_BYTE * size_bytes, MAX_VALUES)

    def spend(self, values: int) -> None:
        self.spent += values
        if self.spent > self._limit:
            raise InvalidData(f"It has over {self._limit} values, the limit for its size.")


def cost_of_name(name: str) -> int:
    """A name from the schema is repeated in the JSON each time that it is used."""
    return 1 + len(name) // CHARACTERS_PER_VALUE


class Codec(Protocol):
    """Its methods raise `InvalidData`, and may run in any thread."""

    def decode(self, payload: bytes, budget: Budget) -> Any:
        """What `json.dumps` takes."""

    def encode(self, document: str, message: str | None) -> bytes:
        """From JSON text. Only Protobuf has several messages, of which the first is the default."""

    def record_name(self, payload: bytes) -> str | None:
        """The subject under RecordNameStrategy."""


def too_deep() -> InvalidData:
    return InvalidData(f"It nests more than {MAX_DEPTH} deep.")


@cache
def _json_decoder(parse_float: Callable[[str], Any]) -> json.JSONDecoder:
    def finite(number: str) -> Any:
        try:
            return parse_float(number) if math.isfinite(float(number)) else refuse(number)
        except ArithmeticError:
            raise InvalidData(f"The exponent of {number:.30} is out of range.") from None

    def refuse(number: str) -> NoReturn:
        raise ValueError(f"{number:.30} is not a finite number")

    return json.JSONDecoder(parse_float=finite, parse_constant=refuse)


def load_json(data: str | bytes, parse_float: Callable[[str], Any] = float) -> Any:
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
        document = _json_decoder(parse_float).decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InvalidData(f"It is not JSON: {error}.") from None
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return document
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return document
        level = [v for c in containers for v in (c.values() if isinstance(c, dict) else c)]
    raise too_deep()
