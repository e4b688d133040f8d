import pytest

from wirebroker.client.client import Client
from wirebroker.client.socket_transport import SocketTransport


@pytest.fixture
async def transport(bootstrap):
    async with SocketTransport(bootstrap) as transport:
        yield transport


@pytest.fixture
def ours(transport):
    return Client(transport, timeout_s=30)
