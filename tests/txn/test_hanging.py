"""A transaction that no coordinator knows of is found and aborted by hand (KIP-664)."""

import pytest

from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes
from tests.support.batches import batch
from tests.support.client import Client
from tests.txn.producers import RawProducer, is_open, new_topic, restart, story_of
from wirebroker.protocol.messages import describe_producers

pytestmark = pytest.mark.slow

UNGUARDED = {
    "transaction.partition.verification.enable": False,
    "producer.id.expiration.check.interval.ms": 10,
}
LONG_AGO = [5000]  # Past any producer's expiry.


def plant(broker):
    """Its producer writes at offset 1 without having added the partition."""
    topic, producer = new_topic(broker, configs={"retention.ms": -1}), RawProducer(broker).started()
    hanging = batch(b"hanging", timestamps=LONG_AGO, producer=producer.identity, transactional=True)
    with Client(broker) as client:
        assert client.produce(topic, batch(b"before")).error_code == 0
        assert client.produce(topic, hanging, transactional_id=producer.name).error_code == 0
        idempotent = batch(b"after", timestamps=LONG_AGO, producer=(5_000_000, 0))
        assert client.produce(topic, idempotent).error_code == 0
    return topic, producer


def first_offsets(broker, topic):
    with Client(broker) as client:
        reply = client.call(
            describe_producers.Request([describe_producers.TopicRequest(topic, [0])])
        )
    producers = reply.topics[0].partitions[0].active_producers
    return {each.producer_id: each.current_txn_start_offset for each in producers}


def test_it_outlives_expiry_and_a_restart_until_a_marker_aborts_it(start_broker):
    broker = start_broker(UNGUARDED)
    topic, producer = plant(broker)

    for _ in range(2):
        # The other producer is as old, so once it has gone the sweep has passed over both.
        assert_becomes(lambda: first_offsets(broker, topic), {producer.identity[0]: 1})
        assert is_open(broker, topic)
        restart(broker)

    assert producer.send_marker(topic, committed=False, coordinator_epoch=0) == 0
    assert story_of(broker, topic) == [b"before", b"hanging", b"after", "abort"]
    assert first_offsets(broker, topic)[producer.identity[0]] == -1
    with Client(broker) as client:
        (aborted,) = client.fetch(topic, isolation_level=1).aborted_transactions
    assert (aborted.producer_id, aborted.first_offset) == (producer.identity[0], 1)


@pytest.mark.full
def test_kafkas_tool_finds_it_and_aborts_it(start_broker):
    broker = start_broker(UNGUARDED)
    topic, producer = plant(broker)

    def tool(*args):
        return kafka_tool("transactions", "--bootstrap-server", broker.bootstrap_servers, *args)

    _header, found = tool("find-hanging", "--broker-id", "1").stdout.splitlines()
    assert found.split()[:6] == [topic, "0", *map(str, producer.identity), "-1", "1"]
    tool("abort", "--topic", topic, "--partition", "0", "--start-offset", "1")
    assert not is_open(broker, topic)
