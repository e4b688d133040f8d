"""A schema for people to read, and the difference between two."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from wirebroker.schema_registry.models import Definition

_MAX_MATCHED_LINES = 3000  # Matching can take cubic time.
_MAX_LAID_OUT_CHARACTERS = 200_000


def laid_out(definition: Definition) -> str:
    """JSON is stored on one line. It stays so if indenting it would round a number."""
    text = definition.text
    if definition.type == "PROTOBUF" or len(text) > _MAX_LAID_OUT_CHARACTERS:
        return text
    try:
        document = json.loads(text)
        if json.loads(json.dumps(document), parse_float=str) == json.loads(text, parse_float=str):
            return json.dumps(document, indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):  # Another registry may have taken it.
        pass
    return text


def diff(old: Definition, new: Definition) -> list[str]:
    before, after = _lines(old), _lines(new)
    # A line that only gains a comma has not changed.
    left, right = ([line.removesuffix(",") for line in each] for each in (before, after))
    # Only what lies between their common start and end is matched, so a long schema can be.
    head = _common_length(left, right)
    tail = _common_length(left[head:][::-1], right[head:][::-1])
    left, right = left[head : len(left) - tail], right[head : len(right) - tail]
    changes: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(left), 0, len(right))]
    if max(len(left), len(right)) <= _MAX_MATCHED_LINES:
        changes = SequenceMatcher(None, left, right).get_opcodes()
    lines = [f" {line}" for line in after[:head]]
    for change, start, end, new_start, new_end in changes:
        if change != "equal":
            lines += (f"-{line}" for line in before[head + start : head + end])
        sign = " " if change == "equal" else "+"
        lines += (sign + line for line in after[head + new_start : head + new_end])
    return [*lines, *(f" {line}" for line in after[len(after) - tail :])]


def _common_length(left: Sequence[str], right: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, left, right)))


def _lines(definition: Definition) -> list[str]:
    references = [f"// {name} is {subject}:{n}" for name, subject, n in definition.references]
    return [*references, *laid_out(definition).splitlines()]
