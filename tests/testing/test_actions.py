"""Brokers, leaders, groups, logs and the clock, moved on demand."""

from datetime import timedelta

import confluent_kafka
import pytest

from tests.support.batches import batch
from tests.support.client import produce_request
from tests.testing.clients import poll_until, producer_of, raw_client, send, values_of
from wirebroker.protocol.errors import ErrorCode
from wirebroker.testing import ClusterError


def isr_of(cluster, topic):
    return sorted(
        producer_of(cluster).list_topics(topic, timeout=10).topics[topic].partitions[0].isrs
    )


@pytest.mark.slow
@pytest.mark.parametrize("hand_over", [True, False])
def test_a_producer_carries_on_while_each_leader_stops_and_returns(start, hand_over):
    cluster = start(3, {"t": 1})
    producer, addresses = producer_of(cluster, enable_idempotence=True), cluster.bootstrap_servers
    for number in range(3):
        leader = cluster.leader("t")
        cluster.stop_broker(leader, hand_over=hand_over)
        assert cluster.leader("t") not in (leader, None)
        assert send(producer, "t", b"%d" % number) is None
        cluster.start_broker(leader)
    assert (isr_of(cluster, "t"), cluster.bootstrap_servers) == ([1, 2, 3], addresses)
    assert values_of(cluster, "t") == [b"0", b"1", b"2"]


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_restart_keeps_records_offsets_and_ports(start, consumer_of, brokers):
    cluster = start(brokers, {"t": 1})
    cluster.produce_many("t", ["a", "b"])
    consumer = consumer_of(cluster, reconnect_backoff_ms=10)
    consumer.commit(offsets=[confluent_kafka.TopicPartition("t", 0, 2)], asynchronous=False)
    with raw_client(cluster) as client:
        client.list_offset("t")
        cluster.restart()
        assert client.is_closed_by_broker()
    cluster.wait_for_group("readers", "t", timeout_s=0)
    assert values_of(cluster, "t") == [b"a", b"b"]


def test_the_only_broker_refuses_connections_until_it_starts_again(start):
    cluster = start(topics={"t": 1})
    cluster.produce("t", "a")
    cluster.stop_broker(1)
    with pytest.raises(ConnectionRefusedError):
        raw_client(cluster)
    for wrong, complaint in ((1, "is stopped"), (2, "no broker 2")):
        with pytest.raises(ClusterError, match=complaint):
            cluster.stop_broker(wrong)
    cluster.start_broker(1)
    assert send(producer_of(cluster), "t", b"b") is None
    assert values_of(cluster, "t") == [b"a", b"b"]


@pytest.mark.parametrize("zombie", [1, 2, 3])  # One of them is the controller.
def test_a_leader_that_is_cut_off_loses_only_what_it_alone_acknowledged(start, zombie):
    cluster = start(3, {"t": 1})
    cluster.move_leader("t", to=zombie)
    cluster.produce("t", "before")
    cluster.cut_off(zombie)
    with raw_client(cluster, zombie) as client:
        assert client.produce("t", batch(b"lost"), acks=1).error_code == 0
        request = produce_request("t", batch(b"unacknowledged"))
        request.timeout_ms = 20
        result = client.call(request, 11).responses[0].partition_responses[0]
        assert result.error_code == ErrorCode.REQUEST_TIMED_OUT
    cluster.produce("t", "after")
    cluster.reconnect(zombie)
    assert cluster.move_leader("t", to=zombie) == zombie
    assert values_of(cluster, "t") == [b"before", b"after"]


def test_a_broker_cut_off_from_clients_is_silent_and_then_hangs_up(start):
    cluster = start(topics={"t": 1})
    cluster.cut_off(1, from_clients=True)
    with raw_client(cluster) as client:
        client.send(produce_request("t", batch(b"a")), 11)
        client.socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.receive()
        client.socket.settimeout(30)
        cluster.reconnect(1)
        assert client.is_closed_by_broker()
    assert send(producer_of(cluster), "t", b"b") is None
    assert values_of(cluster, "t") == [b"b"]


def test_a_leader_moves_even_to_a_broker_that_had_no_replica(start):
    cluster = start(2, {"t": {"replication_factor": 1}})
    cluster.produce("t", "a")
    other = 3 - cluster.leader("t")
    assert cluster.move_leader("t") == other
    assert (isr_of(cluster, "t"), values_of(cluster, "t")) == ([other], [b"a"])
    with pytest.raises(ClusterError, match="broker 9 is not in the cluster"):
        cluster.move_leader("t", to=9)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_forced_rebalance_revokes_partitions_and_assigns_them_again(start, consumer_of, protocol):
    cluster = start(topics={"t": 2})
    pace = {"heartbeat_interval_ms": 50} if protocol == "classic" else {}
    consumers = [consumer_of(cluster, group_protocol=protocol, **pace) for _ in range(2)]
    revoked = []
    for consumer in consumers:
        consumer.subscribe(
            ["t"], on_revoke=lambda _, lost: revoked.extend(p.partition for p in lost)
        )

    def is_balanced(_values):
        return [len(consumer.assignment()) for consumer in consumers] == [1, 1]

    poll_until(is_balanced, *consumers)
    revoked.clear()
    cluster.rebalance("readers")
    poll_until(lambda got: sorted(revoked) == [0, 1] and is_balanced(got), *consumers)
    with pytest.raises(ClusterError, match="no group 'absent'"):
        cluster.rebalance("absent")


def test_compaction_keeps_the_last_of_each_key_and_in_time_drops_tombstones(start):
    cluster = start(topics={"t": {"config": {"cleanup.policy": "compact"}}, "plain": 1})
    for key, value in (("a", "1"), ("b", "2"), ("a", "3"), ("b", None)):
        cluster.produce("t", value, key=key)
    cluster.compact("t")
    assert [(r.offset, r.value) for r in cluster.read("t")] == [(2, b"3"), (3, None)]
    cluster.advance_clock(timedelta(days=2))
    cluster.compact("t")
    assert values_of(cluster, "t") == [b"3"]
    with pytest.raises(ClusterError, match=r"cleanup\.policy=compact"):
        cluster.compact("plain")


@pytest.mark.parametrize("brokers", [1, 3])
def test_retention_takes_the_rolled_segment_whose_time_is_up(start, brokers):
    cluster = start(brokers, {"t": {"config": {"retention.ms": 3_600_000}}})
    cluster.produce("t", "old")
    cluster.roll("t")
    cluster.advance_clock(timedelta(minutes=40))
    cluster.produce("t", "new")
    assert values_of(cluster, "t") == [b"old", b"new"]
    cluster.advance_clock(timedelta(minutes=40))
    assert values_of(cluster, "t") == [b"new"]
    with pytest.raises(ClusterError, match="goes forward"):
        cluster.advance_clock(timedelta(seconds=-1))


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_transaction_times_out_with_the_clock(start, brokers):
    cluster = start(brokers, {"t": 1})
    producer = producer_of(cluster, transactional_id="slow", transaction_timeout_ms=600_000)
    producer.init_transactions()
    producer.begin_transaction()
    send(producer, "t", b"a")
    cluster.advance_clock(timedelta(minutes=5))
    assert [record.state for record in cluster.read("t", committed=False)] == ["open"]
    cluster.advance_clock(timedelta(minutes=5))
    assert [record.state for record in cluster.read("t", committed=False)] == ["aborted"]
    with pytest.raises(confluent_kafka.KafkaException):
        producer.commit_transaction(10)
