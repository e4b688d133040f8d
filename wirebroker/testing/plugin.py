"""The pytest plugin. Every run of pytest imports it, so only the fixture loads the broker.

For the same reason it uses nothing newer than pytest 6.2 and pluggy 0.13, the first to run on our
oldest Python: no `Stash`, no `wrapper=True`, and no annotation that is evaluated.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from wirebroker.testing.cluster import Cluster

_CLUSTER = "_wirebroker_cluster"  # An attribute of the running test's item.


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "kafka(brokers, topics, config, ...): arguments of the `kafka` fixture's Cluster"
    )


@pytest.fixture
def kafka(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A fresh wirebroker.testing.Cluster. `@pytest.mark.kafka(...)` sets its arguments."""
    from wirebroker.testing.cluster import Cluster

    arguments: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("kafka"))):  # The nearest goes last.
        if marker.args:
            raise pytest.UsageError("pytest.mark.kafka takes keywords only, such as brokers=3")
        arguments |= marker.kwargs
    with Cluster(**arguments) as cluster:
        setattr(request.node, _CLUSTER, cluster)
        yield cluster
        delattr(request.node, _CLUSTER)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, Result[pytest.TestReport], None]:
    outcome = yield
    if (cluster := getattr(item, _CLUSTER, None)) and (report := outcome.get_result()).failed:
        from wirebroker.testing.report import last_requests

        report.sections.append(("Last Kafka requests", last_requests(cluster)))
