"""A follower that never cleaned its log comes back under a leader that copied a compacted one."""

from datetime import timedelta

import pytest
from confluent_kafka import Producer

from compat_tests.harness.waiting import settled
from tests.support import three_brokers
from wirebroker.protocol.messages import incremental_alter_configs as incremental
from wirebroker.testing import Cluster

pytestmark = pytest.mark.slow

CLEANING, RETURNING, EMPTY = 1, 2, 3
BROKER, SET = 4, 0


class Addresses:
    def __init__(self, cluster):
        servers = (each.rsplit(":", 1) for each in cluster.bootstrap_servers.split(","))
        self.addresses = {n: (host, int(port)) for n, (host, port) in enumerate(servers, 1)}


def compact_once_more(cluster, topic):
    for value in ("1", "2"):
        cluster.produce(topic, value, key="counter")
    cluster.roll(topic)
    settled(lambda: sum(each.key == b"counter" for each in cluster.read(topic)) == 1)


def test_tombstones_and_abort_markers_hold_on_every_replica():
    config = {"log.cleaner.backoff.ms": 2**40, "auto.leader.rebalance.enable": False}
    with Cluster(brokers=3, config=config) as cluster:
        brokers = Addresses(cluster)
        configs = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
        topic = three_brokers.create(brokers, [[RETURNING, CLEANING]], configs)
        backoff = incremental.AlterableConfig("log.cleaner.backoff.ms", SET, "10")
        resource = incremental.AlterConfigsResource(BROKER, str(CLEANING), [backoff])
        reply = three_brokers.ask(brokers, incremental.Request([resource]), CLEANING)
        assert reply.responses[0].error_code == 0
        cluster.stop_broker(RETURNING)
        cluster.start_broker(RETURNING)

        producer = Producer(
            {"bootstrap.servers": cluster.bootstrap_servers, "transactional.id": "t"}
        )
        producer.init_transactions(20)
        producer.begin_transaction()
        producer.produce(topic, b"never committed", key=b"aborted")
        producer.flush(20)
        cluster.produce(topic, "old", key="deleted")
        producer.abort_transaction(20)
        del producer
        cluster.read(topic, count=1)
        cluster.produce(topic, None, key="deleted")
        for _ in range(4):
            compact_once_more(cluster, topic)
            cluster.advance_clock(timedelta(days=2))
        assert [each.key for each in cluster.read(topic, committed=False)] == [b"counter"]

        for broker in (RETURNING, CLEANING):
            cluster.stop_broker(broker)
        cluster.start_broker(CLEANING)
        compact_once_more(cluster, topic)
        cluster.move_leader(topic, to=EMPTY)
        cluster.start_broker(RETURNING)
        cluster.move_leader(topic, to=RETURNING)

        last = {each.key: each for each in cluster.read(topic, committed=False)}
        assert last[b"deleted"].value is None
        assert last[b"aborted"].state == "aborted"
