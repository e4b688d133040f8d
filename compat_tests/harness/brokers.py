"""wirebroker and Apache Kafka as child processes, behind one interface."""

import os
import re
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import javaproperties

from compat_tests.harness.toolchains import java_command, kafka_tool

_START_TIMEOUT_S = 120
_STOP_TIMEOUT_S = 60
_TRACEBACK = "Traceback (most recent call last)"


class BrokerFailure(AssertionError):
    """The broker did not start, did not stop cleanly, or met an exception it did not expect."""


class BrokerProcess(ABC):
    """A single node, with id 1. Started again, it keeps its port and its data.

    `directory` holds all that the broker writes: partitions in `log_dir`, its output beside that.
    `overrides` may be changed between runs. Of KAFKA_ variables it sees only those in `variables`.
    """

    node_id = 1
    brokers = 1
    _clean_statuses: tuple[int, ...]

    def __init__(self, directory: Path, overrides: Mapping[str, object] | None = None) -> None:
        self.directory = Path(directory)
        self.overrides = dict(overrides or {})
        self.variables: dict[str, str] = {}
        self.log_dir = self.directory / "data"
        self.host = "127.0.0.1"
        self.port = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._earlier_output = ""

    @property
    def bootstrap_servers(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def addresses(self) -> dict[int, tuple[str, int]]:
        """Where each broker listens, by its id."""
        return {self.node_id + step: (self.host, self.port + step) for step in range(self.brokers)}

    def share_of(self, directory: Path, node_id: int) -> Path:
        """Where that broker keeps its partitions, for an entry of log.dirs such as `log_dir`."""
        return directory / f"broker-{node_id}" if self.brokers > 1 else directory

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the broker is not running")
        return self._process.pid

    def start(self) -> Self:
        """Return once the broker says that it can serve."""
        if self._process is not None:
            raise RuntimeError("the broker is already running")
        self.directory.mkdir(parents=True, exist_ok=True)
        command = self._prepare()
        environment = without_kafka_variables(os.environ) | self.variables
        self._earlier_output = self.output()
        with (
            (self.directory / "stdout.txt").open("wb") as stdout,
            (self.directory / "stderr.txt").open("wb") as stderr,
        ):
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment
            )
        try:
            self._await_ready(process)
        except BaseException:
            process.kill()
            process.wait()
            raise
        self._process = process
        return self

    def stop(self) -> None:
        """Send SIGTERM and insist on a clean exit. Does nothing to a broker already stopped."""
        process, self._process = self._process, None
        if process is None:
            return
        self._check_still_alive(process)
        process.terminate()
        try:
            status = process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise self._failure(f"was still running {_STOP_TIMEOUT_S} s after SIGTERM") from None
        if status not in self._clean_statuses:
            raise self._failure(f"exited with status {status} after SIGTERM")
        self._check_output()

    def kill(self) -> None:
        """Send SIGKILL. Does nothing to a broker already stopped."""
        process, self._process = self._process, None
        if process is None:
            return
        self._check_still_alive(process)
        process.kill()
        process.wait()
        self._check_output()

    def output(self) -> str:
        """All that the broker has printed, over all its runs."""
        return self._earlier_output + self._printed("stdout") + self._printed("stderr")

    def __enter__(self) -> Self:
        return self if self._process else self.start()

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Set up what a run needs, and return its command."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def _await_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._is_ready():
            if process.poll() is not None:
                raise self._failure(f"exited with status {process.returncode} while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_TIMEOUT_S} s")
            time.sleep(0.01)

    def _check_still_alive(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is not None:
            raise self._failure(f"had exited by itself, with status {process.returncode}")

    def _check_output(self) -> None:
        stderr = self._printed("stderr")
        if _TRACEBACK in stderr:
            # From the line before the first traceback, which says what the broker was doing.
            lines = stderr.splitlines()
            first = next(number for number, line in enumerate(lines) if _TRACEBACK in line)
            excerpt = "\n".join(lines[max(first - 1, 0) :][:120])
            raise BrokerFailure(f"the broker in {self.directory} logged a traceback:\n{excerpt}")

    def _settings(self) -> dict[str, str]:
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in self.overrides.items()
        }

    def _printed(self, stream: str) -> str:
        path = self.directory / f"{stream}.txt"
        return path.read_text("utf-8", "replace") if path.exists() else ""

    def _failure(self, what: str) -> BrokerFailure:
        return BrokerFailure(f"the broker in {self.directory} {what}:\n{self.output()[-8000:]}")


class Wirebroker(BrokerProcess):
    """With `brokers`, a whole cluster in one process. `host` and `port` are then broker 1's."""

    _clean_statuses = (0,)

    def __init__(
        self, directory: Path, overrides: Mapping[str, object] | None = None, brokers: int = 1
    ) -> None:
        super().__init__(directory, overrides)
        self.brokers = brokers

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{self.host}:{self.port + step}" for step in range(self.brokers))

    def _prepare(self) -> list[str]:
        command = [sys.executable, "-m", "wirebroker", "serve"]
        command += ["--port", str(self.port), "--data-dir", str(self.log_dir)]
        command += ["--brokers", str(self.brokers)]
        for key, value in self._settings().items():
            command += ["--override", f"{key}={value}"]
        return command

    def _is_ready(self) -> bool:
        ready = re.search(
            r"^wirebroker ready on ([^,]+):(\d+)(,.*)?\n", self._printed("stdout"), re.M
        )
        if ready:
            self.host, self.port = ready[1], int(ready[2])
        return ready is not None


class ApacheKafka(BrokerProcess):
    """One KRaft node that is its own controller, unless the overrides give it another."""

    _clean_statuses = (0, 143)  # A JVM reports SIGTERM even when its shutdown hooks succeed.
    controller_port = 0

    def _prepare(self) -> list[str]:
        if not self.controller_port:
            spare_port, self.controller_port = free_ports(2)
            self.port = self.port or spare_port
        controller = f"{self.host}:{self.controller_port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": str(self.node_id),
            "log.dirs": str(self.log_dir),
            "listeners": f"PLAINTEXT://{self.bootstrap_servers},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"{self.node_id}@{controller}",
            # Started after a kill, the node waits for its former session to end.
            "broker.heartbeat.interval.ms": "500",
            "broker.session.timeout.ms": "4000",
            "group.initial.rebalance.delay.ms": "0",
            "offsets.topic.replication.factor": "1",
            "share.coordinator.state.topic.min.isr": "1",
            "share.coordinator.state.topic.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "transaction.state.log.replication.factor": "1",
            **self._settings(),
        }
        properties = self.directory / "server.properties"
        properties.write_text(javaproperties.dumps(settings))
        if not Path(settings["log.dirs"].split(",")[0], "meta.properties").exists():
            kafka_tool("storage", "format", "-t", "Y29tcGF0LXRlc3RzLWlkMA", "-c", properties)
        options = ["-Xmx1g", "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"]
        return [*java_command("kafka.Kafka", options=options), str(properties)]

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self._printed("stderr")


BROKERS: Mapping[str, type[BrokerProcess]] = {"wirebroker": Wirebroker, "kafka": ApacheKafka}


def without_kafka_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """A broker would take them for settings."""
    return {
        name: text
        for name, text in environ.items()
        if not name.startswith("KAFKA_") and name != "CLUSTER_ID"
    }


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]
