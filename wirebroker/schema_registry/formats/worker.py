"""The script of the child process: one JSON request a line, until end of input.

Each job prints its errors and returns a status. It imports only what it needs, for a quick start.
"""

import decimal
import faulthandler
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urljoin

_MAX_MESSAGE = 300
# Wide enough that the remainder for `multipleOf` is exact.
_EXACT = decimal.Context(prec=10_000, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def compile_proto(directory: str, arguments: list[str]) -> int:
    from grpc_tools import protoc

    os.chdir(directory)
    status = protoc.main(["protoc", *arguments])
    os.chdir(os.sep)  # Windows cannot delete a working directory.
    return int(status)


def validate_json(schema: str, references: list[list[str]], document: str) -> int:
    from jsonschema.exceptions import best_match

    validator = _validator(schema, tuple(map(tuple, references)))
    try:
        with decimal.localcontext(_EXACT):
            error = best_match(validator.iter_errors(_load(document)))
    except re.error as failure:  # The library matches for `unevaluatedProperties` itself.
        pattern = f"{failure.pattern!r:.{_MAX_MESSAGE}}"
        print(f"With unevaluatedProperties, the pattern {pattern} is not supported: {failure}")
        return 1
    except Exception as failure:  # A $ref, a pattern or a depth that the libraries do not take.
        print(f"It cannot be validated: {' '.join(str(failure).split())[:_MAX_MESSAGE]}")
        return 1
    if error is not None:
        message = error.message
        if len(message) > _MAX_MESSAGE:  # It begins with the value, and ends with the cause.
            message = f"{message[: _MAX_MESSAGE // 2]}...{message[-_MAX_MESSAGE // 2 :]}"
        print(f"At {error.json_path[-_MAX_MESSAGE:]}: {message}")
    return int(error is not None)


@lru_cache(maxsize=8)
def _validator(text: str, references: tuple[tuple[str, ...], ...]) -> Any:
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT7

    schema, default = _load(text), _register_drafts()["7"]
    base = schema.get("$id", "") if isinstance(schema, dict) else ""
    registry: Registry[Any] = Registry()  # It retrieves nothing.
    for name, each in references:
        resource = Resource.from_contents(_load(each), DRAFT7)
        for uri in name, urljoin(base, name):
            registry = registry.with_resource(uri, resource)
    return validator_for(schema, default)(schema, registry=registry)


class _Number(decimal.Decimal):
    __repr__ = decimal.Decimal.__str__  # Messages quote it.


def _load(text: str) -> Any:
    return json.loads(text, parse_float=_Number)


@cache
def _register_drafts() -> dict[str, Any]:
    """With ECMA-262 patterns and exact numbers. The library then picks these by `$schema`."""
    import jsonschema

    def is_integer(checker: Any, value: Any) -> bool:
        return type(value) is int or (type(value) is _Number and value == value.to_integral())

    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    drafts = {}
    for name in "4", "6", "7", "201909", "202012":
        base = getattr(jsonschema, f"Draft{name}Validator")
        types = None if name == "4" else base.TYPE_CHECKER.redefine("integer", is_integer)
        drafts[name] = jsonschema.validators.extend(base, keywords, f"draft{name}", types)  # type: ignore[no-untyped-call]
    return drafts


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not _regex(pattern).find(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    for pattern, subschema in patterns.items() if isinstance(value, dict) else ():
        for name in filter(_regex(pattern).find, value):
            yield from validator.descend(value[name], subschema, name, pattern)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import Draft7Validator

    if isinstance(value, dict):
        patterns = list(map(_regex, schema.get("patternProperties", ())))
        rest = {n: each for n, each in value.items() if not any(p.find(n) for p in patterns)}
        check: Any = Draft7Validator.VALIDATORS["additionalProperties"]
        yield from check(validator, allowed, rest, {"properties": schema.get("properties", {})})


@lru_cache(maxsize=1000)
def _regex(pattern: str) -> Any:
    """Unicode mode has \\p{L}, but refuses what schemas often have, such as \\- and [\\w-.]."""
    from regress import Regex, RegressError

    escaped = re.sub(r"\\([\W_])", lambda found: f"\\u{{{ord(found[1]):x}}}", pattern)
    try:
        return Regex(escaped, "u")
    except RegressError as error:
        if "\\p{" not in pattern.lower():
            with suppress(RegressError):
                return Regex(pattern)
        raise ValueError(f"the pattern {pattern!r:.200} is not ECMA-262: {error}") from None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    sys.path += sys.argv[1:]
    jobs: dict[str, Any] = {each.__name__: each for each in (compile_proto, validate_json)}
    for line in sys.stdin:
        job, arguments, seconds, end_marker = json.loads(line)
        # This timer needs neither signals nor the GIL, so it ends native code on every system.
        faulthandler.dump_traceback_later(seconds, exit=True)
        status = jobs[job](*arguments)
        faulthandler.cancel_dump_traceback_later()
        print(f"\n{end_marker}{status}", flush=True)


if __name__ == "__main__":
    main()
