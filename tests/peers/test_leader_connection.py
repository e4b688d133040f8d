"""A follower's connection to its leader, over a real socket."""

from types import SimpleNamespace

import pytest
import trio
import trio.testing

from tests.support.client import Client, fetch_request
from wirebroker.config.views import Endpoint
from wirebroker.host.real.machine import RealHost
from wirebroker.host.signal import Signal
from wirebroker.peers.leader_connection import LeaderConnection
from wirebroker.peers.peers import Peer, Peers
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import metadata

pytestmark = pytest.mark.trio

FOR_EVER_MS = 3_600_000


@pytest.fixture
async def follower(broker, nursery):
    """Broker 2's view of broker 1, and fetches from an empty topic there."""
    with Client(broker) as client:
        name = client.create_topic()
        (topic,) = client.call(metadata.Request([metadata.MetadataRequestTopic(name=name)])).topics
    known, changed = {1: Peer(Endpoint("PLAINTEXT", broker.host, broker.port), epoch=1)}, Signal()
    peers = Peers(RealHost(), 2, "c", dispatch=None, find=known.get, changed=changed, timeout_ms=1)
    leader = LeaderConnection(peers, 1, RealHost())
    nursery.start_soon(leader.run)

    async def fetch(wait_ms, timeout_ms=FOR_EVER_MS):
        request = fetch_request(name, 0, min_bytes=1, max_wait_ms=wait_ms)
        request.topics[0].topic_id = topic.topic_id
        return (await leader.fetch(request, timeout_ms)).responses[0].partitions[0].error_code

    return SimpleNamespace(leader=leader, fetch=fetch, known=known, changed=changed)


async def when_it_waits(action):
    await trio.testing.wait_all_tasks_blocked()
    action()


async def test_a_fetch_times_out_before_an_earlier_ones_deadline_and_the_next_works(follower):
    assert await follower.fetch(0) == 0
    with pytest.raises(ApiError, match="did not answer in time"):
        await follower.fetch(FOR_EVER_MS, timeout_ms=50)
    assert await follower.fetch(0) == 0


async def test_an_earlier_fetchs_deadline_does_not_end_a_later_one(follower):
    assert await follower.fetch(0) == 0
    assert await follower.fetch(0, timeout_ms=1000) == 0
    assert await follower.fetch(1200) == 0


async def test_a_fetch_ends_when_the_leader_restarts(follower, nursery):
    def restart():
        follower.known[1] = follower.known[1]._replace(epoch=2)
        follower.changed.fire()

    assert await follower.fetch(0) == 0
    nursery.start_soon(when_it_waits, restart)
    with pytest.raises(ApiError, match="left the cluster or restarted"):
        await follower.fetch(FOR_EVER_MS)
    assert await follower.fetch(0) == 0


@pytest.mark.parametrize("is_connected", [False, True], ids=["while connecting", "while waiting"])
async def test_a_hurried_fetch_is_answered_and_so_is_the_next(follower, nursery, is_connected):
    if is_connected:
        assert await follower.fetch(0) == 0

    async def hurry():
        follower.leader.hurry()
        follower.leader.hurry()

    nursery.start_soon(hurry)
    assert await follower.fetch(FOR_EVER_MS) == 0
    assert await follower.fetch(0) == 0
