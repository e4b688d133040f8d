"""Producer ids and sequences, through crashes and lost records."""

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch
from tests.support.client import Client
from tests.txn.producers import RawProducer, new_topic, restart
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import init_producer_id

OUT_OF_ORDER = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def new_producer(broker):
    with Client(broker) as client:
        reply = client.call(init_producer_id.Request(None))
    assert reply.error_code == 0
    return reply.producer_id, reply.producer_epoch


def send(broker, topic, producer, sequence):
    with Client(broker) as client:
        result = client.produce(topic, batch(b"x", producer=producer, sequence=sequence))
    return result.error_code, result.base_offset


def test_a_lost_reply_is_given_again_for_the_last_five_batches_after_a_crash(start_broker):
    broker = start_broker()
    topic, producer = new_topic(broker), new_producer(broker)
    first = [send(broker, topic, producer, sequence) for sequence in range(6)]
    assert first == [(0, offset) for offset in range(6)]

    for stop in (broker.kill, broker.stop):
        stop()
        broker.start()
        assert [send(broker, topic, producer, sequence) for sequence in range(1, 6)] == first[1:]
        assert send(broker, topic, producer, 0)[0] == OUT_OF_ORDER
        assert send(broker, topic, producer, 7)[0] == OUT_OF_ORDER


def test_sequence_zero_follows_the_largest(broker):
    topic, producer = new_topic(broker), new_producer(broker)
    assert send(broker, topic, producer, 2**31 - 1) == (0, 0)
    assert send(broker, topic, producer, 1)[0] == OUT_OF_ORDER
    assert send(broker, topic, producer, 0) == (0, 1)


@pytest.mark.slow
def test_no_producer_id_is_reused_after_a_crash(start_broker):
    broker, ids = start_broker(), []
    for _ in range(3):
        ids += [new_producer(broker)[0], RawProducer(broker).started().identity[0]]
        restart(broker)
    assert len(set(ids)) == 6


def test_a_producer_is_remembered_after_retention_has_taken_its_records(start_broker):
    broker = start_broker({"log.retention.check.interval.ms": 10})
    topic, producer = new_topic(broker, configs={"retention.ms": 1}), new_producer(broker)
    assert send(broker, topic, producer, 0) == (0, 0)
    with Client(broker) as client:
        settled(lambda: client.list_offset(topic, -2).offset == 1)
    restart(broker)

    assert send(broker, topic, producer, 5)[0] == OUT_OF_ORDER
    assert send(broker, topic, producer, 1) == (0, 1)


def test_a_forgotten_producer_may_start_at_any_sequence(start_broker):
    broker = start_broker(
        {"producer.id.expiration.ms": 1, "producer.id.expiration.check.interval.ms": 10}
    )
    topic, producer = new_topic(broker), new_producer(broker)
    assert send(broker, topic, producer, 0) == (0, 0)
    settled(lambda: send(broker, topic, producer, 5) == (0, 1))


def test_an_unknown_producer_must_start_at_zero_under_transaction_version_2(broker, client):
    topic, producer = new_topic(broker), RawProducer(broker).started()
    records = batch(b"x", producer=producer.identity, sequence=5, transactional=True)
    result = client.produce(topic, records, version=12, transactional_id=producer.name)
    assert result.error_code == OUT_OF_ORDER
