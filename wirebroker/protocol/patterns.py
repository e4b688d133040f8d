"""Regular expressions in requests: RE2 syntax, matched in time linear in the input.

RE2's own bindings have no wheel for Alpine. Rust's regex crate gives the same guarantee, and is
available on every platform through pydantic-core.
"""

from collections.abc import Callable
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode

MAX_PATTERN_BYTES = 32_767  # A subscription's pattern is stored in a record key.


class Pattern(NamedTuple):
    matches: Callable[[str], bool]  # Whether the whole text matches.
    size: int  # Approximate upper bound on matching steps per character.


def compile_re2(pattern: str) -> Pattern:
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    from wirebroker.protocol.re2_syntax import translate

    if len(pattern.encode(errors="replace")) > MAX_PATTERN_BYTES:
        raise _invalid(f"it is longer than {MAX_PATTERN_BYTES} bytes")
    try:
        text, size = translate(pattern)
        schema = core_schema.str_schema(pattern=rf"\A{text}\z", regex_engine="rust-regex")
        return Pattern(SchemaValidator(schema).isinstance_python, size)
    except ValueError as error:
        raise _invalid(str(error)) from None
    except SchemaError as error:  # An unknown Unicode class, or one of the crate's own limits.
        raise _invalid(str(error).rpartition("error: ")[2][:200].rstrip(".")) from None


def _invalid(cause: str) -> ApiError:
    message = f"The pattern is not valid in RE2's syntax: {cause}."
    return ApiError(ErrorCode.INVALID_REGULAR_EXPRESSION, message)
