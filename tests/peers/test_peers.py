"""Calls to another broker, over a real socket."""

import pytest

from wirebroker.config.views import Endpoint
from wirebroker.host.real.machine import RealHost
from wirebroker.host.signal import Signal
from wirebroker.peers.peers import Peer, Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.internal import FetchImage
from wirebroker.protocol.messages import describe_cluster

pytestmark = pytest.mark.trio


@pytest.fixture
def peers(broker):
    """As broker 2 would have them, knowing of broker 1 alone."""
    known = {1: Peer(Endpoint("PLAINTEXT", broker.host, broker.port), epoch=1)}
    return Peers(
        RealHost(), 2, "cluster", dispatch=None, find=known.get, changed=Signal(), timeout_ms=30_000
    )


async def test_another_broker_answers_one_call_after_another(peers, broker):
    for _ in range(2):
        (node,) = (await peers.call(1, describe_cluster.Request())).brokers
        assert node.port == broker.port
    peers.close()


async def test_a_broker_that_is_not_registered_is_a_network_error(peers):
    with pytest.raises(ApiError, match="not in the cluster") as refusal:
        await peers.call(3, describe_cluster.Request())
    assert refusal.value.code == ErrorCode.NETWORK_EXCEPTION


async def test_the_brokers_own_apis_are_not_served_by_a_broker_that_is_alone(peers):
    with pytest.raises(ApiError, match="closed the connection"):
        await peers.call(1, FetchImage())
