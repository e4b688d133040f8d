"""TOML as a tree of nodes."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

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
        value = tomllib.loads(text, parse_float=_toml_float)
    except RecursionError:
        raise error_at(str(source), TOO_DEEP) from None
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        where = at_line(source, int(line[1]) if line else text.rstrip().count("\n") + 1)
        raise error_at(where, f"this is not TOML ({cause})") from None
    return tree_of(value, (), lambda path: at_line(source, _toml_line(text.split("\n"), path)))


def _toml_float(text: str) -> str:
    plain = text.replace("_", "").removeprefix("+")
    return JsonLiteral(plain) if JSON_LITERAL.fullmatch(plain) else text


def _toml_line(lines: Sequence[str], path: Sequence[str | int]) -> int:
    """tomllib keeps no positions, so this looks for the shortest beginning that has the path."""

    def has_path(length: int) -> bool:
        for end in range(length, len(lines)):
            for closing in ("", "\n]"):
                with suppress(tomllib.TOMLDecodeError):
                    return _holds(tomllib.loads("\n".join([*lines[:end], closing])), path)
        return True

    return max(bisect_left(range(len(lines)), True, key=has_path), 1)


def _holds(value: object, path: Sequence[str | int]) -> bool:
    for step in path:
        children = dict(enumerate(value)) if isinstance(value, list) else value
        if not isinstance(children, dict) or step not in children:
            return False
        value = children[step]
    return True
