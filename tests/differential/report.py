"""Requests and replies in few enough words to read in a failure."""

from wirebroker.protocol.schema import Struct

_MAX_VALUE_CHARACTERS = 150
_MAX_MESSAGE_CHARACTERS = 900


def brief(value, version):
    return _cut(_shown(value, version), _MAX_MESSAGE_CHARACTERS)


def _shown(value, version):
    if isinstance(value, Struct):
        fields = (field.name for field in value.FIELDS if field.first <= version <= field.last)
        pairs = (f"{name}={_shown(getattr(value, name), version)}" for name in fields)
        return f"({', '.join(pairs)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shown(element, version) for element in value)}]"
    return _cut(repr(value), _MAX_VALUE_CHARACTERS)


def _cut(text, limit):
    return text if len(text) <= limit else f"{text[:limit]}..."
