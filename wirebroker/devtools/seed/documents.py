"""YAML, TOML and JSON as one kind of tree, whose nodes know their lines.

A scalar keeps the text that was written, so `no`, `007` and `1.10` stay what they look like.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wirebroker.config.definitions import suggestion
from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError

JSON_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
MAX_DEPTH = 100
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
ONE_ITEM_A_LINE = "`jq -c '.[]'` puts each item on a line"

Locator = Callable[[], str]  # Called only for an error, since locating TOML is slow.


class JsonLiteral(str):
    """A number or a boolean, which needs no quotes in JSON."""


class Node(NamedTuple):
    content: "dict[str, Node] | list[Node] | str | None"
    where: Locator

    def error(self, problem: str) -> SettingError:
        return error_at(self.where(), problem)

    def text(self, what: str) -> str:
        if not isinstance(self.content, str):
            raise self.error(f"{what} must be a single value")
        return str(self.content)

    def integer(self, what: str, allowed: range) -> int:
        text = self.text(what)
        try:
            return parse_integer(text, allowed)
        except ValueError as error:
            raise self.error(f"{what} {error}") from None

    def entries(self, what: str, known: Collection[str] | None = None) -> "dict[str, Node]":
        """Null is taken as an empty mapping."""
        if self.content is None:
            return {}
        if not isinstance(self.content, dict):
            found = "a list" if isinstance(self.content, list) else repr(self.content[:100])
            raise self.error(f"{what} must be a mapping of names to values, not {found}")
        for name, node in self.content.items():
            if known is not None and name not in known:
                hint = suggestion(name, known) or f" It takes {', '.join(known)}."
                raise node.error(f"{what} has an unknown key {name[:100]!r}.{hint}")
        return self.content

    def items(self) -> "list[Node]":
        """A single value is taken as a list of one."""
        if self.content is None:
            return []
        return self.content if isinstance(self.content, list) else [self]

    def to_python(self) -> Any:
        """Dicts, lists, None and strings. Numbers and booleans stay `JsonLiteral`s."""
        if isinstance(self.content, dict):
            return {name: node.to_python() for name, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.to_python() for node in self.content]
        return self.content


def compact_json(value: object) -> str:
    """Serialize what `Node.to_python` gives, with each number as it was written."""
    match value:
        case dict():
            pairs = (f"{compact_json(name)}:{compact_json(each)}" for name, each in value.items())
            return "{" + ",".join(pairs) + "}"
        case list():
            return "[" + ",".join(map(compact_json, value)) + "]"
        case JsonLiteral():
            return value.lower() if value.isalpha() else str(value)
    return json.dumps(value, ensure_ascii=False)


def error_at(where: str, problem: str) -> SettingError:
    return SettingError(f"{where}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")


@contextmanager
def errors_located_at(where: Locator) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise error_at(where(), error.message or error.code.name) from None


def parse_integer(text: str, allowed: range) -> int:
    # pandas writes a column of whole numbers as 1.0 if any of them is missing.
    digits = re.fullmatch(r"([0-9]{1,19})(\.0)?", text := text.strip())
    if not digits or int(digits[1]) not in allowed:
        limits = f"from {allowed[0]} to {allowed[-1]}"
        raise ValueError(f"must be a whole number {limits}, not {text[:100]!r}")
    return int(digits[1])


def read_document(path: Path, max_mib: int) -> str:
    """The file's text, with a plain newline at the end of each line."""
    text = re.sub(r"\r\n?", "\n", read_text(path, max_mib, or_latin1=False))
    if (position := text.find("\0")) >= 0:  # UTF-16 without a byte-order mark, or a binary file.
        where = at_line(path, text.count("\n", 0, position) + 1)
        raise error_at(where, "this is not UTF-8 text: save the file as UTF-8")
    return text


def at_line(source: object, line: int) -> str:
    return f"{source}, line {line}"


def parse_json_line(text: str, source: object, line: int) -> Node:
    where = partial(at_line, source, line)

    def refuse_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(found := dict(pairs)) < len(pairs):
            raise error_at(where(), "an object has the same key twice")
        return found

    def refuse_constant(name: str) -> None:
        raise error_at(where(), f"{name} is not JSON")

    try:
        value = json.loads(
            text,
            parse_int=JsonLiteral,
            parse_float=JsonLiteral,
            parse_constant=refuse_constant,
            object_pairs_hook=refuse_repeats,
        )
    except json.JSONDecodeError as error:
        cause = _cause_of(error, text.strip())
        raise error_at(where(), f"each line must be one JSON value ({cause})") from None
    except RecursionError:
        raise error_at(where(), TOO_DEEP) from None
    return tree_of(value, (), lambda _: where())


def _cause_of(error: json.JSONDecodeError, line: str) -> str:
    if line.startswith("[") and not line.endswith("]"):
        return f"this starts an array; {ONE_ITEM_A_LINE}"
    if line == "{":
        return "this one goes on for several lines; `jq -c .` puts each on one"
    if line.startswith(("#", "//", "/*", "```")):
        return "this is a comment or a code fence; remove it"
    if re.search(r",\s*[]}]*$", line):
        return "remove the trailing comma"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}"


def tree_of(
    value: object, path: tuple[str | int, ...], locate: Callable[[Sequence[str | int]], str]
) -> Node:
    where = partial(locate, path)
    if len(path) > MAX_DEPTH:
        raise error_at(where(), TOO_DEEP)
    match value:
        case dict():
            pairs = ((valid_unicode(k, where), v) for k, v in value.items())
            return Node({k: tree_of(v, (*path, k), locate) for k, v in pairs}, where)
        case list():
            return Node([tree_of(v, (*path, i), locate) for i, v in enumerate(value)], where)
        case int():
            return Node(JsonLiteral(str(value).lower()), where)
        case date() | time():
            return Node(value.isoformat(), where)
        case str():
            return Node(valid_unicode(value, where), where)
    return Node(None, where)


def valid_unicode(text: str, where: Locator) -> str:
    """Join the surrogate pairs that escapes give, and refuse a lone surrogate."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise error_at(where(), "a \\u escape gives half of a surrogate pair") from None
