"""Transactions. Java and franz-go speak the KIP-890 protocol; the rest, the older one."""

import pytest

from compat_tests.clients.catalog import Can, each_library
from compat_tests.clients.client import unique
from compat_tests.clients.errors import Code, refused
from compat_tests.clients.handles import LATEST
from compat_tests.clients.records import Record, by_offset, numbered, one_in_each, values
from compat_tests.harness.waiting import assert_becomes

# Which one depends on the request's version, and on whether it writes or ends the transaction.
FENCED = (Code.PRODUCER_FENCED, Code.INVALID_PRODUCER_EPOCH)


def begin_with(producer, topic, *values):
    producer.begin()
    producer.send(topic, [Record(value) for value in values])


def assert_stable_offset_becomes(witness, topic, offset):
    """Markers are written after the producer has its answer."""
    assert_becomes(lambda: witness.admin.offset_at(topic, LATEST, read_committed=True), offset)


@pytest.mark.kafka_sample
@each_library(Can.TRANSACTIONS)
def test_aborted_records_are_hidden_only_from_read_committed(client, witness):
    topic = witness.new_topic()
    producer = client.producer(transactional_id=unique("txn"))

    begin_with(producer, topic, b"a", b"b")
    producer.commit()
    begin_with(producer, topic, b"aborted")
    producer.abort()
    begin_with(producer, topic, b"c")
    producer.commit()

    committed = {0: b"a", 1: b"b", 5: b"c"}  # Markers take 2, 4 and 6.
    assert by_offset(client.read(topic, 3, read_committed=True)) == committed
    assert by_offset(client.read(topic, 4)) == {**committed, 3: b"aborted"}


@pytest.mark.cluster_sample
@each_library(Can.TRANSACTIONS)
def test_a_transaction_spans_topics_and_partitions(client, witness):
    orders, audit = witness.new_topic(partitions=2), witness.new_topic()
    producer = client.producer(transactional_id=unique("txn"))

    for label, end in (("aborted", producer.abort), ("committed", producer.commit)):
        producer.begin()
        producer.send(orders, one_in_each(range(2), label))
        producer.send(audit, numbered(1, label))
        end()

    for topic, partition in ((orders, 0), (orders, 1), (audit, 0)):
        received = witness.read(topic, 1, partition=partition, read_committed=True)
        assert by_offset(received) == {2: b"committed-%d" % partition}


@each_library(Can.TRANSACTIONS)
def test_an_open_transaction_holds_back_all_behind_it(library, client, witness):
    topic = witness.topic_with([Record(b"before")])
    producer = client.producer(transactional_id=unique("txn"))
    begin_with(producer, topic, b"open")
    witness.write(topic, [Record(b"behind")])

    consumer = client.consumer(topic, read_committed=True)

    assert values(consumer.take(1)) == [b"before"]
    if library.can(Can.LIST_STABLE_OFFSET):
        assert client.admin.offset_at(topic, LATEST, read_committed=True) == 1
        assert client.admin.offset_at(topic, LATEST) == 3
    producer.commit()
    assert values(consumer.take(2)) == [b"open", b"behind"]


@each_library(Can.TRANSACTIONS)
def test_interleaved_transactions_end_independently(client, witness):
    topic = witness.new_topic()
    loser, winner = (client.producer(transactional_id=unique("txn")) for _ in range(2))
    begin_with(loser, topic, b"lost-1")
    begin_with(winner, topic, b"won-1")
    loser.send(topic, [Record(b"lost-2")])
    winner.send(topic, [Record(b"won-2")])

    winner.commit()
    loser.abort()

    assert by_offset(client.read(topic, 2, read_committed=True)) == {1: b"won-1", 3: b"won-2"}
    # From here, the aborted transaction began before the fetch does.
    assert values(client.read(topic, 1, offset=2, read_committed=True)) == [b"won-2"]


@pytest.mark.cluster_sample
@each_library(Can.TRANSACTIONS)
def test_a_restarted_producer_fences_its_old_self(client, witness):
    topic, transactional_id = witness.new_topic(), unique("txn")
    old = client.producer(transactional_id=transactional_id)
    begin_with(old, topic, b"draft")

    new = client.producer(transactional_id=transactional_id)
    begin_with(new, topic, b"final")
    new.commit()

    with refused(*FENCED):
        old.commit()
    assert by_offset(witness.read(topic, 1, read_committed=True)) == {2: b"final"}


@pytest.mark.slow
@each_library(Can.TRANSACTIONS)
def test_a_transaction_that_outlives_its_timeout_is_aborted(library, client, witness):
    topic = witness.new_topic()
    producer = client.producer(transactional_id=unique("txn"), transaction_timeout_ms=2000)
    begin_with(producer, topic, b"too slow")

    assert_stable_offset_becomes(witness, topic, 2)

    with refused(*([Code.INVALID_TXN_STATE] if library.kip_890_transactions else FENCED)):
        producer.commit()
    witness.write(topic, [Record(b"after")])
    assert by_offset(witness.read(topic, 1, read_committed=True)) == {2: b"after"}


@each_library(Can.TRANSACTIONS)
def test_offsets_in_a_transaction_count_only_if_it_commits(client, witness):
    source, target = witness.topic_with(numbered(3)), witness.new_topic()
    group, transactional_id = unique("group"), unique("txn")

    def copy(end):
        consumer = client.consumer(source, group=group, transactional_id=transactional_id)
        producer = client.producer(transactional_id=transactional_id, consumer=consumer)
        records = consumer.take(3)
        begin_with(producer, target, *values(records))
        producer.send_offset(source, records[-1].offset + 1)
        assert witness.admin.group_offsets(group, source) == {}
        getattr(producer, end)()
        consumer.close()

    copy("abort")
    copy("commit")

    assert_becomes(lambda: witness.admin.group_offsets(group, source), {0: 3})
    copied = witness.read(target, 3, read_committed=True)
    assert by_offset(copied) == {4: b"record-0", 5: b"record-1", 6: b"record-2"}
