"""Once an outcome is decided, every partition gets its marker, whatever stands in the way."""

import os
import resource

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch
from tests.support.client import Client, produce_request
from tests.txn.producers import (
    FILE_LIMIT_BYTES,
    NO_TIME_OUTS,
    PROMPT_TIME_OUTS,
    RawProducer,
    both_protocols,
    disk_full_for,
    is_open,
    limited_file_size,
    new_topic,
    restart,
    story_of,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import add_partitions_to_txn, delete_topics, end_txn

pytestmark = pytest.mark.slow
BUSY = ErrorCode.CONCURRENT_TRANSACTIONS


@both_protocols
def test_a_transaction_that_follows_the_last_at_once_is_never_sent_into_back_off(
    start_broker, bumps
):
    broker = start_broker({"add.partitions.to.txn.retry.backoff.max.ms": 0})
    topic, producer = new_topic(broker), RawProducer(broker).started()
    name, (producer_id, _), rounds = producer.name, producer.identity, 50
    topics = [add_partitions_to_txn.AddPartitionsToTxnTopic(topic, [0])]

    with Client(broker) as client:
        for number in range(rounds):
            identity, sequence = (producer_id, number if bumps else 0), 0 if bumps else number
            if not bumps:
                client.send(add_partitions_to_txn.Request((), name, *identity, topics), 3)
            records = batch(b"x", producer=identity, sequence=sequence, transactional=True)
            client.send(produce_request(topic, records, transactional_id=name), 12 if bumps else 11)
            client.send(end_txn.Request(name, *identity, True), 5 if bumps else 3)
        for _ in range(rounds * (2 if bumps else 3)):
            client.receive()

    assert story_of(broker, topic) == [b"x", "commit"] * rounds


@both_protocols
def test_a_marker_outlasts_a_full_disk_and_holds_up_nobody_else(start_broker, bumps):
    broker = start_broker({"transaction.state.log.num.partitions": 1})
    full, roomy = new_topic(broker), new_topic(broker)
    producer, bystander = (RawProducer(broker, bumps=bumps).started() for _ in range(2))
    producer.write(full, b"promised")

    with disk_full_for(broker, full):
        assert producer.end(committed=True) == 0
        assert (producer.produce(roomy, b"next") if bumps else producer.add(roomy)) == BUSY
        bystander.write(roomy, b"unhindered")
        assert bystander.end(committed=True) == 0
        assert story_of(broker, roomy) == [b"unhindered", "commit"]
        settled(lambda: f"{full}-0 has no transaction marker yet" in broker.output())
        assert is_open(broker, full)

    assert story_of(broker, full) == [b"promised", "commit"]
    producer.write(roomy, b"next")


@both_protocols
def test_after_a_coordinator_dies_the_next_writes_every_marker_again(start_broker, bumps):
    broker = start_broker()
    marked, unmarked = new_topic(broker), new_topic(broker)
    producer = RawProducer(broker, bumps=bumps).started()
    producer.write(marked, b"a")
    producer.write(unmarked, b"b")

    with disk_full_for(broker, unmarked):
        assert producer.end(committed=True) == 0
        assert story_of(broker, marked) == [b"a", "commit"]
        assert is_open(broker, unmarked)
        restart(broker)

    assert story_of(broker, unmarked) == [b"b", "commit"]
    assert story_of(broker, marked) == [b"a", "commit", "commit"]
    code = producer.send_marker(marked, committed=False, coordinator_epoch=0)
    assert code == ErrorCode.TRANSACTION_COORDINATOR_FENCED


def test_a_time_out_runs_on_after_a_coordinator_dies_and_its_producer_recovers(start_broker):
    broker = start_broker(NO_TIME_OUTS)
    topic = new_topic(broker)
    patient, slow = RawProducer(broker).started(), RawProducer(broker, timeout_ms=100).started()
    slow.write(topic, b"slow")
    patient.write(other := new_topic(broker), b"patient")

    broker.overrides |= PROMPT_TIME_OUTS
    restart(broker)

    assert story_of(broker, topic) == [b"slow", "abort"]
    assert patient.end(committed=True) == 0
    assert story_of(broker, other) == [b"patient", "commit"]
    restart(broker)
    assert slow.end(committed=True) == ErrorCode.PRODUCER_FENCED
    assert slow.init(slow.identity) == 0
    assert slow.identity[1] == 1


def test_a_time_out_that_could_not_be_recorded_is_tried_again(start_broker):
    broker = start_broker({"transaction.state.log.num.partitions": 1, **NO_TIME_OUTS})
    topic, slow = new_topic(broker), RawProducer(broker, timeout_ms=1).started()
    slow.write(topic, b"slow")
    padding = RawProducer(broker, "x" * 32_000)
    for _ in range(FILE_LIMIT_BYTES // len(padding.name)):
        padding.started()

    broker.overrides |= PROMPT_TIME_OUTS
    with limited_file_size(os.getpid()) as unlimited:
        restart(broker)  # It inherits the limit.
    settled(lambda: "Could not write to __transaction_state-0" in broker.output())
    assert is_open(broker, topic)

    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, unlimited)
    assert story_of(broker, topic) == [b"slow", "abort"]


def test_a_marker_without_a_leader_waits_for_one(start_broker, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    broker = start_broker({"transaction.state.log.num.partitions": 1, "log.dirs": first})
    producer = RawProducer(broker).started()
    broker.overrides["log.dirs"] = f"{first},{second}"
    restart(broker)
    topic = new_topic(broker)
    producer.write(topic, b"promised")
    assert (second / f"{topic}-0").exists()

    with disk_full_for(broker, topic):
        assert producer.end(committed=True) == 0
        broker.overrides["log.dirs"] = first
        restart(broker)
    settled(lambda: f"LEADER_NOT_AVAILABLE: {topic}-0" in broker.output())
    assert producer.end(committed=True) == BUSY

    broker.overrides["log.dirs"] = f"{first},{second}"
    restart(broker)
    assert story_of(broker, topic) == [b"promised", "commit"]
    assert producer.end(committed=True) == 0


def test_a_marker_is_given_up_when_its_topic_is_deleted(start_broker):
    broker = start_broker()
    topic, producer = new_topic(broker), RawProducer(broker).started()
    producer.write(topic, b"doomed")

    with disk_full_for(broker, topic):
        assert producer.end(committed=True) == 0
        assert producer.end(committed=True) == BUSY
        (result,) = producer.call(delete_topics.Request(topic_names=[topic]), 5).responses
        assert result.error_code == 0
        settled(lambda: producer.end(committed=True) == 0)


def test_a_hanging_transaction_outlives_producer_expiry_until_a_tool_aborts_it(start_broker):
    broker = start_broker(
        {
            "transaction.partition.verification.enable": False,
            "producer.id.expiration.ms": 1,
            "producer.id.expiration.check.interval.ms": 10,
        }
    )
    topic, producer = new_topic(broker), RawProducer(broker).started()
    assert producer.produce(topic, b"hanging") == 0
    with Client(broker) as client:
        assert client.produce(topic, batch(b"idle", producer=(10**6, 0))).error_code == 0
        gap = batch(b"expired", producer=(10**6, 0), sequence=5)
        settled(lambda: client.produce(topic, gap).error_code == 0)
    assert is_open(broker, topic)

    assert producer.send_marker(topic, committed=False, coordinator_epoch=0) == 0

    assert story_of(broker, topic) == [b"hanging", b"idle", b"expired", "abort"]


def test_a_marker_without_a_producer_is_refused(broker):
    topic = new_topic(broker)
    code = RawProducer(broker).send_marker(topic, committed=False, coordinator_epoch=0)
    assert code == ErrorCode.INVALID_REQUEST
    assert story_of(broker, topic) == []
