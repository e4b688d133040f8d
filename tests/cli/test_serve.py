"""`wirebroker serve`, as someone at a terminal meets it."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.protocol.messages import delete_topics, metadata

SERVE = [sys.executable, "-m", "wirebroker", "serve"]


@contextmanager
def serving(*arguments, cwd=None):
    command = [*SERVE, *map(str, arguments)]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, cwd=cwd) as process:
        try:
            ready = re.fullmatch(r"wirebroker ready on (.+):(\d+)\n", process.stdout.readline())
            assert ready, process.stderr.read()
            yield SimpleNamespace(process=process, host=ready[1], port=int(ready[2]))
        finally:
            process.kill()


def refusal(*arguments):
    """The one line that a broker prints when it will not start."""
    result = subprocess.run(
        [*SERVE, *map(str, arguments)], capture_output=True, text=True, timeout=30
    )
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def advertised(broker):
    with Client(broker) as client:
        (node,) = client.call(metadata.Request([])).brokers
    return node.host, node.port


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_quietly_with_status_0(tmp_path, number):
    with serving("--port", 0, "--data-dir", tmp_path) as broker, Client(broker) as client:
        client.produce(client.create_topic("orders"), batch(b"a"))
        broker.process.send_signal(number)
        out, errors = broker.process.communicate(timeout=30)
        assert (broker.process.returncode, out) == (0, "")
        assert "Traceback" not in errors
    assert (tmp_path / "orders-0" / "00000000000000000000.log").stat().st_size == len(batch(b"a"))


def test_it_keeps_its_data_in_the_working_directory_unless_told(tmp_path):
    with serving("--port", 0, cwd=tmp_path):
        assert (tmp_path / "data" / "meta.properties").exists()


def test_by_default_it_listens_on_loopback_alone_and_says_where(tmp_path):
    with serving("--port", 0, "--data-dir", tmp_path) as broker:
        assert advertised(broker) == ("localhost", broker.port)
        socket.create_connection(("127.0.0.1", broker.port)).close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", broker.port))


def test_an_override_goes_over_the_file_and_listeners_over_the_port(tmp_path):
    properties = tmp_path / "server.properties"
    properties.write_text("listeners=PLAINTEXT://127.0.0.2:0\nnum.partitions=2\nbroker.rack=east\n")
    flags = ["--port", 1, "--data-dir", tmp_path / "logs", "--override", "num.partitions=3"]
    with serving(properties, *flags) as broker, Client(broker) as client:
        reply = client.call(metadata.Request([metadata.MetadataRequestTopic(name="new")]))
        assert (reply.brokers[0].host, reply.brokers[0].rack) == ("127.0.0.2", "east")
        assert len(reply.topics[0].partitions) == 3


def test_clients_are_told_the_advertised_address(tmp_path):
    override = "advertised.listeners=PLAINTEXT://127.0.0.3:29092"
    with serving("--port", 0, "--data-dir", tmp_path, "--override", override) as broker:
        assert advertised(broker) == ("127.0.0.3", 29092)


def test_a_busy_port_is_named_with_its_remedy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal("--port", port, "--data-dir", tmp_path / "unused")
    assert f"localhost:{port}" in line
    assert "--port" in line
    assert not (tmp_path / "unused").exists()


def test_a_data_directory_that_another_broker_holds_is_refused(tmp_path):
    with serving("--port", 0, "--data-dir", tmp_path):
        line = refusal("--port", 0, "--data-dir", tmp_path)
    assert f"another broker is using {tmp_path}" in line


def test_a_file_in_place_of_the_data_directory_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in refusal("--port", 0, "--data-dir", tmp_path / "file")


@pytest.mark.parametrize(
    "setting", ["num.partitions=many", "log.cleanup.policy=shred", "listeners=9092"]
)
def test_a_bad_setting_is_named(tmp_path, setting):
    line = refusal("--data-dir", tmp_path, "--override", setting)
    assert setting.partition("=")[0] in line


def test_a_missing_properties_file_is_named(tmp_path):
    assert "absent.properties" in refusal(tmp_path / "absent.properties")


def test_files_that_are_not_the_brokers_are_left_alone(tmp_path):
    names = ["old.delete/a", "file.delete", "x-1.moving/a", "photos-2024/a.jpg", "notes-1"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    for _ in range(2):
        with serving("--port", 0, "--data-dir", tmp_path) as broker, Client(broker) as client:
            topic = client.create_topic()
            client.produce(topic, batch(b"a"))
            client.call(delete_topics.Request(topic_names=[topic]), 5)
            settled(lambda: not list(tmp_path.glob("?" * 16 + ".delete")))
        assert [(tmp_path / name).read_text() for name in names] == ["mine"] * len(names)


def test_a_stranger_is_set_aside_when_a_partition_needs_its_name(tmp_path):
    (tmp_path / "photos-0").mkdir()
    (tmp_path / "photos-0" / "a.jpg").write_text("mine")
    with serving("--port", 0, "--data-dir", tmp_path) as broker, Client(broker) as client:
        assert client.produce(client.create_topic("photos"), batch(b"a")).base_offset == 0
        client.call(delete_topics.Request(topic_names=["photos"]), 5)
    assert [path.read_text() for path in tmp_path.glob("set-aside/**/a.jpg")] == ["mine"]


def test_a_tilde_is_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving("--port", 0, "--override", "log.dirs=~/logs", cwd=tmp_path):
        assert sorted(path.name for path in tmp_path.iterdir()) == ["logs"]


def test_reordered_directories_are_told_where_the_metadata_is(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    with serving("--port", 0, "--override", f"log.dirs={first},{second}"):
        pass
    line = refusal("--port", 0, "--override", f"log.dirs={second},{first}")
    assert f"the metadata is in {first}" in line


@pytest.fixture
def used_directory(tmp_path):
    with serving("--port", 0, "--data-dir", tmp_path / "used") as broker, Client(broker) as client:
        client.produce(client.create_topic("orders"), batch(b"a"))
    return tmp_path / "used"


def test_another_node_id_cannot_take_over_a_directory(used_directory):
    line = refusal("--port", 0, "--data-dir", used_directory, "--override", "node.id=2")
    assert "node.id 1" in line


def test_logs_whose_metadata_is_lost_are_left_alone(used_directory):
    for path in used_directory.glob("metadata.sqlite*"):
        path.unlink()
    assert "metadata.sqlite" in refusal("--port", 0, "--data-dir", used_directory)
    assert (used_directory / "orders-0").is_dir()


def test_damaged_metadata_is_named(used_directory):
    for path in used_directory.glob("metadata.sqlite*"):
        path.write_bytes(b"not a database" * 100)
    assert "metadata.sqlite" in refusal("--port", 0, "--data-dir", used_directory)


def test_apache_kafkas_own_directory_is_refused(used_directory):
    shutil.rmtree(used_directory)
    used_directory.mkdir()
    (used_directory / "meta.properties").write_text("version=1\nnode.id=1\ncluster.id=abc\n")
    assert "Apache Kafka" in refusal("--port", 0, "--data-dir", used_directory)
