"""Produce, where only our own way of serving it could go wrong."""

import pytest

from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_topics, metadata, produce


def entry(records, name="", topic_id=bytes(16)):
    return produce.TopicProduceData(name, topic_id, [produce.PartitionProduceData(0, records)])


def test_of_a_partition_named_under_two_entries_the_last_batch_is_taken(client):
    topic = client.create_topic()
    request = produce.Request(None, 1, 1000, [entry(batch(v), topic) for v in (b"first", b"last")])
    assert len(client.call(request, 11).responses) == 1
    assert values_in(client.fetch(topic).records) == {0: b"last"}


@pytest.mark.slow
def test_a_write_by_id_never_lands_in_a_new_topic_of_the_same_name(broker, client):
    # Packing these takes a while, in a thread, and the last partition's turn comes after them.
    slow = client.create_topic(
        partitions=8, configs={"compression.type": "zstd", "compression.zstd.level": 19}
    )
    topic = client.create_topic()
    asked = [metadata.MetadataRequestTopic(name=name) for name in (slow, topic)]
    slow_id, old_id = (each.topic_id for each in client.call(metadata.Request(asked)).topics)
    text = " ".join(str(n * n) for n in range(60_000)).encode()
    heavy = [produce.PartitionProduceData(index, batch(text)) for index in range(8)]
    topics = [produce.TopicProduceData("", slow_id, heavy), entry(batch(b"old"), topic_id=old_id)]
    client.send(produce.Request(None, 1, 30_000, topics))

    with Client(broker) as other:
        while not other.list_offset(slow).offset:
            pass
        other.call(delete_topics.Request(topic_names=[topic]), 5)
        other.create_topic(topic)

    result = client.receive().responses[1].partition_responses[0]
    assert result.error_code in (
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        0,
    )
    assert values_in(client.fetch(topic).records) == {}
