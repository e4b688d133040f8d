"""Runs protoc and JSON Schema validation in a child process, under a time limit.

Neither can be interrupted in this one: protoc is native code that aborts when an assertion fails,
and a pattern that backtracks holds the GIL. One idle child is kept, since a start costs more than
a job.
"""

import atexit
import contextlib
import json
import os
import re
import secrets
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import Literal

Job = Literal["compile_proto", "validate_json"]  # The functions of worker.py.

MAX_SECONDS: float = 10
_MAX_ERRORS = 20  # protoc gives one for each pair of overlapping ranges: the rest is not awaited.
_WARNING = re.compile(r"\S+ warning: |WARNING: |[IW]\d{4} ")


class JobFailed(Exception):
    def __init__(self, errors: list[str]) -> None:
        self.errors = errors


class JobTimedOut(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        script = Path(__file__).with_name("worker.py")
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-P", "-X", "utf8", script, *filter(os.path.isabs, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def run(self, job: Job, arguments: tuple[object, ...]) -> list[str]:
        """Returns the errors. After an exception the worker cannot be used again."""
        assert self.process.stdin
        assert self.process.stdout
        end_marker = secrets.token_hex()  # Random, since errors quote the schema.
        request = json.dumps([job, arguments, MAX_SECONDS, end_marker])
        print(request, file=self.process.stdin, flush=True)
        errors: list[str] = []
        for line in self.process.stdout:
            if line.startswith(end_marker):
                status = int(line.removeprefix(end_marker))
                return (errors or [f"{job} ended with status {status}."]) if status else []
            if line.startswith("Timeout ("):
                raise JobTimedOut
            if line.strip() and not _WARNING.match(line):
                errors.append(line.strip())
            if len(errors) == _MAX_ERRORS:
                raise JobFailed(errors)
        raise JobFailed([f"{job} crashed with status {self.process.wait()}.", *errors])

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


def run(job: Job, *arguments: object) -> None:
    worker = _take_idle() or _Worker()
    try:
        errors = worker.run(job, arguments)
    except BaseException:
        worker.close()
        raise
    close_idle()
    _idle.append(worker)
    if errors:
        raise JobFailed(errors)
