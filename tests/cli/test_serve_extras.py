"""`--ephemeral`, `--log-requests`, and the warning about a wrong advertised address."""

import signal
import socket

import pytest

from compat_tests.harness.waiting import settled
from tests.cli.test_serve import refusal, serving
from tests.support.batches import batch, values_in
from tests.support.client import Client
from tests.testing.clients import producer_of, send
from wirebroker.protocol.messages import delete_topics, metadata
from wirebroker.testing import Cluster

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_ephemeral_broker_leaves_nothing(tmp_path, monkeypatch, request, number):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous))
    monkeypatch.setenv(
        "KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://localhost:1"
    )  # --port still holds.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving("--port", 0, "--ephemeral", cwd=tmp_path) as broker, Client(broker) as client:
        assert client.produce(client.create_topic("t"), batch(b"a")).error_code == 0
        assert list(tmp_path.glob("wirebroker-*/t-0"))
        assert broker.port != 1
        broker.process.send_signal(number)
        assert broker.process.wait() == 0
    assert list(tmp_path.iterdir()) == []
    monkeypatch.delenv("KAFKA_ADVERTISED_LISTENERS")
    assert "takes no --data-dir" in refusal("--ephemeral", "--data-dir", tmp_path)


def test_each_request_is_logged_in_one_line_whatever_its_client_is_called(tmp_path):
    with serving("--port", 0, "--data-dir", tmp_path, "--log-requests") as broker:
        with Client(broker, "two\nlines") as client:
            client.produce("absent", batch(b"a"))
        broker.process.terminate()
        (line,) = (line for line in broker.process.stderr if "client=" in line)
    expected = r"client='two\nlines' Produce v11 topics='absent' error=UNKNOWN_TOPIC_OR_PARTITION"
    assert expected in line
    assert line.endswith(" ms\n")


def test_only_a_client_that_was_sent_to_a_wrong_port_is_reported(start_broker):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        sound = start_broker()
        wrong = start_broker({"advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}"})
        idle = producer_of(sound)
        idle.list_topics(timeout=10)

        def try_again():
            """With a new producer, since librdkafka sometimes stops bootstrapping again."""
            stuck = producer_of(wrong)
            stuck.produce("t", b"a")
            assert stuck.flush(0.5) == 1
            stuck.purge()
            return "has not come back" in wrong.output()

        settled(try_again)
    assert (
        f"sent to 127.0.0.1:{port}, while this broker listens on port {wrong.port}"
        in wrong.output()
    )
    assert "set advertised.listeners" in wrong.output()
    assert send(idle, "t", b"a") is None
    assert "has not come back" not in sound.output()


SEED = """
settings:
  auto.create.topics.enable: false
topics:
  orders:
    partitions: 2
    records_from: orders.jsonl
"""


def test_a_seed_is_there_at_the_ready_line_and_is_applied_only_once(tmp_path, monkeypatch):
    (tmp_path / "seed.yaml").write_text(SEED)
    (tmp_path / "orders.jsonl").write_text('{"value": "a", "partition": 1}\n')
    monkeypatch.setenv("KAFKA_CREATE_TOPICS", "listed:3:1")
    found = []
    for _ in range(2):
        with (
            serving("--port", 0, "--seed", "seed.yaml", cwd=tmp_path) as broker,
            Client(broker) as client,
        ):
            topics = client.call(metadata.Request(None)).topics
            found.append({topic.name: len(topic.partitions) for topic in topics})
            found.append(values_in(client.fetch("orders", partition=1).records))
            assert (
                client.call(metadata.Request([metadata.MetadataRequestTopic(name="new")]))
                .topics[0]
                .error_code
            )
            client.call(delete_topics.Request(topic_names=["orders", "listed"]), 5)
    assert found == [{"orders": 2, "listed": 3}, {0: b"a"}, {"listed": 3}, {}]
    with Cluster(seed=tmp_path / "seed.yaml") as cluster:
        cluster.delete_topic("orders")
        cluster.reset()
        assert [(record.partition, record.value) for record in cluster.read("orders")] == [
            (1, b"a")
        ]


def test_a_seed_that_the_cluster_cannot_hold_stops_the_start_at_its_line(tmp_path):
    (tmp_path / "seed.yaml").write_text("topics:\n  wide:\n    replication_factor: 3\n")
    line = refusal("--port", 0, "--ephemeral", "--seed", tmp_path / "seed.yaml")
    assert "seed.yaml, line 2" in line
    assert "lenient.replication" in line
