"""What clients can make the broker remember: partitions, fetch sessions and producers."""

import pytest

from compat_tests.harness.waiting import settled
from tests.server.scenes import Bystander
from tests.support.batches import batch
from tests.support.client import fetch_request, produce_request
from wirebroker.log.producer_state import MAX_OPEN_TRANSACTIONS, MAX_PRODUCERS, ProducerStateManager
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import (
    create_partitions,
    create_topics,
    delete_topics,
    find_coordinator,
    metadata,
)
from wirebroker.records.batch import TRANSACTIONAL, BatchHeader
from wirebroker.records.record import ProducerIdAndEpoch


def test_the_cluster_has_at_most_max_partitions(start_broker, connect):
    broker = start_broker({"max.partitions": 10})
    client = connect(broker, Bystander)
    wanted = [
        create_topics.CreatableTopic(name, n, 1) for name, n in [("a", 6), ("b", 6), ("c", 3)]
    ]
    first, second, third = client.call(create_topics.Request(wanted)).topics
    assert (first.error_code, third.error_code) == (0, 0)
    assert second.error_code == ErrorCode.POLICY_VIOLATION
    assert "max.partitions, which is 10" in second.error_message

    grow = create_partitions.Request([create_partitions.CreatePartitionsTopic("c", 4, None)])
    assert client.call(grow).results[0].error_code == ErrorCode.POLICY_VIOLATION
    names = [metadata.MetadataRequestTopic(name=f"auto-{n}") for n in range(100)]
    assert all(topic.error_code for topic in client.call(metadata.Request(names)).topics)
    assert broker.output().count("Could not create topic") == 10
    client.assert_is_served()

    client.call(delete_topics.Request(topic_names=["a"]), 5)
    assert client.call(grow).results[0].error_code == 0
    assert client.call(find_coordinator.Request(key="group"), 2).error_code == 0


def test_a_reader_past_the_session_limit_is_served_without_one(start_broker, connect):
    client = connect(start_broker({"max.incremental.fetch.session.cache.slots": 2}), Bystander)
    client.assert_is_served()
    replies = [client.call(fetch_request(client.topic, session_epoch=0), 12) for _ in range(3)]
    assert [bool(reply.session_id) for reply in replies] == [True, True, False]
    assert replies[2].responses[0].partitions[0].records


def test_a_session_keeps_no_name_that_a_topic_could_not_have(client):
    assert client.call(fetch_request("x" * 250, session_epoch=0), 12).session_id == 0
    session_id = client.call(fetch_request("x" * 249, session_epoch=0), 12).session_id
    assert session_id
    amended = client.call(fetch_request("x" * 30_000, session_id=session_id, session_epoch=1), 12)
    assert amended.error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND


def is_remembered(client, topic, producer_id):
    """Only a remembered producer is refused for a gap in its sequence."""
    code = client.produce(topic, batch(b"x", producer=(producer_id, 0), sequence=99)).error_code
    return {0: False, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER: True}[code]


def test_a_quiet_producer_expires(start_broker, connect):
    settings = {"producer.id.expiration.ms": 60_000, "producer.id.expiration.check.interval.ms": 20}
    client = connect(start_broker(settings), Bystander)
    client.produce(client.topic, batch(b"recent", producer=(1, 0)))
    client.produce(client.topic, batch(b"old", timestamps=[1], producer=(2, 0)))
    settled(lambda: not is_remembered(client, client.topic, 2))
    assert is_remembered(client, client.topic, 1)


@pytest.mark.slow
def test_a_flood_of_producer_ids_displaces_only_the_quietest(client, bystander):
    topic, quiet, active = bystander.topic, 1, 2
    bystander.produce(topic, batch(b"x", producer=(quiet, 0)))
    for half in range(2):
        bystander.produce(topic, batch(b"x", producer=(active, 0), sequence=half))
        for number in range(MAX_PRODUCERS // 2):
            records = batch(b"x", producer=(10 + 2 * number + half, 0))
            client.send(produce_request(topic, records, acks=0), 11)
        client.list_offset(topic)
    assert is_remembered(bystander, topic, active)
    assert not is_remembered(bystander, topic, quiet)


def first_batch(producer_id, attributes=TRANSACTIONAL):
    fields = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": 0}
    return BatchHeader(base_offset=producer_id, attributes=attributes, **fields)


def guard_for(producers, producer_id):
    return producers.start_verification(
        ProducerIdAndEpoch(producer_id, 0), 0, bumps_epoch=False, now_ms=0
    )


def test_the_oldest_guards_are_voided_to_make_room():
    producers = ProducerStateManager()
    guards = [guard_for(producers, number) for number in range(MAX_PRODUCERS + 1)]
    producers.check_batch(first_batch(MAX_PRODUCERS), guards[-1])
    with pytest.raises(ApiError, match="transaction has ended"):
        producers.check_batch(first_batch(0), guards[0])


def test_open_transactions_are_never_forgotten_and_so_have_a_limit():
    producers = ProducerStateManager()
    for number in range(MAX_OPEN_TRANSACTIONS):
        producers.apply_batch(first_batch(number))
    for number in range(MAX_PRODUCERS, 2 * MAX_PRODUCERS):
        producers.apply_batch(first_batch(number, attributes=0))
    assert len(producers.states) <= MAX_PRODUCERS
    assert producers.states.keys() >= set(range(MAX_OPEN_TRANSACTIONS))
    with pytest.raises(ApiError, match="10000 transactions open"):
        producers.check_batch(first_batch(10**6), guard_for(producers, 10**6))
