"""What the registry needs of each schema type."""

from collections.abc import Mapping
from typing import Protocol, Self, runtime_checkable

from wirebroker.schema_registry.formats.codec import Codec

MAX_NESTING = 64
MAX_COMPARISONS = 200_000  # Of pairs of types, in one compatibility check.


class InvalidSchema(Exception):
    """The message names the cause, as a sentence."""


class Schema(Protocol):
    @property
    def text(self) -> str:
        """As it is stored and served. Two spellings that differ only in layout give one text."""

    @property
    def normalized_text(self) -> str:
        """The same for any order of what has no meaningful order."""

    @property
    def codec(self) -> Codec: ...

    def incompatibilities(self, writer: Self) -> list[str]:
        """Why a reader with this schema cannot read what `writer` wrote. Each names a field.

        Raises `InvalidSchema` past `MAX_COMPARISONS`.
        """


@runtime_checkable
class StrictSchema(Protocol):
    def check_strictly(self) -> None:
        """Raises `InvalidSchema` for what can be parsed, but is refused in a new schema."""


class Parser(Protocol):
    def __call__(self, text: str, references: Mapping[str, str]) -> Schema:
        """`references` has the text of each reference by its name, indirect ones too.

        Each comes after those that it refers to. Raises `InvalidSchema`. It may run in any thread.
        """
