"""The broker that tests share, brokers of their own, and the clients that reach them."""

from contextlib import ExitStack

import pytest

from compat_tests.clients.catalog import CONFLUENT_KAFKA
from compat_tests.clients.client import Client, Witness
from compat_tests.clients.driver import Driver
from compat_tests.harness.clusters import cluster_of
from compat_tests.harness.toolchains import kafka_tool

# Tests pass without these, as they must under --bootstrap, but wait longer for the timers.
QUICK_TIMERS = {
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
}
DEFAULT_MIN_SESSION_TIMEOUT_MS = 6000


def pytest_addoption(parser):
    parser.getgroup("wirebroker").addoption(
        "--brokers",
        type=int,
        choices=range(1, 6),
        default=1,
        metavar="N",
        help="run compat_tests on a cluster of N, with up to three replicas (default: 1)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster_sample: also run on three brokers by `make test`")
    if config.getoption("bootstrap") and config.getoption("brokers") > 1:
        raise pytest.UsageError("--bootstrap names a cluster that is running: remove --brokers")


def pytest_collection_modifyitems(config, items):
    if config.getoption("bootstrap"):
        left_out = [item for item in items if "new_broker" in getattr(item, "fixturenames", ())]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def bootstrap(pytestconfig, tmp_path_factory):
    """The address of the broker that tests share. A module may override it with its own."""
    if given := pytestconfig.getoption("bootstrap"):
        yield given
        return
    kind, count = pytestconfig.getoption("broker"), pytestconfig.getoption("brokers")
    with cluster_of(kind, count, tmp_path_factory.mktemp("shared-broker"), QUICK_TIMERS) as broker:
        yield broker.bootstrap_servers


@pytest.fixture(scope="module")
def new_broker(pytestconfig, tmp_path_factory):
    """Makes a broker, not yet started, that its module may stop and kill. Not under --bootstrap.

    With --brokers, or a count of the test's own, it is a cluster that stops and starts as one.
    """
    kind, usual_count = pytestconfig.getoption("broker"), pytestconfig.getoption("brokers")
    with ExitStack() as made:

        def make(overrides=None, brokers=usual_count):
            settings = {**QUICK_TIMERS, **(overrides or {})}
            broker = cluster_of(kind, brokers, tmp_path_factory.mktemp("broker"), settings)
            made.callback(broker.stop)
            return broker

        yield make


@pytest.fixture
def short_session_timeout_ms(pytestconfig):
    return DEFAULT_MIN_SESSION_TIMEOUT_MS if pytestconfig.getoption("bootstrap") else 2000


@pytest.fixture(scope="session")
def driver_of():
    """Gives a library's driver for a role, started when first needed and kept for the session."""
    running = {}

    def get(library, role="under test"):
        key = library.name, role
        if key not in running or not running[key].alive:
            running[key] = Driver(library)
        return running[key]

    yield get
    for driver in running.values():
        driver.close()


@pytest.fixture
def client(library, driver_of, bootstrap):
    """The library under test, as chosen by `each_library`."""
    with Client(driver_of(library), bootstrap) as client:
        yield client


@pytest.fixture
def witness(driver_of, bootstrap):
    with Witness(driver_of(CONFLUENT_KAFKA, "witness"), bootstrap) as witness:
        yield witness


@pytest.fixture
def tool(bootstrap):
    """Runs one of Kafka's command-line tools on the shared broker, and gives what it printed."""

    def tool(name, *args, stdin=""):
        return kafka_tool(name, "--bootstrap-server", bootstrap, *args, stdin=stdin).stdout

    return tool


@pytest.fixture
def with_kafka(bootstrap):
    """Points a Spark reader or writer at the broker."""

    def with_kafka(builder, **options):
        return builder.format("kafka").options(**{"kafka.bootstrap.servers": bootstrap, **options})

    return with_kafka
