"""A broker that cannot be part of the cluster exits with one line: the cause, and the remedy."""

import shutil
import socket
import subprocess
import sys
from subprocess import PIPE

import pytest
import trio
from kazoo.security import READ_ACL_UNSAFE

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import PATIENCE_S
from tests.controller.backends.zookeeper.stage import backend_at, document, elected, joined
from tests.support.three_brokers import create
from wirebroker.controller.backends.backend import RegistrationRefused
from wirebroker.controller.backends.zookeeper.connect_string import parse_connect_string
from wirebroker.metadata.image import ProducerIdsAllocated

pytestmark = pytest.mark.slow


def serve_command(directory, connect, *overrides):
    command = [sys.executable, "-m", "wirebroker", "serve", "--port", "0"]
    command += ["--data-dir", directory / "data"]
    for override in (f"zookeeper.connect={connect}", *overrides):
        command += ["--override", override]
    return command


def refusal(directory, connect, *overrides):
    command = serve_command(directory, connect, *overrides)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = [line for line in done.stderr.splitlines() if " INFO " not in line]
    return line


@pytest.mark.parametrize(
    "text",
    [
        *("/kafka", ":2181", "a:", "a:port", "a:0", "a:65536", "a,,b", "a..b", "a b", "::1", "u@a"),
        *("zk://a:2181", "a/b//c", "a/..", "a/b\0", "a/zookeeper", "a/\U0001f600", "x" * 64),
    ],
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(RegistrationRefused, match=r"zookeeper\.connect is .*; write HOST:PORT"):
        parse_connect_string(text)


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("zk", ("zk", "")),
        ("zk:2181/", ("zk:2181", "")),
        ("a:1, b.example:2,[::1]:3/x/y/", ("a:1,b.example:2,[::1]:3", "/x/y")),
    ],
)
def test_an_address_is_servers_and_a_chroot(text, parsed):
    assert parse_connect_string(text) == parsed


def test_a_broker_with_a_malformed_address_says_so(tmp_path):
    assert "'localhost:port' is not a host and a port" in refusal(tmp_path, "localhost:port")


@pytest.mark.parametrize("is_listening", [False, True], ids=["closed", "mute"])
def test_a_zookeeper_that_is_unreachable_at_the_start(tmp_path, is_listening):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if is_listening:
            held.listen()
        address = f"127.0.0.1:{held.getsockname()[1]}"

        line = refusal(tmp_path, address, "zookeeper.connection.timeout.ms=300")

    assert f"cannot reach ZooKeeper at {address} within 300 ms" in line


def test_a_duplicate_broker_id(tmp_path, direct):
    with Wirebroker(tmp_path / "first", {"zookeeper.connect": direct, "broker.id": 5}):
        line = refusal(tmp_path, direct, "broker.id=5", "zookeeper.session.timeout.ms=700")

    assert "broker 5 is registered in ZooKeeper" in line
    assert "its own broker.id" in line


@pytest.mark.parametrize("has_topic", [False, True])
def test_a_forgotten_broker_id_leaves_the_new_directory_fit_for_use(tmp_path, direct, has_topic):
    with Wirebroker(tmp_path / "first", {"zookeeper.connect": direct}) as first:
        if has_topic:
            create(first, [[1]])

        line = refusal(tmp_path, direct, "zookeeper.session.timeout.ms=700")

        assert "give each broker its own broker.id" in line
        with Wirebroker(tmp_path, {"zookeeper.connect": direct, "broker.id": 2}) as second:
            assert "node.id=2" in (second.log_dir / "meta.properties").read_text()


def test_a_data_directory_of_another_cluster(tmp_path, direct, tree):
    with Wirebroker(tmp_path, {"zookeeper.connect": f"{direct}/own"}):
        own = document(tree, "/own/cluster/id")["id"]
    with Wirebroker(tmp_path / "other", {"zookeeper.connect": f"{direct}/other"}):
        other = document(tree, "/other/cluster/id")["id"]

    wrong, empty = refusal(tmp_path, f"{direct}/other"), refusal(tmp_path, f"{direct}/empty")

    assert f"{tmp_path}/data belongs to cluster {own}" in wrong
    assert f"holds cluster {other}" in wrong
    assert "holds no cluster" in empty
    assert not tree.exists("/empty")


def test_the_tree_of_an_apache_kafka_cluster_is_left_alone(tmp_path, direct, tree):
    tree.create("/cluster/id", b'{"version":"1","id":"MkU3OEVBNTcwNTJENDM2Qk"}', makepath=True)
    tree.create("/brokers/ids", makepath=True)

    assert "of an Apache Kafka cluster" in refusal(tmp_path, direct)
    assert sorted(tree.get_children("/")) == ["brokers", "cluster"]


def test_a_tree_of_a_newer_format(tmp_path, direct, tree):
    tree.create("/wirebroker", b'{"format": 2}', makepath=True)

    assert "in format 2, and this wirebroker reads format 1" in refusal(tmp_path, direct)


def test_a_chroot_that_is_closed_to_the_broker(tmp_path, direct, tree):
    tree.create("/closed", makepath=True)
    tree.set_acls("/closed", READ_ACL_UNSAFE)

    assert "(NoAuthError); check its ACLs" in refusal(tmp_path, f"{direct}/closed")


@pytest.mark.trio
async def test_a_session_time_out_that_zookeeper_does_not_grant_is_reported(direct, caplog):
    async with backend_at(direct, 90_000):
        pass

    assert caplog.messages == [
        "zookeeper.session.timeout.ms is 90000, but ZooKeeper negotiated 60000"
    ]


def test_a_zookeeper_that_comes_back_wiped(own_zookeeper, tmp_path):
    command = serve_command(tmp_path, own_zookeeper.address)
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as broker:
        try:
            assert "ready" in broker.stdout.readline()
            own_zookeeper.kill()
            own_zookeeper.wipe()
            own_zookeeper.start()
            _, stderr = broker.communicate(timeout=PATIENCE_S)
        finally:
            broker.kill()

    assert broker.returncode == 1
    assert "Traceback" not in stderr
    assert "now holds no cluster; restore ZooKeeper's data" in stderr.splitlines()[-1]
    with own_zookeeper.client() as tree:
        assert tree.get_children("/") == ["zookeeper"]


@pytest.mark.trio
async def test_a_zookeeper_that_comes_back_from_an_old_backup(own_zookeeper, tmp_path):
    with pytest.RaisesGroup(
        pytest.RaisesExc(RegistrationRefused, match="has gone back from transaction")
    ):
        async with joined(own_zookeeper.address, 1) as session:
            term = await elected(session)
            shutil.copytree(own_zookeeper.data_dir, tmp_path / "backup")
            for block in range(1, 20):
                await term.commit(ProducerIdsAllocated(1000 * block))
            own_zookeeper.kill()
            own_zookeeper.wipe()
            (tmp_path / "backup").rename(own_zookeeper.data_dir)
            own_zookeeper.start()
            await trio.sleep(PATIENCE_S)


def test_kazoo_is_not_loaded_without_zookeeper():
    program = "import sys, wirebroker.server.process; sys.exit('kazoo' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
