"""Runs protoc in a child process.

It writes its errors to stderr, cannot be interrupted, and aborts when one of its assertions fails,
so it cannot run in this one. One idle child is kept, since starting it costs more than compiling.
"""

import atexit
import contextlib
import importlib.util
import json
import os
import re
import secrets
import subprocess
import sys
from collections import deque
from pathlib import Path

from wirebroker.schema_registry.formats.schema import InvalidSchema

MAX_SECONDS: float = 10
_MAX_ERRORS = 20  # Overlapping ranges give an error for each pair, so the rest is not awaited.
_WARNING = re.compile(r"\S+ warning: |WARNING: |[IW]\d{4} ")


class CompileError(Exception):
    def __init__(self, errors: list[str]) -> None:
        self.errors = errors


def package_directory() -> Path:
    spec = importlib.util.find_spec("grpc_tools")
    if spec is None or spec.origin is None:
        raise InvalidSchema(
            "Protobuf schemas need the package grpcio-tools, which is not installed. "
            "It has no wheel for Windows on ARM; an x64 Python works there."
        )
    return Path(spec.origin).parent


class _Worker:
    def __init__(self) -> None:
        script = Path(__file__).with_name("protoc_worker.py")
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-P", script, package_directory().parent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def run(self, directory: str, arguments: list[str]) -> list[str]:
        """Returns the errors. After an exception the worker cannot be used again."""
        assert self.process.stdin
        assert self.process.stdout
        end_marker = secrets.token_hex()  # Random, since errors quote the schema.
        request = json.dumps([directory, arguments, MAX_SECONDS, end_marker])
        print(request, file=self.process.stdin, flush=True)
        errors: list[str] = []
        for line in self.process.stdout:
            if line.startswith(end_marker):
                status = int(line.removeprefix(end_marker))
                return (errors or [f"protoc ended with status {status}."]) if status else []
            if line.startswith("Timeout ("):
                raise InvalidSchema(f"The schema takes over {MAX_SECONDS} seconds to compile.")
            if line.strip() and not _WARNING.match(line):
                errors.append(line.strip())
            if len(errors) == _MAX_ERRORS:
                raise CompileError(errors)
        raise CompileError([f"protoc crashed with status {self.process.wait()}.", *errors])

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError), self.process:  # Closes the pipes and waits.
            pass


_idle: deque[_Worker] = deque()


def _take_idle() -> _Worker | None:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.close()
        return worker
    return None


@atexit.register
def close_idle() -> None:
    while worker := _take_idle():
        worker.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


def run(directory: str, arguments: list[str]) -> None:
    worker = _take_idle() or _Worker()
    try:
        errors = worker.run(directory, arguments)
    except BaseException:
        worker.close()
        raise
    close_idle()
    _idle.append(worker)
    if errors:
        raise CompileError(errors)
