"""Each finding fires for its mistake, and stays silent for the nearest thing that is right."""

from datetime import timedelta

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from compat_tests.harness.waiting import settled
from tests.testing.clients import poll_until, producer_of, raw_client, send
from wirebroker.devtools.control.diagnostics.findings import CODES
from wirebroker.protocol.messages import fetch

pytestmark = pytest.mark.slow

STORIES = {}


def story(function):
    STORIES[function.__name__.replace("_", "-")] = function
    return function


def safe(cluster, **settings):
    return producer_of(cluster, **{"enable_idempotence": True, "client_id": "app"} | settings)


def transactional(cluster, **settings):
    producer = safe(cluster, transactional_id="x", **settings)
    producer.init_transactions()
    producer.begin_transaction()
    send(producer, "t", b"a")
    return producer


def reading(consumer, count, *topics):
    consumer.subscribe(list(topics or ["t"]))
    poll_until(lambda values: len(values) >= count and consumer.assignment(), consumer)
    return consumer


@story
def producer_per_record(cluster, consumer_of, is_wrong):
    kept = []
    for _ in range(25):
        producer = producer_of(cluster, client_id="app")
        send(producer, "t", b"a")
        kept += [] if is_wrong else [producer]
        del producer


@story
def consumer_per_record(cluster, consumer_of, is_wrong):
    cluster.produce_many("t", ["a"] * 25)
    for offset in range(25):
        consumer = consumer_of(cluster)
        consumer.assign([TopicPartition("t", 0, offset)])
        poll_until(len, consumer)
        if is_wrong:
            consumer.close()


@story
def acks_below_all(cluster, consumer_of, is_wrong):
    send(producer_of(cluster, client_id="app", acks=1 if is_wrong else "all"), "t", b"a")


@story
def no_idempotence(cluster, consumer_of, is_wrong):
    send(safe(cluster, enable_idempotence=not is_wrong), "t", b"a")


@story
def stored_twice(cluster, consumer_of, is_wrong):
    producer = safe(cluster, enable_idempotence=False)
    cluster.faults.add("Produce", drop="response" if is_wrong else "request", times=1, after=1)
    for _ in range(3):  # Equal records that are meant.
        send(producer, "t", b"a")


@story
def commit_skips_records(cluster, consumer_of, is_wrong):
    for value in "abcdef":
        cluster.produce("t", value)
    cluster.reset_offsets("readers", "t", to=1)
    consumer = consumer_of(cluster)

    def on_assign(_, partitions):
        consumer.committed(partitions)
        consumer.assign([TopicPartition("t", 0, 4 if is_wrong else 1)])

    consumer.subscribe(["t"], on_assign=on_assign)
    poll_until(lambda values: b"f" in values, consumer)
    consumer.commit(asynchronous=False)


@story
def rebalance_loop(cluster, consumer_of, is_wrong):
    members = [consumer_of(cluster, heartbeat_interval_ms=20) for _ in range(6)]
    for count, consumer in enumerate(members, start=1):
        consumer.subscribe(["t"])
        others = [] if is_wrong else members[: count - 1]
        poll_until(lambda _, n=count: _joins(cluster) == n, consumer, *others)
        if is_wrong:
            consumer.close()


def _joins(cluster):
    events = cluster.group_history("readers")
    return sum(each.reason == "joined" and each.duration_ms is not None for each in events)


@story
def stuck_consumer(cluster, consumer_of, is_wrong):
    cluster.produce_many("t", ["a"] * 3)
    consumer = reading(consumer_of(cluster), 3)
    for _ in range(11):
        consumer.seek(TopicPartition("t", 0, 1))
        poll_until(lambda values: len(values) == 2, consumer)
    if not is_wrong:
        consumer.commit(asynchronous=False)


@story
def idle_members(cluster, consumer_of, is_wrong):
    cluster.create_topic("u", 1 if is_wrong else 2)
    members = [consumer_of(cluster, heartbeat_interval_ms=20) for _ in range(2)]
    for consumer in members:
        consumer.subscribe(["u"])
    poll_until(lambda _: _joins(cluster) == 2, *members)


@story
def different_subscriptions(cluster, consumer_of, is_wrong):
    cluster.create_topic("u", 2)
    members = [consumer_of(cluster, heartbeat_interval_ms=20) for _ in range(2)]
    members[0].subscribe(["t", "u"])
    members[1].subscribe(["u"] if is_wrong else ["u", "t"])
    poll_until(lambda _: _joins(cluster) == 2, *members)


@story
def producers_fence_each_other(cluster, consumer_of, is_wrong):
    old = transactional(cluster)
    for _ in range(2):
        new = transactional(cluster)
        if is_wrong:
            with pytest.raises(KafkaException):
                old.commit_transaction()
        old = new
    old.commit_transaction()


@story
def transaction_blocks_readers(cluster, consumer_of, is_wrong):
    producer = transactional(cluster)
    reading(consumer_of(cluster, client_id="reader"), 0)
    settled(lambda: any(each.api == "Fetch" for each in cluster.requests))
    if is_wrong:
        cluster.advance_clock(timedelta(seconds=10))
    producer.commit_transaction()
    cluster.advance_clock(timedelta(seconds=10))


@story
def read_aborted_records(cluster, consumer_of, is_wrong):
    producer = transactional(cluster)
    producer.abort_transaction()
    cluster.produce("t", "b")
    level = "read_uncommitted" if is_wrong else "read_committed"
    reading(consumer_of(cluster, isolation_level=level), 1)


