"""`--ephemeral`, `--log-requests`, and the warning about a wrong advertised address."""

import socket

import pytest

from compat_tests.harness.waiting import settled
from tests.cli.test_serve import refusal, serving
from tests.support.batches import batch
from tests.support.client import Client
from tests.testing.clients import producer_of, send

pytestmark = pytest.mark.slow


def test_an_ephemeral_broker_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving("--port", 0, "--ephemeral", cwd=tmp_path) as broker, Client(broker) as client:
        assert client.produce(client.create_topic("t"), batch(b"a")).error_code == 0
        assert list(tmp_path.glob("wirebroker-*/t-0"))
        broker.process.terminate()
        assert broker.process.wait() == 0
    assert list(tmp_path.iterdir()) == []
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
        idle, stuck = producer_of(sound), producer_of(wrong)
        idle.list_topics(timeout=10)
        stuck.produce("t", b"a")
        settled(lambda: "has not come back" in wrong.output())
        stuck.purge()
    assert (
        f"sent to 127.0.0.1:{port}, while this broker listens on port {wrong.port}"
        in wrong.output()
    )
    assert "set advertised.listeners" in wrong.output()
    assert send(idle, "t", b"a") is None
    assert "has not come back" not in sound.output()
