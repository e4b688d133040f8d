"""Real brokers, each a process of its own, and raw clients of them."""

from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from compat_tests.harness.brokers import ApacheKafka, Wirebroker
from tests.support.client import Client
from tests.support.witnesses import Librdkafka

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Shared, so a test picks names of its own."""
    overrides = {"group.min.session.timeout.ms": 10}
    with Wirebroker(tmp_path_factory.mktemp("shared-broker"), overrides) as shared:
        yield shared


@pytest.fixture(scope="session")
def bootstrap(request, tmp_path_factory):
    """The tests that share a broker follow `--broker` and `--bootstrap`."""
    if given := request.config.getoption("bootstrap"):
        yield given
    elif request.config.getoption("broker") == "kafka":
        with ApacheKafka(tmp_path_factory.mktemp("kafka")) as kafka:
            yield kafka.bootstrap_servers
    else:
        yield request.getfixturevalue("broker").bootstrap_servers


@pytest.fixture(scope="session")
def witness(bootstrap):
    return Librdkafka(bootstrap)


@pytest.fixture
def client(broker):
    with Client(broker) as connected:
        yield connected


@pytest.fixture
def start_broker(tmp_path_factory):
    """For a test that restarts its broker, or needs settings of its own."""
    with ExitStack() as running:
        yield lambda overrides=None: running.enter_context(
            Wirebroker(tmp_path_factory.mktemp("broker"), overrides)
        )
