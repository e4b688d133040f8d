"""The `wirebroker` command, in a process of its own or, which is quicker, in this one."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from wirebroker.cli.main import main

WIREBROKER = [sys.executable, "-m", "wirebroker"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def succeeded(self):
        assert (self.status, self.err) == (0, "")
        return self.out

    def rows(self):
        return [line.split() for line in self.succeeded().splitlines()]

    def objects(self):
        return [json.loads(line) for line in self.succeeded().splitlines()]

    def complaint(self):
        assert self.status == 1
        [line] = self.err.splitlines()
        return line.removeprefix("wirebroker: ")


def command(*arguments, stdin=None, terminal=False):
    arguments = [str(each) for each in arguments]
    if stdin is not None:
        done = subprocess.run([*WIREBROKER, *arguments], input=stdin, capture_output=True)
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    out.isatty = lambda: terminal
    with redirect_stdout(out), redirect_stderr(err):
        status = main(arguments)
    return Outcome(status, *(each.buffer.getvalue().decode() for each in (out, err)))
