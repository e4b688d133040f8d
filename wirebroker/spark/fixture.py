"""What the pytest fixture `kafka_spark` does. `wirebroker.testing.plugin` declares it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from wirebroker.spark.session import local_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FORMATS = ("avro", "protobuf")


def session_arguments(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The JVM's jars are fixed at its start, so it gets those that any collected test asks for."""
    config = request.config
    arguments: dict[str, Any] = {"config": {}}
    for item in request.session.items:
        for marker in item.iter_markers("kafka_spark"):
            arguments |= {name: True for name in _FORMATS if marker.kwargs.get(name)}
    for line in config.getini("kafka_spark_config"):
        name, equals, value = line.partition("=")
        if not equals:
            raise pytest.UsageError(f"kafka_spark_config takes KEY=VALUE lines, not {line!r}")
        arguments["config"][name.strip()] = value.strip()
    if jars := config.getini("kafka_spark_jars"):
        arguments["jars"] = (config.inipath.parent if config.inipath else config.rootpath) / jars
    return arguments


def session_for_test(
    request: pytest.FixtureRequest, arguments: dict[str, Any]
) -> Iterator[SparkSession]:
    for marker in request.node.iter_markers("kafka_spark"):
        if marker.args or marker.kwargs.keys() - _FORMATS:
            raise pytest.UsageError("pytest.mark.kafka_spark takes avro=True and protobuf=True")
    spark = local_session(**arguments)
    if "kafka" in request.fixturenames:
        request.getfixturevalue("kafka")  # So that the brokers outlive the queries.
    streams = spark._jsparkSession.streams()  # pyspark cannot list the listeners.
    listeners, queries = list(streams.listListeners()), list(streams.active())
    yield spark
    for query in streams.active():
        if query not in queries:
            query.stop()
    for listener in streams.listListeners():
        if listener not in listeners:
            streams.removeListener(listener)
    streams.resetTerminated()  # Or awaitAnyTermination would return at once in the next test.
