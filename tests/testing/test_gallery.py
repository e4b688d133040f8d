"""examples/gallery: its bugs are hidden in a calm run and found by chaos, and its twins hold."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NAMES = sorted(each.stem for each in ROOT.glob("examples/gallery/[a-z]*.py"))


def run_gallery(*options, **variables):
    command = [sys.executable, "-m", "pytest", "examples/gallery", "-q", "-p", "no:cacheprovider"]
    return subprocess.run(
        [*command, *options], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    ).stdout


def summaries(output):
    return dict(re.findall(r"^examples/\S+::test_(\w+)\[\w+\]: (.*)$", output, re.MULTILINE))


def test_every_application_passes_calmly_and_no_twin_has_a_finding():
    assert len(NAMES) >= 12
    assert f"\n{len(NAMES)} passed" in run_gallery("-k", "buggy")
    assert f"\n{len(NAMES)} passed" in run_gallery("-k", "fixed", "--kafka-findings")


def test_a_bug_is_found_and_the_reported_fault_reproduces_it(tmp_path):
    output = run_gallery("-k", "ignored_delivery_errors and buggy", "--kafka-chaos=20")
    assert "A retriable error was not retried" in output
    [call] = re.findall(r"kafka\.faults\.add\(.*\)", output)
    plugin = f"import pytest\n@pytest.fixture(autouse=True)\ndef fault(kafka): {call}"
    (tmp_path / "reported.py").write_text(plugin)
    output = run_gallery("-k", "ignored_delivery", "-p", "reported", PYTHONPATH=str(tmp_path))
    assert "1 failed, 1 passed" in output
    assert re.search(r"FAILED .*\[buggy\]", output)


@pytest.mark.full
@pytest.mark.timeout(600)
def test_each_bug_is_found_within_twenty_schedules():
    output = run_gallery("-k", "buggy", "--kafka-chaos=20", "-n3")
    found = [name for name, said in summaries(output).items() if said.startswith("failed under")]
    assert sorted(found) == NAMES, output


@pytest.mark.full
@pytest.mark.timeout(600)
def test_no_twin_fails_even_once():
    output = run_gallery("-k", "fixed", "--kafka-chaos=25", "-n3")
    held = r"passed 25 schedules\.( In \d+ of them no fault met a request\.)?"
    passed = [name for name, said in summaries(output).items() if re.fullmatch(held, said)]
    assert sorted(passed) == NAMES, output
