"""The pipeline's commands as child processes, and topics as a plain consumer sees them."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from compat_tests.harness.spark import SPARK_ENVIRONMENT

ROOT = Path(__file__).parents[2]
PATIENCE_S = 400


class Job:
    """In a process group of its own, which its JVM shares."""

    def __init__(self, *arguments, program=(sys.executable, "-m", "spark_examples.weblogs"), **env):
        self._output = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=ROOT,
            env={**os.environ, **SPARK_ENVIRONMENT, **env},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def finish(self, status=0):
        try:
            assert self.process.wait(PATIENCE_S) == status, self.output
        finally:
            self.__exit__()
        return self.output

    def interrupt(self, status=0):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.finish(status)

    def require_running(self):
        assert self.process.poll() is None, self.output

    def kill(self):
        self.require_running()
        self.__exit__()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def at(topics):
    return "--bootstrap-servers", topics.bootstrap_servers, "--name", topics.name


def records(topics, topic, partition=0, isolation="read_committed"):
    settings = {
        "bootstrap.servers": topics.bootstrap_servers,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": isolation,
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
        "log_level": 0,
    }
    found = []
    with closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        while not (message := consumer.poll(60)).error():
            found.append(message)
    assert message.error().code() == KafkaError._PARTITION_EOF
    return found
