"""Parses TOML into a tree of nodes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tomli  # Until Python 3.14, tomllib's errors have no line number.

from wirebroker.devtools.seed.documents import (
    JSON_LITERAL,
    TOO_DEEP,
    JsonLiteral,
    Node,
    at_line,
    error_at,
    tree_of,
)


def parse_toml(text: str, source: Path) -> Node:
    try:
        value = tomli.loads(text, parse_float=_parse_float)
    except tomli.TOMLDecodeError as error:
        raise error_at(at_line(source, error.lineno), f"this is not TOML ({error.msg})") from None
    except ValueError as error:  # An integer of thousands of digits.
        raise error_at(str(source), f"this is not TOML ({error})") from None
    except RecursionError:
        raise error_at(str(source), TOO_DEEP) from None
    return tree_of(value, (), partial(_locate, text, source))


def _parse_float(text: str) -> str:
    plain = text.replace("_", "").removeprefix("+")
    return JsonLiteral(plain) if JSON_LITERAL.fullmatch(plain) else text


def _locate(text: str, source: Path, path: Sequence[str | int]) -> str:
    """tomli keeps no positions, so an error message takes them from a second parser."""
    import spanned_toml

    start = None
    with suppress(spanned_toml.TOMLDecodeError, RecursionError):  # It knows only TOML 1.0.
        value: Any = spanned_toml.loads(text)
        start = 0
        for step in path:
            if isinstance(step, str):
                start = next(key for key in value.inner() if key == step).span().start
            value = value[step]
            if isinstance(step, int):  # A [[table]] has no position, but its keys do.
                start = value.span().start or next((key.span().start for key in value), None)
    if start is not None:
        return at_line(source, text.count("\n", 0, start) + 1)
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"{source}, at {steps[1:]}" if path else str(source)
