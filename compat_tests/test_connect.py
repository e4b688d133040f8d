"""A Kafka Connect worker in distributed mode, which keeps all that it knows in the broker."""

import json
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.records import values
from compat_tests.harness.applications import application
from compat_tests.harness.waiting import settled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PATIENCE_S = 300  # A JVM can take minutes to start on a busy machine.


@pytest.fixture(scope="module")
def broker(new_broker):
    return new_broker().start()


@pytest.fixture
def bootstrap(broker):
    return broker.bootstrap_servers


class Worker:
    def __init__(self, bootstrap, directory):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._port = spare.getsockname()[1]
        self._directory, name = directory, unique("connect")
        self._settings = {
            "bootstrap.servers": bootstrap,
            "group.id": name,
            "listeners": f"http://127.0.0.1:{self._port}",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
            "offset.flush.interval.ms": 200,
            "plugin.discovery": "service_load",  # Scanning every jar takes many seconds.
            "scheduled.rebalance.max.delay.ms": 0,
        }
        for store in ("config", "offset", "status"):
            self._settings[f"{store}.storage.topic"] = f"{name}-{store}"
            self._settings[f"{store}.storage.replication.factor"] = 1

    def run(self):
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        return application(main_class, self._directory, self._settings)

    def ask(self, method, path, body=None):
        """None until the worker is able to answer."""
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self._port, 60)) as http:
            text = None if body is None else json.dumps(body)
            http.request(method, path, text, {"Content-Type": "application/json"})
            reply = http.getresponse()
            return json.load(reply) if reply.status < 300 else None

    def await_health(self):
        settled(lambda: self.ask("GET", "/health"), patience_s=PATIENCE_S)

    def await_lines_stored(self, count):
        def stored():
            found = self.ask("GET", "/connectors/lines/offsets") or {"offsets": []}
            return [each["offset"]["lines"] for each in found["offsets"]]

        settled(stored, lambda counts: counts == [count], patience_s=PATIENCE_S)


def test_a_connector_resumes_where_it_was_after_a_restart(broker, witness, tmp_path):
    topic, source = witness.new_topic(), tmp_path / "lines.txt"
    source.write_text("one\ntwo\n")
    worker = Worker(broker.bootstrap_servers, tmp_path / "worker")
    connector = {"connector.class": "LineSource", "file": str(source), "topic": topic}
    with worker.run() as process:
        worker.await_health()
        assert worker.ask("PUT", "/connectors/lines/config", connector)["name"] == "lines"
        worker.await_lines_stored(2)
        process.terminate()
        process.wait(PATIENCE_S)

    broker.kill()
    broker.start()
    source.write_text("one\ntwo\nthree\n")

    with worker.run():
        worker.await_health()
        worker.await_lines_stored(3)
        assert values(witness.read(topic, 3)) == [b"one", b"two", b"three"]
        status = settled(lambda: worker.ask("GET", "/connectors/lines/status"))
        assert [task["state"] for task in status["tasks"]] == ["RUNNING"]
