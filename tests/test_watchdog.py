"""A test that hangs fails the run and is named, however it hangs."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

HANGS = """
import threading
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest

WITHOUT_BROKERS = confluent_kafka.Producer({"log_level": 0})

def test_in_c():
    WITHOUT_BROKERS.list_topics()

def test_in_its_cleanup():
    with ThreadPoolExecutor() as threads:
        threads.submit(threading.Event().wait).result()

@pytest.fixture
def stuck():
    yield
    threading.Event().wait()

def test_in_teardown_after_a_failure(stuck):
    raise ValueError
"""


@pytest.mark.parametrize(
    ("test", "frame"),
    [
        ("test_in_c", "test_in_c"),
        ("test_in_its_cleanup", "shutdown"),
        ("test_in_teardown_after_a_failure", "stuck"),
    ],
)
def test_a_hang_ends_the_process_with_its_stack(tmp_path, test, frame):
    (tmp_path / "test_hangs.py").write_text(HANGS)
    options = ["-p", "tests.support.watchdog", "--timeout=2", "-o", "timeout_grace=2"]
    command = [sys.executable, "-m", "pytest", *options, f"{tmp_path}/test_hangs.py::{test}"]

    done = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=120
    )

    assert done.returncode == 1
    assert f" in {frame}\n" in done.stderr
