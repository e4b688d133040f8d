"""Clients from before Kafka 4, which speak older versions of every request."""

import pytest

from compat_tests.clients.catalog import case
from compat_tests.clients.client import unique
from compat_tests.clients.handles import share_out
from compat_tests.clients.old import OLD_LIBRARIES
from compat_tests.clients.records import Record, numbered, values
from compat_tests.harness.waiting import assert_becomes

pytestmark = pytest.mark.parametrize("library", [case(library) for library in OLD_LIBRARIES])


def test_what_it_produces_it_and_a_new_client_read(client, witness):
    topic = witness.new_topic()
    records = [Record(b"v", b"k", (("name", b"value"),)), Record(None, b"gone"), *numbered(3)]

    offsets = client.producer(compression="gzip", idempotent=True).send(topic, records)

    assert offsets == [0, 1, 2, 3, 4]
    assert client.read(topic, 5) == witness.read(topic, 5) == records


def test_its_group_shares_partitions_and_commits(client, witness):
    records = numbered(3) + numbered(2, partition=1)
    topic, group = witness.topic_with(records, partitions=2), unique("group")
    first = client.consumer(topic, group=group)
    assert set(first.take(5)) == set(records)
    first.commit()

    share_out(2, first, client.consumer(topic, group=group))

    assert witness.admin.group_offsets(group, topic) == {0: 3, 1: 2}


def test_its_transactions_carry_records_and_offsets(client, witness):
    source, target, group = witness.topic_with(numbered(3)), witness.new_topic(), unique("group")
    consumer = client.consumer(source, group=group)
    producer = client.producer(transactional_id=unique("txn"), consumer=consumer)
    consumer.take(3)

    for value, offset, end in ((b"kept", 2, producer.commit), (b"dropped", 3, producer.abort)):
        producer.begin()
        producer.send(target, [Record(value)])
        producer.send_offset(source, offset)
        end()
    witness.write(target, [Record(b"last")])

    assert values(client.read(target, 2, read_committed=True)) == [b"kept", b"last"]
    assert_becomes(lambda: witness.admin.group_offsets(group, source), {0: 2})
