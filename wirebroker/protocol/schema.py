"""Message schemas: the field definitions from which codecs are generated."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

from wirebroker.host.disk import FileRegion

NEVER = 0x7FFF  # A version that is never reached: as `first`, absent; as `last`, open-ended.
NO_ID = bytes(16)  # The zero UUID. Ids are kept as 16 raw bytes, since they are only compared.

Records = bytes | memoryview | FileRegion


class Field(NamedTuple):
    name: str
    type: "str | type[Struct]"
    array: bool = False
    first: int = 0
    last: int = NEVER
    nullable_from: int = NEVER
    tag: int | None = None


class Struct:
    """A group of fields, covering all versions. A field that a version lacks has its default."""

    __slots__ = ()
    FIELDS: ClassVar[tuple[Field, ...]]

    def _values(self) -> list[object]:
        values = (getattr(self, field.name) for field in self.FIELDS)
        return [list(value) if isinstance(value, tuple) else value for value in values]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __repr__(self) -> str:
        pairs = zip(self.FIELDS, self._values(), strict=True)
        return f"{type(self).__name__}({', '.join(f'{f.name}={v!r}' for f, v in pairs)})"


class Message(Struct):
    """A top-level struct: a request, a response or a stored record."""

    __slots__ = ()
    KEY: ClassVar[int]  # The API key, or a coordinator record's type.
    VERSIONS: ClassVar[range]
    FLEXIBLE_FROM: ClassVar[int] = NEVER  # Compact lengths and tagged fields (KIP-482).


ResponseT = TypeVar("ResponseT", bound=Message)


class ApiRequest(Message, Generic[ResponseT]):
    __slots__ = ()
    NAME: ClassVar[str]
    RESPONSE: type[ResponseT]
