"""Spark for tests: its Kafka connector, fetched once; a quick session; and a real cluster."""

import json
import os
import shlex
import signal
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pytest

from compat_tests.harness.brokers import free_ports
from compat_tests.harness.toolchains import QUICK_JVM, built_once, require, run
from compat_tests.harness.waiting import settled
from spark_examples.connector import (
    connector_coordinates,
    find_connector,
    local_session,
    spark_home,
)
from wirebroker.spark.installation import AVRO, KAFKA, PROTOBUF

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SPARK_ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SUBMIT_OPTS": shlex.join(QUICK_JVM)}

_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>wirebroker</groupId><artifactId>spark-connector</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>"""
_DEPENDENCY = """<dependency>
  <groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
</dependency>"""


def connector_jars(home: Path | None = None) -> Path:
    """The connector for the installed pyspark or another, and those of its needs that it lacks.

    With spark-avro and spark-protobuf, since whichever test starts a process's JVM fixes its jars.
    """
    require("java")
    group, artifact, version = connector_coordinates(home or spark_home()).split(":")
    token_provider = artifact.replace("spark-sql", "spark-token-provider")

    formats = [artifact.replace(KAFKA.artifact, each.artifact) for each in (AVRO, PROTOBUF)]

    def fetch(into: Path) -> None:
        listed = (_DEPENDENCY.format(group, each, version) for each in [artifact, *formats])
        (into / "pom.xml").write_text(_POM.format("".join(listed)))
        names = [artifact, token_provider, "kafka-clients", "commons-pool2", *formats]
        wanted = f"-DincludeArtifactIds={','.join(names)}"
        goal = ["dependency:copy-dependencies", wanted, f"-DoutputDirectory={into}"]
        run([require("mvn"), "--quiet", "--batch-mode", *goal], cwd=into)

    return built_once(f"{artifact}-{version}-formats", [], fetch)


def older_pyspark(version: str) -> Path:
    """A directory for PYTHONPATH, which puts that pyspark before the installed one."""

    def install(into: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(into)]
        run([*pip, f"pyspark=={version}"], timeout_s=900)

    return built_once(f"pyspark-{version}", [], install)


@contextmanager
def quick_session() -> Iterator["SparkSession"]:
    """A process has one JVM, whose jars are its first session's. So each has the connector."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SPARK_ENVIRONMENT.items():
            patch.setenv(name, value)
        settings = {**find_connector(connector_jars()), "spark.sql.shuffle.partitions": "1"}
        session = local_session("tests", settings)
    with session:
        yield session


class StandaloneCluster:
    """A master, and two workers of one core each."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._port, self._status_port = free_ports(2)
        self.url = f"spark://127.0.0.1:{self._port}"
        self._running = ExitStack()

    def status(self) -> Any:
        """The master's own account of its workers and applications, or None before it has one."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError, ValueError):
            return json.load(direct.open(f"http://127.0.0.1:{self._status_port}/json/", timeout=30))
        return None

    def executor_logs(self, worker: int) -> str:
        return "".join(
            log.read_text() for log in self._directory.glob(f"worker-{worker}/*/*/stderr")
        )

    def __enter__(self) -> Self:
        with ExitStack() as running:
            ports = "--port", str(self._port), "--webui-port", str(self._status_port)
            running.enter_context(self._daemon("master", "master.Master", *ports))
            settled(self.status, patience_s=120)
            for name in ("worker-1", "worker-2"):
                size = "--cores", "1", "--memory", "1g", "--webui-port", "0"
                where = "--work-dir", str(self._directory / name), self.url
                running.enter_context(self._daemon(name, "worker.Worker", *size, *where))
            settled(self.status, lambda now: now and now["aliveworkers"] == 2, patience_s=120)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()

    @contextmanager
    def _daemon(self, name: str, main_class: str, *arguments: str) -> Iterator[None]:
        require("java")
        self._directory.mkdir(parents=True, exist_ok=True)
        environment = {
            **os.environ,
            **SPARK_ENVIRONMENT,
            "SPARK_HOME": str(spark_home()),
            # The launcher takes this from a layout that pip's Spark lacks.
            "SPARK_SCALA_VERSION": connector_coordinates(spark_home()).split(":")[1][-4:],
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "JAVA_TOOL_OPTIONS": shlex.join(QUICK_JVM),  # Executors inherit it.
        }
        command = [str(spark_home() / "bin/spark-class"), f"org.apache.spark.deploy.{main_class}"]
        with (self._directory / f"{name}.txt").open("wb") as output:
            process = subprocess.Popen(
                [*command, "--host", "127.0.0.1", *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With a worker go its executors.
            process.wait()
