"""`wirebroker serve --brokers N`: a whole cluster in one process, from start to start."""

import re
import shutil
from contextlib import ExitStack

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.proxy_row import listeners_in_a_row
from compat_tests.harness.waiting import assert_becomes, settled
from tests.cli.test_serve import refusal
from tests.support.three_brokers import (
    await_full_isr,
    client_of,
    create,
    move,
    partitions,
    read,
    segments,
    write,
)
from wirebroker.protocol.messages import describe_cluster, metadata, unregister_broker

pytestmark = pytest.mark.slow

REPLICATED = {"min.insync.replicas": 2}
ON_EACH = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]


@pytest.fixture
def cluster(tmp_path):
    with Wirebroker(tmp_path, REPLICATED, brokers=3) as cluster:
        yield cluster


def fill(cluster, assignment=ON_EACH):
    """A topic, and what each of its partitions holds."""
    topic = create(cluster, assignment)
    held = [[b"first of %d" % n, b"second of %d" % n] for n in range(len(assignment))]
    for partition, values in enumerate(held):
        write(cluster, topic, values, partition)
    return topic, held


def contents(cluster, topic):
    return [read(cluster, topic, each.partition_index) for each in partitions(cluster, topic)]


def listed(cluster, node_id):
    with client_of(cluster, node_id) as client:
        return {node.node_id: node.port for node in client.call(metadata.Request([])).brokers}


def files_in(directory):
    return {path: path.read_bytes() for path in directory.glob("**/*.log")}


def refused(directory, count, *flags):
    return refusal("--port", 0, "--data-dir", directory, "--brokers", count, *flags)


def test_the_ready_line_lists_consecutive_ports_and_each_serves_at_once(cluster):
    ports = {node_id: cluster.port + node_id - 1 for node_id in (1, 2, 3)}

    assert [listed(cluster, node_id) for node_id in ports] == [ports] * 3
    addresses = ",".join(f"localhost:{port}" for port in ports.values())
    assert (cluster.directory / "stdout.txt").read_text() == f"wirebroker ready on {addresses}\n"


def test_each_broker_keeps_its_logs_in_a_directory_of_its_own(cluster):
    topic, _ = fill(cluster, [[1], [2], [3]])

    found = sorted(str(p.relative_to(cluster.log_dir)) for p in cluster.log_dir.glob("**/topic-*"))

    assert found == [f"broker-{n + 1}/{topic}-{n}" for n in range(3)]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_after_a_restart_on_the_port_given_every_record_is_there_at_once(cluster, end):
    (topic, held), port = fill(cluster), cluster.port

    getattr(cluster, end)()
    cluster.start()

    assert listed(cluster, 2) == {1: port, 2: port + 1, 3: port + 2}
    assert contents(cluster, topic) == held
    for partition in range(3):
        write(cluster, topic, [b"after"], partition)
    assert contents(cluster, topic) == [[*values, b"after"] for values in held]


def test_a_broker_is_added_empty_and_takes_replicas(cluster):
    topic, held = fill(cluster)
    cluster.stop()

    cluster.brokers, cluster.port = 4, 0
    cluster.start()

    assert "Broker 4 is new" in cluster.output()
    assert [each.replica_nodes for each in partitions(cluster, topic)] == ON_EACH
    move(cluster, topic, [4])
    assert_becomes(lambda: {partitions(cluster, topic, n)[0].leader_id for n in (1, 4)}, {4})
    for news in ("Being reassigned", "Broker 4 now leads", "Reassignment has ended"):
        assert f"{news}: {topic}-0\n" in cluster.output()
    assert "Unclean leader election" not in cluster.output()
    assert contents(cluster, topic) == held


def test_a_broker_is_left_out_only_once_it_holds_nothing(cluster):
    topic, held = fill(cluster, [[3]])
    cluster.stop()

    line = refused(cluster.log_dir, 2)
    assert "leaves out broker 3, which holds 1 replicas; use --brokers 3" in line

    cluster.start()
    move(cluster, topic, [1, 2])
    assert_becomes(lambda: partitions(cluster, topic)[0].replica_nodes, [1, 2])
    cluster.stop()
    cluster.brokers = 2
    cluster.start()

    assert "Broker 3 holds no replica and is left out" in cluster.output()
    assert "until `kafka-cluster unregister --id 3`" in cluster.output()
    assert list(listed(cluster, 1)) == [1, 2]
    assert contents(cluster, topic) == held

    with client_of(cluster, 1) as client:
        assert client.call(unregister_broker.Request(3)).error_code == 0
    cluster.kill()
    with client_of(cluster.start(), 2) as client:
        assert len(client.call(describe_cluster.Request(include_fenced_brokers=True)).brokers) == 2


