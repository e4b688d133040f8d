"""The plugin, as another project's pytest finds it."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.slow


def run_pytest(directory, source, *options):
    (directory / "pytest.ini").write_text("[pytest]\n")
    (directory / "test_theirs.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-q", *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout


def test_each_test_has_its_own_cluster_and_a_failure_shows_the_requests(tmp_path):
    source = """
        import confluent_kafka, pytest

        pytestmark = pytest.mark.kafka(brokers=2, topics={"t": 1})

        @pytest.mark.parametrize("number", range(4))
        def test_fresh(kafka, number):
            assert kafka.produce("t", "a").offset == 0
            assert kafka.bootstrap_servers.count(",") == 1

        @pytest.mark.kafka(brokers=1)
        def test_fails(kafka):
            kafka.faults.add("Produce", error="INVALID_RECORD")
            settings = {"bootstrap.servers": kafka.bootstrap_servers, "client.id": "shop"}
            producer = confluent_kafka.Producer(settings)
            producer.produce("t", b"a")
            producer.flush()
            assert "," in kafka.bootstrap_servers
    """
    output = run_pytest(tmp_path, source, "-n", "2")
    assert "1 failed, 4 passed" in output
    (line,) = (
        line
        for line in output.partition("Last Kafka requests")[2].splitlines()
        if "Produce" in line
    )
    assert "client='shop'" in line
    assert "topics='t' error=INVALID_RECORD" in line


def test_a_run_that_does_not_use_it_loads_nothing_of_the_broker(tmp_path):
    source = """
        import sys

        def test_modules():
            ours = sorted(name for name in sys.modules if name.startswith("wirebroker"))
            assert ours == ["wirebroker", "wirebroker.testing", "wirebroker.testing.plugin"]
    """
    assert "1 passed" in run_pytest(tmp_path, source)
