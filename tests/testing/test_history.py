"""Why a group rebalanced, and how a transaction ended."""

import logging
from datetime import timedelta

import confluent_kafka
import pytest

from compat_tests.harness.waiting import settled
from tests.coordinator.groups.streams.test_on_a_broker import join
from tests.testing.clients import poll_until, producer_of, raw_client, send
from wirebroker.protocol.messages import leave_group
from wirebroker.protocol.messages import streams_group_heartbeat as streams
from wirebroker.testing import ClusterError

PROTOCOLS = {
    "classic": {"heartbeat.interval.ms": 50},
    "consumer": {"group.protocol": "consumer"},
}
QUICK = {
    "group.consumer.heartbeat.interval.ms": 50,
    "group.consumer.min.heartbeat.interval.ms": 50,
    "group.consumer.assignment.interval.ms": 0,
}


def stable_after(cluster, count, *consumers):
    """The latest event, once there are that many and the group is stable."""

    def is_stable(_):
        events = cluster.group_history("readers")
        return len(events) >= count and events[-1].duration_ms is not None

    poll_until(is_stable, *consumers)
    return cluster.group_history("readers")[count - 1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", PROTOCOLS)
def test_each_rebalance_has_its_cause_and_its_moves(start, consumer_of, caplog, kind):
    caplog.set_level(logging.INFO, "wirebroker.coordinator")
    cluster = start(topics={"t": 2, "u": 1}, config=QUICK)
    refresh = {"topic.metadata.refresh.interval.ms": 100}
    a, b = (consumer_of(cluster, client_id=id, **PROTOCOLS[kind], **refresh) for id in "ab")
    a.subscribe(["t"])
    first = stable_after(cluster, 1, a)
    assert (first.kind, first.members, first.moved) == (
        kind,
        1,
        (("t", 0, None, "a"), ("t", 1, None, "a")),
    )
    b.subscribe(["t"])
    second = stable_after(cluster, 2, a, b)
    assert [move[2:] for move in second.moved] == [("a", "b")]
    assert second.generation == first.generation + 1
    cluster.alter_topic("t", partitions=3)
    assert ("t", 2, None) in [move[:3] for move in stable_after(cluster, 3, a, b).moved]
    b.close()
    stable_after(cluster, 4, a)
    a.subscribe(["t", "u"])
    stable_after(cluster, 5, a)
    cluster.rebalance("readers")
    stable_after(cluster, 6, a)
    cluster.evict_member("readers")
    stable_after(cluster, 8, a)
    cluster.advance_clock(timedelta(minutes=1))

    events = [(each.client_id, each.reason) for each in cluster.group_history("readers")]
    assert events.pop(2)[1] == "partitions changed"
    assert events[:8] == [
        *(("a", "joined"), ("b", "joined"), ("b", "left"), ("a", "subscription changed")),
        *((None, "forced"), ("a", "evicted"), ("a", "joined"), ("a", "session expired")),
    ]
    assert "with 2 members. Cause: client 'b': joined." in caplog.text


@pytest.mark.slow
def test_a_member_that_does_not_rejoin_meets_the_rebalance_timeout(start, consumer_of):
    cluster = start(topics={"t": 2})
    slow = consumer_of(
        cluster,
        client_id="slow",
        heartbeat_interval_ms=50,
        session_timeout_ms=600_000,
        max_poll_interval_ms=600_000,
    )
    slow.subscribe(["t"], on_revoke=lambda *_: None)  # So that it rejoins only within a poll.
    stable_after(cluster, 1, slow)
    cluster.rebalance("readers")
    for _ in range(2):  # Its heartbeats keep its session alive.
        seen = cluster.requests[-1].number
        settled(lambda n=seen: [r for r in cluster.requests if r.number > n and "Heart" in r.api])
        cluster.advance_clock(timedelta(seconds=310))
    assert cluster.group_history("readers")[2][4:6] == ("rebalance timeout", "slow")


def test_a_leave_has_the_clients_own_reason(start, consumer_of):
    cluster = start(topics={"t": 1})
    consumer = consumer_of(cluster)
    consumer.subscribe(["t"])
    member_id = stable_after(cluster, 1, consumer).member_id
    with raw_client(cluster) as client:
        client.call(
            leave_group.Request(
                "readers", members=[leave_group.MemberIdentity(member_id, None, "deploying")]
            )
        )
    left = cluster.group_history("readers")[1]
    assert (left.reason, left.detail, left.members) == ("left", "deploying", 0)


@pytest.mark.slow
def test_a_share_group_has_a_history_too(start):
    cluster = start(topics={"t": 1})
    settings = {"bootstrap.servers": cluster.bootstrap_servers, "group.id": "readers"}
    consumer = confluent_kafka.ShareConsumer(settings | {"client.id": "s"})
    consumer.subscribe(["t"])
    settled(
        lambda: (consumer.poll(0.05), any(e.moved for e in cluster.group_history("readers")))[1]
    )
    consumer.close()
    events = settled(lambda: cluster.group_history("readers"), lambda all: all[-1].reason == "left")
    assert (events[0].kind, events[0].reason, events[0].client_id) == ("share", "joined", "s")
    assert events[-1].moved == (("t", 0, "s", None),)


def test_each_way_that_a_transaction_ends_is_recorded(start):
    cluster = start(topics={"t": 1})

    def writing(client_id, producer=None):
        if producer is None:
            producer = producer_of(cluster, transactional_id="x", client_id=client_id)
            producer.init_transactions()
        producer.begin_transaction()
        send(producer, "t", b"a")
        return producer

    first = writing("first")
    first.commit_transaction()
    writing("first", first).abort_transaction()
    writing("first", first)
    second = writing("second")
    cluster.advance_clock(timedelta(minutes=2))
    assert [each[2:5] for each in cluster.transaction_history("x")] == [
        ("committed", "first", None),
        ("aborted", "first", None),
        ("fenced", "first", "second"),
        ("timed out", "second", None),
    ]
    assert cluster.transaction_history()[-1].duration_ms >= 120_000
    del second
    cluster.reset()
    assert cluster.transaction_history() == []


def test_they_can_be_turned_off(start):
    with pytest.raises(ClusterError, match="diagnostics=False"):
        start(diagnostics=False).group_history("g")


def test_a_streams_group_has_a_history_too(start):
    cluster = start(topics={"t": 1}, config={"group.streams.initial.rebalance.delay.ms": 0})
    client = raw_client(cluster, client_id="app")
    joined = join(client, "counts", streams.Subtopology("0", source_topics=["t"]))
    assert joined.active_tasks
    client.call(streams.Request("counts", "thread", member_epoch=-1))
    assert [(e.kind, e.reason, e.client_id, e.moved) for e in cluster.group_history("counts")] == [
        ("streams", "joined", "app", (("t", 0, None, "app"),)),
        ("streams", "left", "app", (("t", 0, "app", None),)),
    ]
