"""What `wait_for_group` counts, and what wakes a wait."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support import share_requests
from tests.testing.clients import poll_until, producer_of, raw_client, send
from wirebroker.protocol.messages import (
    metadata,
    offset_delete,
    share_group_heartbeat,
    streams_group_heartbeat,
)
from wirebroker.testing import ClusterError

FOREVER_S = 3600  # Past pytest's own time-out, so a wait that is not woken fails its test.
in_both_protocols = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def commit(consumer, topic, offset, partition=0):
    consumer.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)


def lack(cluster, *arguments, **keywords):
    with pytest.raises(ClusterError) as refusal:
        cluster.wait_for_group("readers", *arguments, timeout_s=0, **keywords)
    assert refusal.value.code == "REQUEST_TIMED_OUT"
    return str(refusal.value).removeprefix("After 0 s, group 'readers' has not caught up: ")


@pytest.fixture
def shop(start):
    def make(brokers=1, **keywords):
        cluster = start(brokers, {"orders": 1, "refunds": 1}, **keywords)
        cluster.produce("orders", "order")
        cluster.produce("refunds", "refund")
        return cluster

    return make


@pytest.fixture
def half_done(consumer_of):
    """The group reads both topics, commits on "orders", and closes."""

    def run(cluster, subscription=("orders", "refunds"), **settings):
        consumer = consumer_of(cluster, **settings)
        consumer.subscribe(list(subscription))
        poll_until(lambda got: len(got) == 2, consumer)
        commit(consumer, "orders", 1)
        consumer.close()

    return run


@pytest.fixture
def begin():
    """Starts a wait, and gives it time to block. Its thread ends with its cluster."""
    threads = ThreadPoolExecutor()

    def submit(wait, *arguments, **keywords):
        waiting = threads.submit(wait, *arguments, timeout_s=FOREVER_S, **keywords)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        return waiting

    yield submit
    threads.shutdown(wait=False)


REFUNDS_ARE_BEHIND = (
    "it has committed no offset of refunds-0 (lag 1). To wait for only some topics, name them."
)


@in_both_protocols
@pytest.mark.parametrize("subscription", [["orders", "refunds", "absent"], ["^(orders|refunds)"]])
def test_a_closed_group_is_behind_on_a_topic_that_it_never_committed(
    shop, half_done, consumer_of, protocol, subscription
):
    cluster = shop()
    half_done(cluster, subscription, group_protocol=protocol)
    assert lack(cluster) == REFUNDS_ARE_BEHIND
    commit(consumer_of(cluster), "refunds", 1)
    cluster.wait_for_group("readers", timeout_s=0)


def test_what_a_closed_group_read_outlasts_a_restart_and_a_new_coordinator(shop, half_done):
    cluster = shop(3, config={"offsets.topic.num.partitions": 1})
    half_done(cluster)
    cluster.restart()
    cluster.stop_broker(cluster.leader("__consumer_offsets"))
    assert lack(cluster) == REFUNDS_ARE_BEHIND


def test_an_open_transaction_in_the_offsets_topic_hides_no_subscription(
    shop, half_done, consumer_of
):
    cluster = shop(config={"offsets.topic.num.partitions": 1})
    producer = producer_of(cluster, transactional_id="open")
    producer.init_transactions()
    producer.begin_transaction()
    other = consumer_of(cluster, group_id="other").consumer_group_metadata()
    producer.send_offsets_to_transaction([TopicPartition("orders", 0, 1)], other)
    half_done(cluster)
    assert lack(cluster) == REFUNDS_ARE_BEHIND


@in_both_protocols
def test_a_topic_counts_after_its_reader_left_but_not_after_it_subscribed_to_another(
    shop, consumer_of, protocol
):
    fast = {"group.consumer.min.heartbeat.interval.ms": 50}
    cluster = shop(config=fast | {"group.consumer.heartbeat.interval.ms": 50})
    consumer = consumer_of(cluster, group_protocol=protocol)
    for topic in ("refunds", "orders"):
        consumer.subscribe([topic])
        poll_until(bool, consumer)
    commit(consumer, "orders", 1)
    cluster.wait_for_group("readers", timeout_s=0)
    consumer.close()
    for topic in ("refunds", "orders"):
        cluster.produce(topic, "more")
        consumer = consumer_of(cluster, group_protocol=protocol)
        consumer.subscribe([topic])
        poll_until(bool, consumer)
        consumer.close()
    commit(consumer_of(cluster), "orders", 2)
    assert "no offset of refunds-0 (lag 2)" in lack(cluster)


@pytest.mark.parametrize("deleted", ["group", "topic", "offsets"])
def test_a_topic_no_longer_counts_after_a_deletion(shop, half_done, consumer_of, deleted):
    cluster = shop()
    half_done(cluster)
    assert lack(cluster) == REFUNDS_ARE_BEHIND
    if deleted == "group":
        cluster.reset()
        cluster.produce("refunds", "refund")
        commit(consumer_of(cluster), "orders", 0)
    elif deleted == "topic":
        cluster.delete_topic("refunds")
    else:
        commit(consumer_of(cluster), "refunds", 0)
        partitions = [offset_delete.OffsetDeleteRequestPartition(0)]
        topics = [offset_delete.OffsetDeleteRequestTopic("refunds", partitions)]
        with raw_client(cluster) as client:
            assert client.call(offset_delete.Request("readers", topics)).error_code == 0
    cluster.wait_for_group("readers", timeout_s=0)


@pytest.mark.parametrize("in_child", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_only_the_topics_named_are_awaited(shop, half_done, in_child):
    cluster = shop(subprocess=in_child)
    cluster.create_topic("empty")
    half_done(cluster)
    cluster.wait_for_group("readers", "orders", timeout_s=0)
    cluster.wait_for_group("readers", topic="orders", timeout_s=0)
    cluster.wait_for_group("readers", ("orders", "empty"), timeout_s=0)
    cluster.wait_for_group("readers", topics=(name for name in ["orders", "empty"]), timeout_s=0)
    cluster.produce_many("orders", ["a", "b"])
    assert lack(cluster, topics=["refunds", "empty", "orders"]) == (
        "it is at 1 in orders-0, which ends at 3 (lag 2); "
        "it has committed no offset of refunds-0 (lag 1)."
    )
    for keywords, cause in [
        ({"topics": []}, "`topics` is empty"),
        ({"topic": []}, "`topics` is empty"),
        ({"topic": "orders", "topics": ["orders"]}, "not both"),
        ({"topic": 5}, "names of topics, not 5"),
        ({"topics": ["orders", "absent"]}, "no topic 'absent'"),
    ]:
        with pytest.raises(ClusterError, match=cause):
            cluster.wait_for_group("readers", **keywords)


def test_a_time_out_sums_up_the_partitions_past_the_first_twenty(start, consumer_of):
    cluster = start(topics={"t": 23})
    for partition in range(23):
        cluster.produce_many("t", ["a", "b"], partition=partition)
    commit(consumer_of(cluster), "t", 1)
    *listed, rest = lack(cluster).split("; ")
    assert (len(listed), rest) == (20, "it is behind in 3 more of the partitions of t (lag 6).")


def test_a_read_is_woken_by_a_new_topic_and_by_the_end_of_a_transaction(start, begin):
    cluster = start()
    reading = begin(cluster.read, "t", count=1)
    producer = producer_of(cluster, transactional_id="writer")
    producer.init_transactions()
    producer.begin_transaction()
    cluster.create_topic("t")
    send(producer, "t", b"a")
    with pytest.raises(TimeoutError):
        reading.result(0.1)
    producer.commit_transaction()
    assert [record.value for record in reading.result(30)] == [b"a"]


@pytest.mark.parametrize(
    "upheaval",
    [
        lambda cluster: None,
        lambda cluster: cluster.restart(),
        lambda cluster: [cluster.move_leader(each) for each in ("orders", "__consumer_offsets")],
    ],
    ids=["none", "restart", "new leaders"],
)
def test_waits_are_woken_by_an_append_and_a_commit(shop, begin, consumer_of, upheaval):
    cluster = shop(2, config={"offsets.topic.num.partitions": 1})
    commit(consumer_of(cluster), "orders", 0)
    reading = begin(cluster.read, "orders", count=2)
    catching_up = begin(cluster.wait_for_group, "readers")
    upheaval(cluster)
    time.sleep(0.3)  # So that the changes of metadata have passed, and cannot be what wakes them.
    cluster.produce("orders", "another")
    assert len(reading.result(30)) == 2
    commit(consumer_of(cluster), "orders", 2)
    assert catching_up.result(30) is None


def test_a_group_wait_is_woken_by_a_transactional_commit(shop, begin, consumer_of):
    cluster = shop()
    producer = producer_of(cluster, transactional_id="writer")
    producer.init_transactions()
    producer.begin_transaction()
    group = consumer_of(cluster).consumer_group_metadata()
    producer.send_offsets_to_transaction([TopicPartition("orders", 0, 1)], group)
    catching_up = begin(cluster.wait_for_group, "readers", "orders")
    producer.commit_transaction()
    assert catching_up.result(30) is None


@pytest.mark.parametrize("cause", ["DeleteRecords", "retention"])
def test_a_group_wait_is_woken_when_what_it_lacks_is_deleted(start, begin, consumer_of, cause):
    cluster = start(topics={"t": {"config": {"retention.ms": 60_000}}})
    cluster.produce("t", "a")
    commit(consumer_of(cluster), "t", 0)
    catching_up = begin(cluster.wait_for_group, "readers")
    if cause == "retention":
        cluster.advance_clock(timedelta(minutes=2))
    else:
        admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
        (deletion,) = admin.delete_records([TopicPartition("t", 0, 1)]).values()
        deletion.result()
    assert catching_up.result(30) is None


def test_a_share_group_wait_is_woken_by_an_acknowledgement(shop, begin, consumer_of):
    cluster = shop()
    commit(consumer_of(cluster, group_id="other"), "orders", 0)  # Makes the offsets topic.
    with raw_client(cluster) as client:
        client.call(share_requests.configuring("readers", {"share.auto.offset.reset": "earliest"}))
        (topic,) = client.call(
            metadata.Request([metadata.MetadataRequestTopic(name="orders")])
        ).topics
        joining = share_group_heartbeat.Request("readers", "m", 0, None, ["orders"])
        assert client.call(joining).error_code == 0
        session = share_requests.Session("readers", "m", topic.topic_id)
        fetched = client.call(session.fetching(wait_ms=10_000))
        assert share_requests.deliveries_in(share_requests.only_partition(fetched)) == {0: 1}
        catching_up = begin(cluster.wait_for_group, "readers")
        client.call(session.acknowledging({0: share_requests.ACCEPT}))
        assert catching_up.result(30) is None


def test_a_closed_streams_group_is_behind_on_a_source_that_it_never_committed(shop, consumer_of):
    cluster, wire = shop(), streams_group_heartbeat
    commit(consumer_of(cluster), "orders", 1)
    joining = wire.Request(
        "readers",
        "m",
        rebalance_timeout_ms=10_000,
        topology=wire.Topology(0, [wire.Subtopology("0", ["orders", "refunds"])]),
        active_tasks=[],
        standby_tasks=[],
        warmup_tasks=[],
        process_id="p",
    )
    with raw_client(cluster) as client:
        for request in (joining, wire.Request("readers", "m", member_epoch=-1)):
            assert client.call(request).error_code == 0
    assert lack(cluster) == REFUNDS_ARE_BEHIND