@pytest.mark.parametrize(
    ("had", "asked", "remedy"),
    [(1, 3, "holds one broker; leave out --brokers"), (3, 1, "holds 3 brokers; use --brokers 3")],
)
def test_one_brokers_directory_and_a_clusters_are_not_confused(tmp_path, had, asked, remedy):
    with Wirebroker(tmp_path, brokers=had) as cluster:
        topic, held = fill(cluster, [[1]])
    before = files_in(cluster.log_dir)

    assert remedy in refused(cluster.log_dir, asked)

    assert files_in(cluster.log_dir) == before
    with cluster:
        assert contents(cluster, topic) == held


@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_second_process_on_the_directory_is_refused(cluster, count):
    topic, held = fill(cluster)

    line = refused(cluster.log_dir, count)

    assert re.search(f"another (broker|process) is using {re.escape(str(cluster.log_dir))}", line)
    assert contents(cluster, topic) == held


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--override zookeeper.connect=127.0.0.1:1", "remove zookeeper.connect"),
        ("--override node.id=7", "remove node.id or broker.id"),
        ("--override broker.id=7", "remove node.id or broker.id"),
        ("--port 65534", "would exceed 65535: start at 65533 or lower"),
        ("--port 0 --override advertised.listeners=PLAINTEXT://localhost:65535", "would exceed"),
        ("--override replica.selector.class=com.example.Nearest", "RackAwareReplicaSelector"),
        (
            "--override listeners=PLAINTEXT://localhost:29092,OTHER://localhost:29094 "
            "--override listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OTHER:PLAINTEXT",
            "those from 29092 and from 29094 would overlap",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_made(tmp_path, flags, complaint):
    assert complaint in refusal("--brokers", 3, "--data-dir", tmp_path / "unused", *flags.split())
    assert not (tmp_path / "unused").exists()


def test_a_busy_port_in_the_row_is_named(tmp_path):
    with ExitStack() as held:
        first, second, last = map(held.enter_context, listeners_in_a_row(3))
        port = first.getsockname()[1]
        first.close()
        second.close()
        line = refusal("--brokers", 3, "--port", port, "--data-dir", tmp_path / "unused")
        assert f"localhost:{last.getsockname()[1]}: the port is in use" in line
    assert f"3 consecutive ports from {port}" in line
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize("victim", ["the controller", "another"])
def test_the_others_go_on_when_one_brokers_directory_is_removed(cluster, victim):
    topic, held = fill(cluster)
    with client_of(cluster, 1) as client:
        controller = client.call(metadata.Request([])).controller_id
    gone = controller if victim == "the controller" else controller % 3 + 1
    survivors = sorted({1, 2, 3} - {gone})

    cluster.share_of(cluster.log_dir, gone).rename(cluster.directory / "removed")

    for node_id in survivors:
        assert_becomes(lambda node_id=node_id: sorted(listed(cluster, node_id)), survivors)
    settled(cluster.output, re.compile(rf"the other brokers keep running: .*broker-{gone}").search)
    for partition in range(3):
        write(cluster, topic, [b"after"], partition)
    assert contents(cluster, topic) == [[*values, b"after"] for values in held]
    assert partitions(cluster, create(cluster, [survivors]))[0].isr_nodes == survivors


@pytest.mark.parametrize(("end", "gone"), [("stop", 1), ("kill", 2)])
def test_a_directory_removed_between_runs_is_copied_again(cluster, end, gone):
    topic, held = fill(cluster)
    getattr(cluster, end)()

    shutil.rmtree(cluster.share_of(cluster.log_dir, gone))
    cluster.start()

    assert "The directory of 3 replicas is gone; they are replicated again" in cluster.output()
    await_full_isr(cluster, topic)
    assert contents(cluster, topic) == held
    for partition in range(3):
        original = segments(cluster, 3, topic, partition)
        assert segments(cluster, gone, topic, partition) == original != b""
