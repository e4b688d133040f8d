"""The three guarantees of examples/delivery.py, each through a kill of its consumer."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from compat_tests.clients.records import Record, values

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("guarantee", "expected"),
    [("at-most-once", "ABDE"), ("at-least-once", "ABCCDE"), ("exactly-once", "ABCDE")],
)
def test_a_kill_in_the_middle_of_a_record(witness, bootstrap, guarantee, expected):
    source = witness.topic_with([Record(letter.encode()) for letter in "abcde"])
    sink = witness.new_topic()

    def run(*flags):
        command = [sys.executable, "-m", "examples.delivery", guarantee, *flags]
        command += ["--source", source, "--sink", sink, "--bootstrap-servers", bootstrap]
        return subprocess.run(command, cwd=Path(__file__).parents[1], timeout=120).returncode

    assert run("--crash-at", "2") == -signal.SIGKILL
    assert run("--stop-after", "4") == 0

    witness.write(sink, [Record(b".")])
    written = witness.read(sink, len(expected) + 1, read_committed=True)
    assert b"".join(values(written)).decode() == f"{expected}."
