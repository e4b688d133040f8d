"""Comments in JSON, which Avro's Java library allows in a schema."""

import re

# What is not closed matches to the end, or each later opening would be scanned again.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|(//[^\r\n]*|/\*.*?\*/)|/\*.*', re.DOTALL)


def without_comments(text: str) -> str:
    """All else keeps its line and column."""
    return _STRING_OR_COMMENT.sub(
        lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text
    )
