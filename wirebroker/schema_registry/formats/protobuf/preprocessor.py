"""One pass over .proto text before protoc sees it: checks limits and replaces import paths."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf import text_encoding
from google.protobuf.descriptor_pb2 import DescriptorProto

from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

# Of a name with those of the enclosing messages, which protoc copies for each member.
MAX_NAME_LENGTH = 2048
# In the `reserved` and `extensions` statements of one message or enum. protoc compares each pair.
MAX_RANGE_BOUNDS = 2000

# Confluent's Java serializer writes a map as a message with `option map_entry = true`, which protoc
# refuses in text. The option goes through protoc as these reserved numbers, which no field has.
_MAP_ENTRY_MARKER = [19_731, 19_137, 19_371]

_COMMENT = r"//[^\n]*+|/\*(?>.*?(?:\*/|\Z))"
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_GAP = rf"(?:\s|{_COMMENT})*+"
_PATH_PART = re.compile(rf"{_COMMENT}|({_STRING})", re.DOTALL)
_TOKEN = re.compile(
    rf"""{_COMMENT}|{_STRING}|(?P<unclosed>["'])
    |import\b{_GAP}(?P<modifier>public|weak|option|){_GAP}(?P<path>(?:(?:{_STRING}){_GAP})++)
    |(?P<map_entry>option\b{_GAP}map_entry{_GAP}={_GAP}true\b)
    |(?P<counted>[\w.]++|[{{}}<>;])""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)


@dataclass
class _Block:
    name_length: int
    range_bounds: int = 0


class _Limits:
    def __init__(self) -> None:
        self._blocks = [_Block(0)]
        self._angle_brackets = 0
        self._first_word = ""  # Of the current statement.
        self._longest_word = 0

    def count(self, token: str) -> None:
        """`token` is a word, a brace, an angle bracket or a semicolon."""
        block = self._blocks[-1]
        if token == "<":
            self._angle_brackets += 1
        elif token == ">":
            self._angle_brackets = max(0, self._angle_brackets - 1)
        elif token in ("{", "}", ";"):
            if token == "{":
                self._blocks.append(_Block(block.name_length + self._longest_word))
            elif token == "}" and len(self._blocks) > 1:
                self._blocks.pop()
            self._first_word, self._longest_word = "", 0
        else:
            self._first_word = self._first_word or token
            self._longest_word = max(self._longest_word, len(token))
            if token[0].isdigit() and self._first_word in ("reserved", "extensions"):
                block.range_bounds += 1
        if len(self._blocks) - 1 + self._angle_brackets > MAX_NESTING:
            raise InvalidSchema(f"The schema is nested more than {MAX_NESTING} levels deep.")
        if block.name_length + self._longest_word > MAX_NAME_LENGTH:
            raise InvalidSchema(f"A qualified name has more than {MAX_NAME_LENGTH} characters.")
        if block.range_bounds > MAX_RANGE_BOUNDS:
            raise InvalidSchema(
                f"A message or enum lists more than {MAX_RANGE_BOUNDS} numbers in `reserved` and "
                "`extensions`. Write them as ranges."
            )


def preprocess(text: str, file_name_for: Callable[[str], str]) -> str:
    """Keeps line numbers. `file_name_for` gives the replacement for each import path."""
    if "\0" in text:
        raise InvalidSchema("The schema has a NUL character.")
    limits = _Limits()

    def replace(token: re.Match[str]) -> str:
        line_breaks = "\n" * token[0].count("\n")
        match token.lastgroup:
            case "path":
                return f'import {token["modifier"]} "{file_name_for(_path(token))}"{line_breaks}'
            case "map_entry":
                return f"reserved {', '.join(map(str, _MAP_ENTRY_MARKER))}{line_breaks}"
            case "unclosed":
                line = text.count("\n", 0, token.start()) + 1
                raise InvalidSchema(f"The string on line {line} is not closed.")
            case "counted":
                limits.count(token[0])
        return token[0]

    return _TOKEN.sub(replace, text)


def _path(token: re.Match[str]) -> str:
    literals = _PATH_PART.findall(token["path"])
    try:
        return b"".join(text_encoding.CUnescape(literal[1:-1]) for literal in literals).decode()
    except ValueError as error:
        raise InvalidSchema(f"The import path {token['path'][:200]} is not valid.") from error


def restore_map_entry(message: DescriptorProto) -> bool:
    """Puts `option map_entry` back into a compiled message. Returns whether it had it."""
    starts = [reserved.start for reserved in message.reserved_range]
    if starts == _MAP_ENTRY_MARKER:
        message.ClearField("reserved_range")
        message.options.map_entry = True
        return True
    if set(starts) >= set(_MAP_ENTRY_MARKER):
        raise InvalidSchema(f"The map entry {message.name} cannot have reserved numbers.")
    return False
