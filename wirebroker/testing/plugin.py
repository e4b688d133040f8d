"""The pytest plugin. Every run of pytest imports it, so only fixtures load a broker or Spark.

For the same reason it uses nothing newer than pytest 6.2 and pluggy 0.13, the first to run on our
oldest Python: no `Stash`, no `wrapper=True`, and no annotation that is evaluated.
"""

from __future__ import annotations

import argparse
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pluggy import Result
    from pyspark.sql import SparkSession

    from wirebroker.testing.cluster import Cluster

_CLUSTER = "_wirebroker_cluster"  # An attribute of the running test's item.
CHAOS_RUN = "_wirebroker_chaos_run"  # Another, while chaos runs the test.
CHAOS_NOTE = "kafka_chaos"  # The name of a report's user property.
_OWN_KEYWORDS = ("chaos", "ignore_findings")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wirebroker")
    group.addoption(
        "--kafka-chaos",
        type=_count,
        metavar="N",
        help="run each test that uses `kafka` calmly, and then under up to N fault schedules",
    )
    group.addoption(
        "--kafka-chaos-seed",
        type=_seed,
        metavar="SEED",
        help="replay the schedule with this seed; with --kafka-chaos, begin there",
    )
    group.addoption(
        "--kafka-findings",
        action="store_true",
        help="fail a test whose Kafka clients do something that will hurt in production",
    )
    parser.addini("kafka_spark_jars", "a directory of jars for `kafka_spark`, to run offline")
    parser.addini("kafka_spark_config", "Spark settings for it, each KEY=VALUE", type="linelist")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _seed(text: str) -> int:
    if not (seed := _count(text)):
        raise argparse.ArgumentTypeError("seeds count from 1")
    return seed


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kafka(brokers, topics, config, ..., chaos, ignore_findings): arguments of the `kafka` "
        "fixture's Cluster, a number of fault schedules, and codes that --kafka-findings allows",
    )
    config.addinivalue_line(
        "markers", "kafka_spark(avro, protobuf): the `kafka_spark` fixture also loads that library"
    )


def _keywords(item: pytest.Item) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("kafka"))):  # The nearest goes last.
        keywords |= marker.kwargs
    return keywords


def _schedule_count(item: pytest.Item) -> int:
    seed, count = item.config.getoption("kafka_chaos_seed"), item.config.getoption("kafka_chaos")
    if (marked := _keywords(item).get("chaos")) != 0 and seed and count is None:
        return 1
    count = count if marked is None else marked
    return count if type(count) is int and count > 0 else 0  # The fixture says what is wrong.


@pytest.fixture
def kafka(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A fresh wirebroker.testing.Cluster. `@pytest.mark.kafka(...)` sets its arguments."""
    from wirebroker.testing.cluster import Cluster
    from wirebroker.testing.report import check_codes

    if any(marker.args for marker in request.node.iter_markers("kafka")):
        raise pytest.UsageError("pytest.mark.kafka takes keywords only, such as brokers=3")
    keywords = _keywords(request.node)
    if type(count := keywords.get("chaos", 0)) is not int or count < 0:
        raise pytest.UsageError(f"chaos is a number of schedules, such as 20, not {count!r}")
    check_codes(keywords.get("ignore_findings", ()))
    arguments = {name: each for name, each in keywords.items() if name not in _OWN_KEYWORDS}
    run = getattr(request.node, CHAOS_RUN, None)
    if not run and _schedule_count(request.node):
        note = "ran calmly only: chaos needs `kafka` as an argument, not from getfixturevalue."
        request.node.user_properties.append((CHAOS_NOTE, note))
    with run.cluster(arguments) if run else Cluster(**arguments) as cluster:
        setattr(request.node, _CLUSTER, cluster)
        yield cluster
        delattr(request.node, _CLUSTER)


@pytest.fixture(scope="session")
def _kafka_spark_arguments(request: pytest.FixtureRequest) -> dict[str, Any]:
    from wirebroker.spark.fixture import session_arguments

    return session_arguments(request)


@pytest.fixture
def kafka_spark(
    request: pytest.FixtureRequest, _kafka_spark_arguments: dict[str, Any]
) -> Iterator[SparkSession]:
    """One local SparkSession for all tests, with the Kafka connector.

    The streaming queries that a test starts are stopped after it, and its listeners removed.
    """
    from wirebroker.spark.fixture import session_for_test

    yield from session_for_test(request, _kafka_spark_arguments)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if "kafka" not in getattr(item, "fixturenames", ()):
        return None
    if run := getattr(item, CHAOS_RUN, None):
        run.execute(nextitem)
        return True
    if not (count := _schedule_count(item)):
        return None

    from wirebroker.testing.chaos import run_under_chaos

    seed = item.config.getoption("kafka_chaos_seed")
    run_under_chaos(item, nextitem, seed, count, _keywords(item))
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Result[pytest.TestReport], None]:
    outcome = yield
    if not (cluster := getattr(item, _CLUSTER, None)):
        return
    from wirebroker.testing.report import add_sections, fail_on_findings

    report = outcome.get_result()
    if call.when == "call" and report.passed and item.config.getoption("kafka_findings"):
        fail_on_findings(report, cluster, _keywords(item).get("ignore_findings", ()))
    if run := getattr(item, CHAOS_RUN, None):
        run.on_report(report)
    if report.failed:
        add_sections(report, cluster)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    notes = [
        f"{report.nodeid}: {text}"
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "call"
        for name, text in report.user_properties
        if name == CHAOS_NOTE
    ]
    if notes:
        terminalreporter.section("Kafka chaos")
        for note in notes:
            terminalreporter.line(note)
