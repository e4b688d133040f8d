"""Subjects and their contexts. `:.staging:orders` is the subject `orders` of context `.staging`.

Each context has ids of its own. A qualified name with nothing after the context, such as
`:.staging:`, stands for the whole context, and the empty name for the whole registry.
"""

import re

from wirebroker.schema_registry.errors import Code, RegistryError

GLOBAL = ""
GLOBAL_CONTEXT = ":.__GLOBAL:"  # Its config and mode are the defaults of all the others.
ANY_CONTEXT = ":*:"
_QUALIFIED = re.compile(r":(\.[^:]*)(?::(.*))?", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_MAX_CHARACTERS = 1000


def split(subject: str) -> tuple[str, str]:
    """The context, which is "." by default, and the name within it."""
    parts = _QUALIFIED.fullmatch(subject)
    return (parts[1], parts[2] or "") if parts else (".", subject)


def qualified(context: str, name: str) -> str:
    return name if context == "." else f":{context}:{name}"


def context_of(subject: str) -> str:
    return split(subject)[0]


def normalized(subject: str) -> str:
    if _CONTROL.search(subject) or len(subject) > _MAX_CHARACTERS:
        message = f"A subject has at most {_MAX_CHARACTERS} characters, and no control character."
        raise RegistryError(Code.INVALID_SUBJECT, message)
    return qualified(*split(subject))


def relative_to(parent: str, subject: str) -> str:
    """A reference's subject is in the context of the schema that refers to it, unless qualified."""
    is_qualified = _QUALIFIED.fullmatch(subject)
    return normalized(subject) if is_qualified else qualified(context_of(parent), subject)


def has_prefix(subject: str, prefix: str) -> bool:
    context, name = split(subject)
    if prefix.startswith(ANY_CONTEXT):
        return name.startswith(prefix.removeprefix(ANY_CONTEXT))
    wanted_context, start = split(prefix)
    return context == wanted_context and name.startswith(start)
