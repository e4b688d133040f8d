"""The #Fields line of the W3C extended format."""

import re

# Alone, or inside Docker's JSON, where a tab or a line's end is an escape.
_DIRECTIVE = re.compile(rb'(?i)\s*#fields:(.*)|\{"log": ?"#fields:([^"]*)')
_SEPARATOR = re.compile(r"\s|\\[trn]|\\u0009")
_MAX_LENGTH = 4096  # It is sent with each line.


def field_names(line: bytes) -> str | None:
    """With one space between them, if this is such a line."""
    if len(line) > _MAX_LENGTH or not (found := _DIRECTIVE.match(line)):
        return None
    names = (found[1] or found[2] or b"").decode(errors="replace")
    return " ".join(filter(None, _SEPARATOR.split(names)))
