import pytest

from compat_tests.harness.brokers import ApacheKafka
from tests.support.witnesses import Librdkafka
from wirebroker.client.client import Client
from wirebroker.client.socket_transport import SocketTransport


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
async def transport(bootstrap):
    async with SocketTransport(bootstrap) as transport:
        yield transport


@pytest.fixture
def ours(transport):
    return Client(transport, timeout_s=30)
