"""Records as tests write and compare them."""

import base64
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class Record:
    """Equal to another if all that the producer chose is equal; the offset is the broker's."""

    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    partition: int = 0
    timestamp: int = field(default_factory=now_ms)
    offset: int | None = field(default=None, compare=False)

    def to_json(self) -> dict[str, object]:
        headers = [{"name": name, "value": value} for name, value in self.headers]
        return {**vars(self), "headers": headers}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        headers = tuple((each["name"], _decode(each["value"])) for each in fields["headers"] or [])
        content = {"key": _decode(fields["key"]), "value": _decode(fields["value"])}
        return cls(**{**fields, **content, "headers": headers})


def numbered(count: int, label: str = "record", *, partition: int = 0) -> list[Record]:
    return [Record(f"{label}-{number}".encode(), partition=partition) for number in range(count)]


def one_in_each(partitions: Iterable[int], label: str = "record") -> list[Record]:
    return [Record(f"{label}-{number}".encode(), partition=number) for number in partitions]


def values(records: Iterable[Record]) -> list[bytes | None]:
    return [record.value for record in records]


def by_offset(records: Iterable[Record]) -> dict[int | None, bytes | None]:
    return {record.offset: record.value for record in records}


def _decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)
