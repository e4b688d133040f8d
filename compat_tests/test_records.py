"""What a producer sends is what a consumer gets."""

import random

import pytest

from compat_tests.clients.catalog import LIBRARIES, Can, each_library, each_library_and_codec
from compat_tests.clients.client import Client, unique
from compat_tests.clients.errors import Code, refused
from compat_tests.clients.records import Record, by_offset, now_ms, numbered, one_in_each, values


@each_library_and_codec()
def test_records_come_back_as_sent(client, witness, codec):
    topic = witness.new_topic()
    sent = [
        Record(b"%d " % n * 40, key=b"key-%d" % n, headers=(("n", b"%d" % n),)) for n in range(200)
    ]
    sent.append(Record(bytes(range(256)), key="ключ".encode()))

    offsets = client.producer(compression=codec).send(topic, sent)

    received = client.read(topic, len(sent))
    assert received == sent
    assert [record.offset for record in received] == offsets == list(range(len(sent)))


@each_library_and_codec()
def test_the_size_limit_applies_to_the_batch_as_compressed(client, witness, codec):
    # This also proves that the codec was used: librdkafka drops it, in silence, when it dislikes
    # the versions that a broker advertises.
    topic = witness.new_topic(configs={"max.message.bytes": "20000"})
    producer = client.producer(compression=codec)
    large = Record(b"compressible " * 8000)

    if codec == "none":
        with refused(Code.MESSAGE_TOO_LARGE):
            producer.send(topic, [large])
    else:
        producer.send(topic, [large])
        assert witness.read(topic, 1) == [large]


@pytest.mark.slow
@pytest.mark.kafka_sample
@each_library()
def test_a_library_reads_what_every_other_wrote(library, client, witness, driver_of, bootstrap):
    topic = witness.new_topic()
    sent = []
    for writer in LIBRARIES:
        with Client(driver_of(writer), bootstrap) as writing:
            for codec in [codec for codec in writer.codecs if codec in library.codecs]:
                batch = numbered(3, f"{writer.name} {codec} " * 20)
                writing.producer(compression=codec).send(topic, batch)
                sent += batch

    assert client.read(topic, len(sent)) == sent


@each_library()
def test_null_and_empty_stay_apart(library, client, witness):
    topic = witness.new_topic()
    sent = [
        Record(key=None, value=b"no key"),
        Record(key=b"", value=b"empty key"),
        Record(key=b"tombstone", value=None),
        Record(key=b"empty value", value=b""),
    ]

    client.producer().send(topic, sent)

    assert witness.read(topic, 4) == sent
    if library.can(Can.READ_EMPTY_BYTES):
        assert client.read(topic, 4) == sent


@each_library()
def test_headers_keep_their_order_and_may_repeat(client, witness):
    topic = witness.new_topic()
    sent = [Record(b"v", headers=(("z", b"1"), ("z", b"2"), ("größe", b"\0\xff"), ("a", b"3")))]

    client.producer().send(topic, sent)

    assert witness.read(topic, 1) == sent
    assert client.read(topic, 1) == sent


@each_library(Can.READ_EMPTY_BYTES)
def test_null_and_empty_header_values_stay_apart(client, witness):
    sent = [Record(b"v", headers=(("null", None), ("empty", b"")))]

    assert client.read(witness.topic_with(sent), 1) == sent


@each_library()
@pytest.mark.parametrize("acks", [0, 1, -1], ids=["acks_0", "acks_1", "acks_all"])
def test_every_acks_level_stores_the_records(client, witness, acks):
    topic = witness.new_topic()
    producer = client.producer(acks=acks)
    first, second = numbered(5, "first"), numbered(5, "second")

    # A second request shows that the first left the connection in step.
    producer.send(topic, first)
    producer.send(topic, second)

    assert witness.read(topic, 10) == first + second


@pytest.mark.cluster_sample
@each_library(Can.IDEMPOTENCE)
def test_an_idempotent_producer_keeps_a_sequence_for_each_partition(client, witness):
    topic = witness.new_topic(partitions=2)
    producer = client.producer(idempotent=True)
    rounds = [numbered(3, f"left-{n}") + numbered(1, f"right-{n}", partition=1) for n in range(8)]

    offsets = [producer.send(topic, records) for records in rounds]

    assert offsets == [[3 * n, 3 * n + 1, 3 * n + 2, n] for n in range(8)]
    assert witness.read(topic, 8, partition=1) == [records[-1] for records in rounds]


@each_library()
def test_each_partition_holds_its_own_records(client, witness):
    topic = witness.new_topic(partitions=3)
    sent = one_in_each(range(3))

    assert client.producer().send(topic, sent) == [0, 0, 0]

    assert client.read(topic, 1, partition=2) == [sent[2]]


@each_library()
def test_a_log_larger_than_one_fetch_is_read_whole(client, witness):
    topic = witness.new_topic()
    noise = random.Random(1)
    sent = [Record(noise.randbytes(300_000)) for _ in range(10)]
    producer = client.producer()

    for record in sent:
        producer.send(topic, [record])

    assert client.read(topic, 10) == sent


@each_library()
def test_reading_can_start_inside_a_compressed_batch(client, witness):
    topic = witness.new_topic()
    witness.write(topic, numbered(10), compression="gzip")

    received = client.read(topic, 2, offset=8)

    assert by_offset(received) == {8: b"record-8", 9: b"record-9"}


@each_library()
def test_a_consumer_at_the_end_gets_later_records(client, witness):
    topic = witness.topic_with(numbered(1, "early"))
    consumer = client.consumer(topic)
    assert values(consumer.take(1)) == [b"early-0"]

    witness.write(topic, numbered(1, "late"))

    assert by_offset(consumer.take(1)) == {1: b"late-0"}


@each_library(Can.READ_LOG_APPEND_TIME)
def test_log_append_time_replaces_the_producers_time(client, witness):
    topic = witness.new_topic(configs={"message.timestamp.type": "LogAppendTime"})
    before = now_ms()

    client.producer(compression="gzip").send(topic, [Record(b"v", timestamp=before - 3_600_000)])

    (received,) = client.read(topic, 1)
    assert abs(received.timestamp - before) < 600_000  # The broker's clock may not be ours.


@each_library(Can.REPORT_INVALID_RECORD)
def test_a_compacted_topic_refuses_a_record_without_a_key(client, witness):
    topic = witness.new_topic(configs={"cleanup.policy": "compact"})

    with refused(Code.INVALID_RECORD):
        client.producer().send(topic, [Record(b"no key")])

    assert client.producer().send(topic, [Record(b"v", key=b"k")]) == [0]


@each_library()
def test_producing_to_an_unknown_topic_creates_it(client, witness):
    topic = unique("auto")
    sent = numbered(2)

    client.producer().send(topic, sent)

    assert witness.admin.topics()[topic] == 1
    assert witness.read(topic, 2) == sent
