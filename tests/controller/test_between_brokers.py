"""What is kept for the cluster's own brokers."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from compat_tests.harness.brokers import Wirebroker, free_ports
from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.config.views import Endpoint
from wirebroker.host.real.machine import RealHost
from wirebroker.host.signal import Signal
from wirebroker.peers.peers import Peer, Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.internal import ListLogEnds
from wirebroker.protocol.messages import create_topics, describe_cluster, fetch


@pytest.fixture
def two_listeners(start_broker):
    (port,) = free_ports(1)
    outer = start_broker(
        {
            "listeners": f"OUTER://127.0.0.1:0,INNER://127.0.0.1:{port}",
            "listener.security.protocol.map": "OUTER:PLAINTEXT,INNER:PLAINTEXT",
            "inter.broker.listener.name": "INNER",
            "max.connections": 2,
        }
    )
    return outer, SimpleNamespace(host="127.0.0.1", port=port)


def test_a_client_on_another_listener_cannot_fetch_as_a_replica(two_listeners):
    with Client(two_listeners[0]) as client:
        client.produce(client.create_topic("t"), batch(b"a"))
        topics = [fetch.FetchTopic("t", partitions=[fetch.FetchPartition(0)])]
        reply = client.call(fetch.Request(replica_id=2, topics=topics), 12)
    assert reply.error_code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED


def test_clients_that_use_up_max_connections_do_not_keep_brokers_out(two_listeners):
    outer, inner = two_listeners
    with ExitStack() as held:
        for place in (outer, outer, inner):
            assert held.enter_context(Client(place)).call(describe_cluster.Request()).brokers


@pytest.mark.trio
async def test_a_broker_of_another_cluster_is_turned_away(tmp_path):
    with Wirebroker(tmp_path, brokers=2) as cluster, Client(cluster) as client:
        first = {1: Peer(Endpoint("PLAINTEXT", cluster.host, cluster.port), epoch=1)}

        def peers_of(cluster_id):
            fixed = {"dispatch": None, "changed": Signal(), "timeout_ms": 30_000}
            return Peers(RealHost(), 2, cluster_id, find=first.get, **fixed)

        own = peers_of(client.call(describe_cluster.Request()).cluster_id)
        assert (await own.call(1, ListLogEnds(-5))).error_code == ErrorCode.STALE_BROKER_EPOCH
        own.close()
        with pytest.raises(ApiError, match="closed the connection"):
            await peers_of("another").call(1, ListLogEnds(-5))


def test_a_throttled_replica_that_is_too_long_to_be_a_number_is_refused(client):
    setting = create_topics.CreatableTopicConfig(
        "leader.replication.throttled.replicas", "1" * 5000 + ":1"
    )
    topic = create_topics.CreatableTopic("throttled", 1, 1, configs=[setting])
    (result,) = client.call(create_topics.Request([topic])).topics
    assert result.error_code == ErrorCode.INVALID_CONFIG
