"""A fault's `after`, `rate`, `applied`, `action` and `max_bytes`."""

import pytest

from tests.testing.clients import poll_until, producer_of, raw_client, send, values_of
from wirebroker.protocol.messages import metadata
from wirebroker.testing import ClusterError


def outcomes(cluster, count):
    producer = producer_of(cluster)
    return [send(producer, "t", b"%d" % number) for number in range(count)]


def test_each_fault_skips_its_own_first_matches(start):
    cluster = start(topics={"t": 1})
    cluster.faults.add("Produce", error="INVALID_RECORD", after=1, times=2)
    cluster.faults.add("Produce", error="POLICY_VIOLATION", after=4, times=1)
    first, second = "INVALID_RECORD", "POLICY_VIOLATION"
    assert outcomes(cluster, 6) == [None, first, first, None, second, None]


def test_a_rate_hits_the_same_requests_for_the_same_seed(start):
    cluster, hits = start(topics={"t": 1}), []
    for seed in 1, 1, 2:
        with cluster.faults.add("Produce", error="INVALID_RECORD", rate=0.3, seed=seed):
            hits.append([number for number, error in enumerate(outcomes(cluster, 60)) if error])
    assert hits[0] == hits[1] != hits[2]
    assert 9 <= len(hits[0]) <= 27


@pytest.mark.parametrize(("is_idempotent", "stored"), [(False, [b"a", b"a"]), (True, [b"a"])])
def test_an_applied_error_follows_the_append(start, is_idempotent, stored):
    cluster = start(topics={"t": 1})
    cluster.faults.add("Produce", error="NOT_ENOUGH_REPLICAS_AFTER_APPEND", applied=True, times=1)
    assert send(producer_of(cluster, enable_idempotence=is_idempotent), "t", b"a") is None
    assert values_of(cluster, "t") == stored


def test_an_applied_delay_holds_only_the_reply(start):
    cluster = start(topics={"t": 1})
    producer = producer_of(cluster)
    with cluster.faults.add("Produce", delay_ms=3_000_000, applied=True):
        producer.produce("t", b"a")
        assert values_of(cluster, "t", count=1) == [b"a"]
        assert producer.flush(0) == 1
    assert producer.flush(30) == 0


def test_max_bytes_gives_a_batch_for_each_fetch(start, consumer_of):
    cluster = start(topics={"t": 1})
    for value in "abcd":
        cluster.produce("t", value)
    fault, consumer = cluster.faults.add("Fetch", max_bytes=1, times=3), consumer_of(cluster)
    consumer.subscribe(["t"])
    poll_until(lambda values: len(values) == 4, consumer)
    assert fault.hits == 3
    assert len([each for each in cluster.requests if each.api == "Fetch"]) >= 4


@pytest.mark.slow
@pytest.mark.parametrize("action", ["move-leader", "rolling-restart"])
def test_a_leader_moves_just_before_a_produce(start, action):
    cluster = start(3, topics={"t": 1})
    before, producer = cluster.leader("t"), producer_of(cluster, enable_idempotence=True)
    cluster.faults.add("Produce", action=action, after=1, times=1)
    assert [send(producer, "t", value) for value in (b"a", b"b", b"c")] == [None] * 3
    assert values_of(cluster, "t") == [b"a", b"b", b"c"]
    brokers = [each.broker for each in cluster.requests if each.api == "Produce"]
    assert brokers[0] == before
    # After a rolling restart the first leader may lead again, but in a later epoch.
    (topic,) = raw_client(cluster).call(metadata.Request(None)).topics
    assert topic.partitions[0].leader_epoch > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "error"),
    [("evict-member", "UNKNOWN_MEMBER_ID"), ("move-coordinator", "NOT_COORDINATOR")],
)
def test_a_commit_meets_the_action(start, consumer_of, action, error):
    cluster = start(2, topics={"t": 1}, config={"offsets.topic.num.partitions": 1})
    cluster.produce("t", "a")
    consumer = consumer_of(cluster)
    consumer.subscribe(["t"])
    poll_until(len, consumer)
    cluster.faults.add("OffsetCommit", action=action, times=1)
    consumer.commit()

    def commits():
        return [each.errors for each in cluster.requests if each.api == "OffsetCommit"]

    poll_until(lambda _: commits(), consumer)
    assert commits()[0] == (error,)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"delay_ms": 1, "after": -1}, "after is a whole number"),
        ({"delay_ms": 1, "rate": 0}, "rate is the share"),
        ({"delay_ms": 1, "rate": 50}, "rate is the share"),
        ({"delay_ms": 1, "seed": 3}, "give a rate below 1"),
        ({"drop": "request", "applied": True}, 'use drop="response"'),
        ({"applied": True}, "needs an error"),
        ({"action": "evict"}, "Did you mean 'evict-member'"),
        ({"action": "move-leader"}, "needs several brokers"),
        ({"max_bytes": 1}, "only for a fault whose api is 'Fetch'"),
    ],
)
def test_a_fault_that_cannot_work_is_refused(start, fields, message):
    with pytest.raises(ClusterError, match=message):
        start().faults.add("Produce", **fields)