@story
def key_in_two_partitions(cluster, consumer_of, is_wrong):
    cluster.create_topic("u", 4)
    for client_id, partitioner in (
        ("java", "murmur2"),
        ("app", "consistent" if is_wrong else "murmur2"),
    ):
        producer = safe(
            cluster, client_id=client_id, partitioner=partitioner, compression_type="lz4"
        )
        for key in range(20):
            producer.produce("u", b"a" * 100, b"%d" % key)
        producer.flush()


@story
def hot_partition(cluster, consumer_of, is_wrong):
    cluster.create_topic("u", 4)
    producer = safe(cluster)
    for number in range(1000):
        producer.produce("u", b"a", b"%d" % (0 if is_wrong and number % 10 else number))
    producer.flush()


@story
def topic_name_typo(cluster, consumer_of, is_wrong):
    cluster.create_topic("orders-1")
    producer = safe(cluster)
    for name in ["odrers-1"] if is_wrong else ["orders-2", "topic-a", "topic-b", "sink", "link"]:
        send(producer, name, b"a")


@pytest.mark.parametrize("is_wrong", [True, False], ids=["fires", "is silent"])
@pytest.mark.parametrize("code", CODES)
def test_a_finding(start, consumer_of, code, is_wrong):
    cluster = start(
        topics={"t": 1},
        config={"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1},
    )
    STORIES[code](
        cluster, lambda _, **more: consumer_of(cluster, **{"client_id": "app"} | more), is_wrong
    )
    found = [each.client_id for each in cluster.findings() if each.code == code]
    assert found == ["app"] * is_wrong


def test_a_retry_after_the_clients_own_timeout_is_stored_twice(start):
    cluster = start(topics={"t": 1})
    with cluster.faults.add("Produce", delay_ms=3_000_000, times=1):
        send(
            safe(cluster, enable_idempotence=False, socket_timeout_ms=50, request_timeout_ms=50),
            "t",
            b"a",
        )
    cluster.read("t", count=2)
    assert "offset 0 is also at 1" in cluster.findings()[0].message


def test_a_consumer_that_crashes_at_one_record_is_stuck(start, consumer_of):
    cluster = start(topics={"t": 1})
    cluster.produce_many("t", ["a", "poison", "c"])
    cluster.reset_offsets("readers", "t", to=1)
    for _ in range(5):
        reading(consumer_of(cluster), 1).close()
    assert "Group 'readers' is stuck at offset 1 of t-0" in cluster.findings()[0].message


def test_a_commit_past_the_end_skips_records(start, consumer_of):
    cluster = start(topics={"t": 1})
    cluster.produce("t", "a")
    reading(consumer_of(cluster), 1).commit(offsets=[TopicPartition("t", 0, 2)], asynchronous=False)
    assert "never fetched offset 1," in cluster.findings()[0].message


def codes(cluster):
    return [each.code for each in cluster.findings()]


def test_clients_that_share_an_id_skip_nothing_by_starting_at_the_end(start, consumer_of):
    cluster = start(topics={"t": 1})
    cluster.produce("t", "a")
    reading(consumer_of(cluster, group_id="early"), 1).close()
    cluster.produce_many("t", ["b"] * 5)
    late = reading(consumer_of(cluster, auto_offset_reset="latest"), 0)
    poll_until(lambda values: values or not cluster.produce("t", "c"), late)
    late.commit(asynchronous=False)
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
    reset = ConsumerGroupTopicPartitions("early", [TopicPartition("t", 0, 5)])
    admin.alter_consumer_group_offsets([reset])["early"].result()
    assert codes(cluster) == []


@pytest.mark.parametrize("is_one_client", [False, True])
def test_producers_that_share_an_id_are_told_apart_by_connection(start, is_one_client):
    cluster = start(topics={"t": 2})
    first = safe(cluster)
    for partition, producer in enumerate((first, first if is_one_client else safe(cluster))):
        producer.produce("t", b"a", b"key", partition)
        producer.flush()
    assert codes(cluster) == ([] if is_one_client else ["key-in-two-partitions"])


def test_a_large_reply_has_aborted_records_only_once_its_reader_has_passed_them(start):
    cluster = start(topics={"t": 1})
    for _ in range(4):
        cluster.produce("t", "a" * 20_000)
    transactional(cluster).abort_transaction()

    def read_from(offset):
        wanted = fetch.FetchPartition(0, fetch_offset=offset, partition_max_bytes=50_000)
        topics = [fetch.FetchTopic("t", partitions=[wanted])]
        client.call(fetch.Request(max_bytes=50_000, topics=topics), 12)
        return codes(cluster)

    client = raw_client(cluster)
    assert read_from(0) == read_from(2) == []
    assert read_from(5) == ["read-aborted-records"]


def test_subscriptions_that_agree_again_are_no_finding(start, consumer_of):
    cluster = start(topics={"t": 2, "u": 2})
    members = [consumer_of(cluster, heartbeat_interval_ms=20) for _ in range(2)]
    members[0].subscribe(["t", "u"])
    members[1].subscribe(["t"])
    poll_until(lambda _: codes(cluster) == ["different-subscriptions"], *members)
    members[1].subscribe(["t", "u"])
    poll_until(lambda _: not codes(cluster), *members)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_running_consumer_that_keeps_leaving_is_a_rebalance_loop(start, consumer_of, protocol):
    cluster = start(topics={"t": 1}, config={"group.consumer.assignment.interval.ms": 0})
    consumer = consumer_of(cluster, group_protocol=protocol)
    for count in range(1, 5):
        assert codes(cluster) == []
        reading(consumer, 0).unsubscribe()
        poll_until(lambda _, n=count: len(cluster.group_history()) == 2 * n, consumer)
    assert "left it and joined again 3 times" in cluster.findings()[0].message
