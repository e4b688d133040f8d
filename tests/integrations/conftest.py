"""The environment in which Maven and Node run the integrations' tests."""

import sys
from pathlib import Path

import pytest

from compat_tests.harness.waiting import assert_becomes


@pytest.fixture
def broker_files(tmp_path_factory, monkeypatch):
    """The temporary directory of the test's programs. No broker may leave anything in it."""
    directory = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setenv("WIREBROKER_COMMAND", str(Path(sys.executable).with_name("wirebroker")))
    yield directory
    # A broker removes its data as it ends, which may be just after its parent has.
    assert_becomes(lambda: list(directory.glob("wirebroker-*")), [])
