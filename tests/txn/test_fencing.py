"""Epochs: zombies, bumps and their retries, and requests that come late."""

import time

import pytest

from tests.support.batches import batch
from tests.support.client import Client
from tests.txn.producers import (
    NO_TIME_OUTS,
    PROMPT_TIME_OUTS,
    RawProducer,
    both_protocols,
    disk_full_for,
    is_open,
    new_topic,
    restart,
    story_of,
)
from wirebroker.coordinator.routing import partition_for
from wirebroker.log.producer_state import ProducerStateManager
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TRANSACTIONS_TOPIC
from wirebroker.records.markers import EndTransactionMarker, build_marker
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.records.validation import read_single_batch
from wirebroker.txn.records import SERDE, to_record
from wirebroker.txn.transaction import TransactionMetadata

LAST_EPOCH = 32766


def test_a_repeated_bump_gets_the_same_epoch_even_after_a_crash(start_broker):
    producer = RawProducer(start_broker()).started()
    producer_id = producer.identity[0]
    assert producer.init((producer_id, 0)) == producer.init((producer_id, 1)) == 0
    restart(producer.broker)

    assert producer.init((producer_id, 1)) == 0
    assert producer.identity == (producer_id, 2)
    assert producer.init((producer_id, 0)) == ErrorCode.PRODUCER_FENCED


def test_a_successor_leaves_its_predecessor_no_bump_to_repeat(broker):
    old = RawProducer(broker).started()
    RawProducer(broker, old.name).started()
    assert old.init(old.identity) == ErrorCode.PRODUCER_FENCED


@both_protocols
def test_a_zombie_is_aborted_and_its_successor_answered_at_once(broker, bumps):
    topic, zombie = new_topic(broker), RawProducer(broker, bumps=bumps).started()
    zombie.write(topic, b"draft")

    successor = RawProducer(broker, zombie.name, bumps=bumps).started()

    assert successor.identity == (zombie.identity[0], 2)
    assert zombie.produce(topic, b"more") == ErrorCode.INVALID_PRODUCER_EPOCH
    assert zombie.end(committed=True) == ErrorCode.PRODUCER_FENCED
    assert story_of(broker, topic) == [b"draft", "abort"]


def test_a_successor_is_told_to_wait_while_the_zombie_cannot_be_aborted(start_broker):
    broker = start_broker()
    topic, other, zombie = new_topic(broker), new_topic(broker), RawProducer(broker).started()
    zombie.write(topic, b"draft")
    successor = RawProducer(broker, zombie.name)

    with disk_full_for(broker, topic):
        assert successor.init() == ErrorCode.CONCURRENT_TRANSACTIONS
        assert zombie.produce(other, b"more") == ErrorCode.INVALID_PRODUCER_EPOCH
        assert zombie.end(committed=True) == ErrorCode.PRODUCER_FENCED

    assert story_of(broker, topic) == [b"draft", "abort"]
    assert successor.started().identity == (zombie.identity[0], 2)


@both_protocols
def test_a_late_write_does_not_reopen_an_aborted_transaction(broker, bumps):
    topic, producer = new_topic(broker), RawProducer(broker, bumps=bumps).started()
    producer.write(topic, b"in time")
    then = producer.identity
    assert producer.end(committed=False) == 0
    assert story_of(broker, topic) == [b"in time", "abort"]

    code = producer.produce(topic, b"late", identity=then, version=12 if bumps else 10)

    assert code == (ErrorCode.INVALID_PRODUCER_EPOCH if bumps else ErrorCode.INVALID_TXN_STATE)
    assert not is_open(broker, topic)


def test_a_marker_between_verifying_a_write_and_appending_it_voids_the_answer():
    producers, producer = ProducerStateManager(), ProducerIdAndEpoch(7, 0)
    header = read_single_batch(
        memoryview(batch(b"late", producer=producer, transactional=True))
    ).header
    guard = producers.start_verification(producer, 0, bumps_epoch=False, now_ms=0)
    producers.check_batch(header, guard)

    marker = EndTransactionMarker(producer, committed=False, coordinator_epoch=0)
    producers.apply_marker(build_marker(marker, 0).header, marker)

    with pytest.raises(ApiError, match="INVALID_TXN_STATE"):
        producers.check_batch(header, guard)


def test_a_late_end_txn_is_refused_and_a_true_retry_is_not(broker):
    topic, producer = new_topic(broker), RawProducer(broker, bumps=True).started()
    first = producer.identity
    producer.write(topic, b"one")
    assert producer.end(committed=False) == producer.end(committed=False, identity=first) == 0
    assert producer.identity == (first[0], 1)

    producer.write(topic, b"two")

    assert producer.end(committed=False, identity=first) == ErrorCode.PRODUCER_FENCED
    assert producer.end(committed=True) == 0
    assert story_of(broker, topic) == [b"one", "abort", b"two", "commit"]


def spend_epochs(producer):
    """Plants the record that 32,766 bumps would leave. The broker is left with no ids in hand."""
    spent = ProducerIdAndEpoch(producer.started().identity[0], LAST_EPOCH)
    transaction = TransactionMetadata(spent, producer.timeout_ms, time.time_ns() // 10**6)
    key, value = SERDE.encode(to_record(producer.name, transaction))
    with Client(producer.broker, "__admin_client") as client:
        home = partition_for(producer.name, 50)
        assert client.produce(TRANSACTIONS_TOPIC, batch(value, keys=[key]), home).error_code == 0
    restart(producer.broker)
    producer.identity = spent
    return spent


def test_a_commit_at_the_last_epoch_brings_a_new_id(start_broker):
    broker = start_broker()
    topic, producer = new_topic(broker), RawProducer(broker, bumps=True)
    spent = spend_epochs(producer)
    producer.write(topic, b"last")

    assert producer.end(committed=True) == 0
    fresh = producer.identity
    assert (fresh[0] != spent[0], fresh[1]) == (True, 0)
    assert producer.end(committed=True, identity=spent) == 0
    assert producer.identity == fresh
    producer.write(topic, b"first")
    assert producer.end(committed=True) == 0
    assert story_of(broker, topic) == [b"last", "commit", b"first", "commit"]


@pytest.mark.slow
def test_a_time_out_at_the_last_epoch_brings_a_new_id_to_a_broker_that_has_none(start_broker):
    broker = start_broker(NO_TIME_OUTS)
    topic, producer = new_topic(broker), RawProducer(broker, timeout_ms=1)
    spent = spend_epochs(producer)
    producer.write(topic, b"last")

    broker.overrides |= PROMPT_TIME_OUTS
    restart(broker)

    assert story_of(broker, topic) == [b"last", "abort"]
    assert producer.init(spent) == 0
    assert (producer.identity[0] != spent[0], producer.identity[1]) == (True, 0)
