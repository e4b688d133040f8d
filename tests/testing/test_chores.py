"""`Cluster`'s operations on topics, groups and transactions."""

from datetime import UTC, datetime, timedelta

import confluent_kafka
import pytest

from tests.testing.clients import poll_until, producer_of, send, values_of
from wirebroker.testing import ClusterError

NOON = datetime(2025, 1, 1, 12, tzinfo=UTC)
NOON_MS = int(NOON.timestamp() * 1000)
QUICK = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 50,
    "group.consumer.min.heartbeat.interval.ms": 50,
    "group.consumer.assignment.interval.ms": 0,
}
each_protocol = pytest.mark.parametrize(
    "protocol",
    [{"heartbeat_interval_ms": 50}, {"group_protocol": "consumer"}],
    ids=["classic", "848"],
)


def test_a_topic_is_altered_truncated_and_read_since_a_time(start):
    cluster = start(3, {"t": {"partitions": 1, "config": {"max.message.bytes": 100}}})
    cluster.alter_topic("t", config={"max.message.bytes": None, "retention.ms": -1}, partitions=2)
    for minute in 0, 2, 1, 3:
        cluster.produce("t", str(minute) * 200, partition=1, timestamp=NOON_MS + minute * 60_000)

    def minutes(**since):
        return [int(value[:1]) for value in values_of(cluster, "t", **since)]

    assert minutes(since=NOON + timedelta(minutes=2)) == minutes(since=NOON_MS + 61_000) == [2, 3]
    assert minutes(since=timedelta(hours=1)) == []
    cluster.delete_records("t", 1, before=1)
    assert minutes() == [2, 1, 3]
    cluster.delete_records("t")
    assert minutes() == []


def test_produce_many_takes_keys_and_headers_for_all_or_for_each(start):
    cluster = start(topics={"t": 1})
    cluster.produce_many("t", [1, 2], keys=["a", None], headers=[("h", "x"), ("h", "y")])
    cluster.produce_many("t", [3, 4], headers=[{"own": "3"}, None])
    both = (("h", b"x"), ("h", b"y"))
    assert [(record.key, record.headers) for record in cluster.read("t")] == [
        *((b"a", both), (None, both)),
        *((None, (("own", b"3"),)), (None, ())),
    ]
    with pytest.raises(ClusterError, match="2 values, but 1 keys"):
        cluster.produce_many("t", [1, 2], keys=["a"])
    with pytest.raises(ClusterError, match=r"murmur2 .* or crc32"):
        cluster.produce("t", 1, partitioner="java")


def test_lag_counts_partitions_without_a_commit_but_not_deleted_records(start):
    cluster = start(topics={"t": 2})
    for partition in 0, 1:
        cluster.produce_many("t", range(5), partition=partition)
    assert cluster.reset_offsets("g", "t", partition=0, to=1) == {("t", 0): 1}
    assert (cluster.offsets("g"), cluster.lag("g")) == ({("t", 0): 1}, 9)
    cluster.delete_records("t", before=3)
    assert cluster.lag("g") == 4
    cluster.reset_offsets("g", "t", to="latest")
    assert cluster.lag("g") == 0
    with pytest.raises(ClusterError, match="no group 'absent'"):
        cluster.lag("absent")


@each_protocol
def test_an_evicted_member_loses_its_partitions_and_joins_again(start, consumer_of, protocol):
    cluster, events = start(1, {"t": 1}, QUICK), []
    consumer = consumer_of(cluster, client_id="worker", **protocol)
    consumer.subscribe(
        ["t"],
        on_assign=lambda *_: events.append("assigned"),
        on_lost=lambda *_: events.append("lost"),
    )
    poll_until(lambda _: events, consumer)
    (member,) = cluster.wait_for_assignment("readers", members=1)
    assert (member.client_id, member.assignment) == ("worker", (("t", 0),))
    with pytest.raises(ClusterError, match="has 1 members, not 2"):
        cluster.wait_for_assignment("readers", members=2, timeout_s=0)
    with pytest.raises(ClusterError, match=r"no such member.* of client 'worker'"):
        cluster.evict_member("readers", client_id="other")
    assert cluster.evict_member("readers", client_id="worker") == member
    poll_until(lambda _: len(events) == 3, consumer)
    assert events == ["assigned", "lost", "assigned"]


@each_protocol
@pytest.mark.parametrize("keep_sessions", [True, False])
def test_a_clock_jump_can_spare_sessions(start, consumer_of, protocol, keep_sessions, caplog):
    cluster = start(1, {"t": {"config": {"retention.ms": 1000}}}, QUICK)
    cluster.produce("t", "expires")
    consumer = consumer_of(cluster, **protocol)
    consumer.subscribe(["t"])
    poll_until(bool, consumer)
    with caplog.at_level("INFO", "wirebroker.coordinator"):
        cluster.advance_clock(timedelta(minutes=5), keep_sessions=keep_sessions)
    assert ("its session timed out" in caplog.text) != keep_sessions
    assert cluster.read("t") == []


def test_an_aborted_transaction_fences_its_producer(start):
    cluster = start(topics={"t": 1})
    producer = producer_of(cluster, transactional_id="orders")
    producer.init_transactions()
    producer.begin_transaction()
    producer.list_topics("t")
    assert send(producer, "t", b"undone") is None
    cluster.abort_transaction("orders")
    assert [record.state for record in cluster.read("t", committed=False)] == ["aborted"]
    with pytest.raises(confluent_kafka.KafkaException, match=r"(?i)fenced"):
        producer.commit_transaction()


def test_the_addresses_come_as_a_list_too(start):
    cluster = start(3)
    assert len(cluster.bootstrap_addresses) == 3
    assert ",".join(cluster.bootstrap_addresses) == cluster.bootstrap_servers
