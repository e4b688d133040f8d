"""The pytest plugin. Every run of pytest imports it, so only the fixture loads the broker."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wirebroker.testing.cluster import Cluster

_CLUSTER = pytest.StashKey["Cluster"]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "kafka(brokers, topics, config, ...): arguments of the `kafka` fixture's Cluster"
    )


@pytest.fixture
def kafka(request: pytest.FixtureRequest) -> Iterator["Cluster"]:
    """A fresh wirebroker.testing.Cluster. `@pytest.mark.kafka(...)` sets its arguments."""
    from wirebroker.testing.cluster import Cluster

    arguments: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("kafka"))):  # The nearest goes last.
        if marker.args:
            raise pytest.UsageError("pytest.mark.kafka takes keywords only, such as brokers=3")
        arguments |= marker.kwargs
    with Cluster(**arguments) as cluster:
        request.node.stash[_CLUSTER] = cluster
        yield cluster
        del request.node.stash[_CLUSTER]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (cluster := item.stash.get(_CLUSTER, None)):
        from wirebroker.testing.report import last_requests

        report.sections.append(("Last Kafka requests", last_requests(cluster)))
    return report
