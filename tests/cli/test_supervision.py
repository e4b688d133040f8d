"""`serve` as another program starts it."""

import json
import subprocess
import sys
import urllib.request

import pytest

from compat_tests.harness.waiting import settled
from tests.cli.test_serve import SERVE, refusal, serving
from tests.support.commands import command
from wirebroker.testing import Cluster

pytestmark = pytest.mark.slow


def test_the_ready_file_comes_before_the_ready_line_and_goes_with_the_broker(tmp_path):
    with Cluster(topics={"t": 1}) as cluster:
        cluster.produce("t", "saved")
        cluster.snapshot(tmp_path / "state")
    path = tmp_path / "ready.json"
    flags = "--ephemeral", "--http-port", 0, "--snapshot", tmp_path / "state"
    with serving("--port", 0, "--ready-file", path, *flags) as broker:
        ready = json.loads(path.read_text())
        assert ready["pid"] == broker.process.pid
        assert (
            command("consume", "t", "--values", "-b", ready["bootstrap_servers"]).out == "saved\n"
        )
        with urllib.request.urlopen(f"{ready['http_url']}/api/cluster") as reply:
            assert json.load(reply)["bootstrap_servers"] == ready["bootstrap_servers"]
        broker.process.terminate()
        assert broker.process.wait() == 0
    assert [each.name for each in tmp_path.iterdir()] == ["state"]


def test_a_ready_file_that_cannot_be_written_is_refused_at_once(tmp_path):
    assert "ready file" in refusal("--ephemeral", "--ready-file", tmp_path / "absent" / "ready")


def test_the_broker_stops_cleanly_when_its_parent_is_killed(tmp_path):
    path = tmp_path / "ready.json"
    serve = [*SERVE, "--port", "0", "--ephemeral", "--exit-with-parent", "--ready-file", str(path)]
    with subprocess.Popen(
        [sys.executable, "-c", f"import subprocess; subprocess.run({serve})"]
    ) as parent:
        try:
            settled(path.exists)
        finally:
            parent.kill()
    settled(lambda: not path.exists())


def test_the_broker_stops_if_the_process_that_it_is_told_of_has_already_ended():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    serve = [*SERVE, "--port", "0", "--ephemeral", "--exit-with-pid", str(ended.pid)]
    assert subprocess.run(serve, timeout=60).returncode == 0


def test_strict_settings_refuses_an_unknown_one():
    said = refusal("--ephemeral", "--strict-settings", "--override", "num.partition=2")
    assert "no setting 'num.partition'" in said
