"""The script of the child process: one JSON request a line, until end of input.

Each job prints its errors and returns a status. It imports only what it needs, for a quick start.
"""

import faulthandler
import json
import os
import signal
import sys
from functools import lru_cache
from typing import Any
from urllib.parse import urljoin

_MAX_MESSAGE = 300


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
        error = best_match(validator.iter_errors(json.loads(document)))
    except Exception as failure:  # A $ref, a pattern or a depth that the library does not take.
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
    from jsonschema import Draft7Validator, validators
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT7

    schema = json.loads(text)
    base = schema.get("$id", "") if isinstance(schema, dict) else ""
    registry: Registry[Any] = Registry()  # It retrieves nothing.
    for name, each in references:
        resource = Resource.from_contents(json.loads(each), DRAFT7)
        for uri in name, urljoin(base, name):
            registry = registry.with_resource(uri, resource)
    return validators.validator_for(schema, Draft7Validator)(schema, registry=registry)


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
