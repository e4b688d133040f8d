"""A schema for people to read, and the difference between two."""

import json
from difflib import SequenceMatcher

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
    if max(len(before), len(after)) > _MAX_MATCHED_LINES:
        return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    lines: list[str] = []
    # A line that only gains a comma has not changed.
    left, right = ([line.removesuffix(",") for line in each] for each in (before, after))
    for change, start, end, new_start, new_end in SequenceMatcher(None, left, right).get_opcodes():
        if change != "equal":
            lines += (f"-{line}" for line in before[start:end])
        lines += (" +"[change != "equal"] + line for line in after[new_start:new_end])
    return lines


def _lines(definition: Definition) -> list[str]:
    references = [f"// {name} is {subject}:{n}" for name, subject, n in definition.references]
    return [*references, *laid_out(definition).splitlines()]
