"""JSON numbers that keep their digits. `json` writes every float in its own shortest form."""

import os
import re
from typing import Any, Self

_MARK = os.urandom(16).hex()  # Random, so that no record's text has it.
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


class WrittenFloat(float):
    """The nearest float, which prints as the number was written."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)


def as_written(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else WrittenFloat(text)


def mark_numbers(value: Any) -> Any:
    """For `json.dumps`, whose result must then go through `restore_numbers`."""
    if (kind := type(value)) is dict:
        return {name: mark_numbers(each) for name, each in value.items()}
    if kind is list:
        return list(map(mark_numbers, value))
    return f"{_MARK}{value!r}" if kind is WrittenFloat else value


def restore_numbers(text: str) -> str:
    return _MARKED.sub(r"\1", text) if _MARK in text else text
