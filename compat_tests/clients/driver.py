"""A running driver: one line of JSON in, one line of JSON out."""

import base64
import itertools
import json
import select
import subprocess
from pathlib import Path
from typing import Any

from compat_tests.clients.catalog import Library
from compat_tests.clients.errors import ClientError
from compat_tests.harness.waiting import PATIENCE_S

_PROJECT_ROOT = Path(__file__).parents[2]


class Driver:
    def __init__(self, library: Library) -> None:
        self._name = library.name
        self._handles = itertools.count(1)
        self._process = subprocess.Popen(
            library.command(), cwd=_PROJECT_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def open(self, kind: str, **settings: object) -> int:
        handle = next(self._handles)
        self.call(handle, "open", kind=kind, **settings)
        return handle

    def call(self, handle: int, op: str, **arguments: object) -> Any:
        request = json.dumps({"handle": handle, "op": op, **arguments}, default=_encode_bytes)
        self._process.stdin.write(request.encode() + b"\n")
        self._process.stdin.flush()
        answered, _, _ = select.select([self._process.stdout], [], [], PATIENCE_S)
        line = self._process.stdout.readline() if answered else b""
        if not line:
            # A late reply would be taken for the next request's.
            self.close()
            what = "exited" if answered else f"was silent for {PATIENCE_S} s"
            raise AssertionError(f"the {self._name} driver {what} after {request[:300]}")
        reply = json.loads(line)
        if "error" in reply:
            raise ClientError(**reply["error"])
        return reply.get("result")

    def close(self) -> None:
        """Kill the driver, so that its clients say no goodbye to the broker."""
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()
        self._process.stdout.close()


def _encode_bytes(value: bytes) -> str:
    return base64.b64encode(value).decode()
