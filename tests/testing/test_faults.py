"""Faults on demand, as real clients meet them."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import confluent_kafka
import kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from compat_tests.harness.waiting import settled
from tests.protocol.samples import filled
from tests.testing.clients import poll_until, producer_of, raw_client, send, values_of
from wirebroker.api.dispatch import find_apis
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, metadata
from wirebroker.protocol.schema import Struct
from wirebroker.testing import Cluster, ClusterError

REQUESTS = [api.request for api in find_apis().values() if api.advertised]


def test_a_producer_retries_through_two_errors_and_its_record_is_stored_once(start):
    cluster = start(topics={"t": 1})
    fault = cluster.faults.add(api="Produce", error="NOT_LEADER_OR_FOLLOWER", times=2)
    assert send(producer_of(cluster), "t", b"a") is None
    assert (fault.hits, values_of(cluster, "t")) == (2, [b"a"])
    errors = [request.errors for request in cluster.requests if request.api == "Produce"]
    assert errors == [("NOT_LEADER_OR_FOLLOWER",)] * 2 + [()]


@pytest.mark.parametrize(
    ("drop", "is_idempotent", "copies"),
    [("request", False, 1), ("response", False, 2), ("response", True, 1)],
)
def test_only_a_lost_reply_doubles_a_record_and_only_without_idempotence(
    start, drop, is_idempotent, copies
):
    cluster = start(topics={"t": 1})
    fault = cluster.faults.add("Produce", drop=drop, times=1)
    assert send(producer_of(cluster, enable_idempotence=is_idempotent), "t", b"a") is None
    assert (fault.hits, values_of(cluster, "t")) == (1, [b"a"] * copies)


def test_a_delayed_request_is_not_applied_until_its_fault_is_removed(start):
    cluster = start(topics={"t": 1})
    with ThreadPoolExecutor(1) as threads:
        with cluster.faults.add("Produce", delay_ms=600_000) as fault:
            sending = threads.submit(send, producer_of(cluster), "t", b"a")
            settled(lambda: fault.hits)
            assert cluster.read("t") == []
        assert sending.result() is None
    assert values_of(cluster, "t") == [b"a"]


def test_a_delay_ends_by_itself_and_may_end_in_an_error(start):
    cluster = start(topics={"t": 1})
    cluster.faults.add("Produce", delay_ms=30, error="INVALID_RECORD")
    assert send(producer_of(cluster), "t", b"a") == "INVALID_RECORD"
    assert cluster.requests[-1].duration_ms >= 29


def test_the_rest_of_a_request_is_served_when_one_partition_is_struck(start):
    cluster = start(topics={"t": 2, "u": 1})
    fault = cluster.faults.add("Produce", error="INVALID_RECORD", topic="t", partition=0)
    producer = kafka.KafkaProducer(
        bootstrap_servers=cluster.bootstrap_servers, linger_ms=10_000, enable_idempotence=False
    )
    sent = [producer.send(t, b"a", partition=p) for t, p in (("t", 0), ("t", 1), ("u", 0))]
    producer.flush()
    producer.close()
    assert [each.succeeded() for each in sent] == [False, True, True]
    # kafka-python drains partitions from a set, so their order follows the hash seed.
    assert [sorted(r.topics) for r in cluster.requests if r.fault] == [["t", "u"]]
    assert [(r.topic, r.partition) for r in cluster.read("t") + cluster.read("u")] == [
        ("t", 1),
        ("u", 0),
    ]
    assert fault.hits == 1


def test_one_topic_of_an_admin_request_is_refused_and_not_made(start):
    cluster = start()
    cluster.faults.add("CreateTopics", error="POLICY_VIOLATION", topic="bad")
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
    results = admin.create_topics([NewTopic("bad", 1), NewTopic("good", 1)])
    assert results["good"].result() is None
    assert results["bad"].exception().args[0].name() == "POLICY_VIOLATION"
    cluster.create_topic("hidden")
    cluster.faults.add("Metadata", error="TOPIC_AUTHORIZATION_FAILED", topic="hidden")
    errors = {
        n: t.error and t.error.name() for n, t in admin.list_topics(timeout=10).topics.items()
    }
    assert errors == {"good": None, "hidden": "TOPIC_AUTHORIZATION_FAILED"}


def test_a_fetch_fault_finds_a_partition_that_only_the_session_names(start):
    cluster = start(topics={"t": 2})
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=cluster.bootstrap_servers,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=20,
    )
    consumer.assign([kafka.TopicPartition("t", 0), kafka.TopicPartition("t", 1)])
    values = []

    def has_read(count):
        values.extend(r.value for batch in consumer.poll(20).values() for r in batch)
        return len(values) >= count

    for partition in (0, 1):
        cluster.produce("t", "before", partition=partition)
    settled(lambda: has_read(2))
    with cluster.faults.add("Fetch", error="KAFKA_STORAGE_ERROR", partition=0) as fault:
        settled(lambda: has_read(0) and fault.hits)
        cluster.produce("t", "held", partition=0)
        cluster.produce("t", "free", partition=1)
        settled(lambda: has_read(3))
        assert values[2:] == [b"free"]
    settled(lambda: has_read(4))
    consumer.close()
    assert values[2:] == [b"free", b"held"]


def test_a_narrowed_fault_leaves_the_rest_of_a_fetch_or_a_look_up_as_it_was(start):
    cluster = start(topics={"t": 3})
    cluster.faults.add("Fetch", error="KAFKA_STORAGE_ERROR", partition=1)
    cluster.faults.add("Metadata", error="LEADER_NOT_AVAILABLE", topic="struck")
    with raw_client(cluster) as client:
        asked = fetch.FetchTopic("t", partitions=[fetch.FetchPartition(n) for n in range(3)])
        (topic,) = client.call(fetch.Request(topics=[asked]), 12).responses
        names = [metadata.MetadataRequestTopic(name=name) for name in ("struck", "new")]
        found = client.call(metadata.Request(names)).topics
    assert {p.partition_index: p.error_code for p in topic.partitions} == {0: 0, 1: 56, 2: 0}
    assert {t.name: t.error_code for t in found} == {"struck": 5, "new": 0}
    assert sorted(topic for topic in ("struck", "new") if _exists(cluster, topic)) == ["new"]


def _exists(cluster, topic):
    with suppress(ClusterError):
        return cluster.leader(topic)


def test_a_fault_of_one_group_spares_another(start, consumer_of):
    cluster = start(topics={"t": 1})
    cluster.faults.add("OffsetCommit", error="GROUP_AUTHORIZATION_FAILED", group="unlucky")
    place = [confluent_kafka.TopicPartition("t", 0, 7)]
    unlucky, lucky = (consumer_of(cluster, group_id=name) for name in ("unlucky", "lucky"))
    with pytest.raises(confluent_kafka.KafkaException, match="GROUP_AUTHORIZATION_FAILED"):
        unlucky.commit(offsets=place, asynchronous=False)
    lucky.commit(offsets=place, asynchronous=False)
    committed = [each.committed(place, timeout=10)[0].offset for each in (unlucky, lucky)]
    assert committed == [confluent_kafka.OFFSET_INVALID, 7]


def test_a_fault_is_narrowed_by_client_and_broker_and_spares_replication(start, consumer_of):
    cluster = start(3, {"t": 1})
    fetches = cluster.faults.add("Fetch", drop="request")
    fault = cluster.faults.add("*", drop="request", client_id="victim", broker=2)
    for broker, client_id in ((1, "victim"), (2, "other")):
        with raw_client(cluster, broker, client_id) as client:
            assert len(client.call(metadata.Request()).brokers) == 3
    with raw_client(cluster, 2, "victim") as client, pytest.raises(ConnectionResetError):
        client.call(metadata.Request())
    assert send(producer_of(cluster), "t", b"a") is None
    assert (fault.hits, fetches.hits) == (1, 0)


@pytest.mark.parametrize("api", ["FindCoordinator", "JoinGroup", "SyncGroup", "OffsetFetch"])
def test_a_consumer_gets_past_a_coordinator_that_fails_once(start, consumer_of, api):
    cluster = start(topics={"t": 1})
    cluster.produce("t", "a")
    fault = cluster.faults.add(api, error="COORDINATOR_LOAD_IN_PROGRESS", group="readers", times=1)
    consumer = consumer_of(cluster, retry_backoff_ms=10, coordinator_query_interval_ms=50)
    consumer.subscribe(["t"])
    assert (poll_until(bool, consumer), fault.hits) == ([b"a"], 1)


def _values(thing, wanted):
    """Those of the fields, however deep, whose names `wanted` takes."""
    for field in thing.FIELDS:
        value = getattr(thing, field.name)
        for item in (value or ()) if field.array else [value]:
            if isinstance(item, Struct):
                yield from _values(item, wanted)
            elif wanted(field.name):
                yield item


@pytest.mark.slow
def test_every_version_of_every_api_can_fail_and_names_only_what_was_asked():
    names = {"name", "topic", "topic_name", "group_id", "key", "resource_name", "user", "index"}
    names |= {"partition", "partition_index", "partition_id", "transactional_id", "topic_id"}
    code = ErrorCode.UNKNOWN_SERVER_ERROR
    with Cluster(topics={"t": 1}) as cluster, raw_client(cluster) as client:
        for kind in REQUESTS:
            fault = cluster.faults.add(kind.NAME, error=code.name)
            for version in kind.VERSIONS:
                request = filled(kind, version, itertools.count())
                if kind.NAME == "Metadata":
                    request = metadata.Request([metadata.MetadataRequestTopic(name="t")])
                elif kind.NAME == "Fetch":
                    request.session_id, request.session_epoch, request.cluster_id = 0, -1, None
                    request.replica_id, request.replica_state, request.isolation_level = -1, None, 0
                    request.topics[0].topic, request.topics[0].topic_id = "t", _id_of(client, "t")
                reply, case = client.call(request, version), (kind.NAME, version)
                assert code in _values(reply, lambda name: name.endswith("error_code")), case
                if kind.NAME not in ("Metadata", "DescribeLogDirs"):
                    named = set(_values(reply, names.__contains__)) - {"", bytes(16), None}
                    assert named <= set(_values(request, bool)), case
            assert fault.hits == len(kind.VERSIONS)
            fault.remove()


def _id_of(client, topic):
    return (
        client.call(metadata.Request([metadata.MetadataRequestTopic(name=topic)]))
        .topics[0]
        .topic_id
    )


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"api": "produce", "drop": "request"}, "Did you mean 'Produce'"),
        ({"api": "Produce", "error": "NOT_LEADER_FOR_PARTITION"}, "'NOT_LEADER_OR_FOLLOWER'"),
        ({"api": "Produce", "error": 6}, "that of 6 is 'NOT_LEADER_OR_FOLLOWER'"),
        ({"api": "Produce", "error": "NONE"}, "is no error"),
        ({"api": "Produce", "drop": "reply"}, "is no drop"),
        ({"api": "Produce"}, "needs an error"),
        ({"api": "Produce", "drop": "request", "error": "INVALID_RECORD"}, "not both"),
        ({"api": "Produce", "delay_ms": 1, "times": 0}, "times is a whole number"),
        ({"api": "Produce", "delay_ms": "1"}, "delay_ms is a whole number"),
        ({"api": "Produce", "delay_ms": 1, "group": "g"}, "cannot be narrowed by group"),
        ({"api": "Heartbeat", "delay_ms": 1, "topic": "t"}, "cannot be narrowed by topic"),
        ({"api": "Produce", "delay_ms": 1, "broker": 2}, "no broker 2"),
    ],
)
def test_a_fault_that_could_never_strike_is_refused(start, fields, complaint):
    with pytest.raises(ClusterError, match=complaint):
        start().faults.add(**fields)
