"""Real clients and Kafka's own tool read logs that the cleaner has been through."""

import re
import time
from dataclasses import replace

import pytest

from compat_tests.clients.catalog import CODECS, CONFLUENT_KAFKA, Can, each_library
from compat_tests.clients.client import Witness, unique
from compat_tests.clients.handles import EARLIEST, LATEST
from compat_tests.clients.layout import layout
from compat_tests.clients.records import Record, by_offset
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow

QUICK_CLEANER = {"log.cleaner.backoff.ms": 50, "log.cleaner.dedupe.buffer.size": 8 * 2**20}
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}


@pytest.fixture(scope="module")
def broker(new_broker):
    return new_broker(QUICK_CLEANER).start()


@pytest.fixture(scope="module")
def bootstrap(broker):
    return broker.bootstrap_servers


@pytest.fixture(scope="module")
def author(driver_of, bootstrap):
    with Witness(driver_of(CONFLUENT_KAFKA, "witness"), bootstrap) as author:
        yield author


def keyed(text):
    """In "a=1 b", a is set and b is deleted. Late enough after the last to begin a segment."""
    time.sleep(0.005)
    words = (word.encode().partition(b"=") for word in text.split())
    return [Record(value or None, key, headers=(("of", key),)) for key, _, value in words]


def read_through(client, topic, last_offset, **settings):
    consumer = client.consumer(topic, **{"offset": 0, **settings})
    settled(consumer.refresh, lambda _: last_offset in by_offset(consumer.unread))
    consumer.close()
    assert not consumer.errors
    return {record.offset: record for record in consumer.unread}


def await_offsets(witness, topic, offsets):
    assert_becomes(lambda: list(read_through(witness, topic, offsets[-1])), offsets)


@pytest.fixture(scope="module")
def gappy(author):
    """A topic with gaps, thinned and emptied batches and a stamped tombstone; and its survivors."""
    topic, written = author.new_topic(configs=COMPACTED), []
    plain, idempotent = author.producer(compression="gzip"), author.producer(idempotent=True)
    for producer, text in (
        (plain, "a=1 b=1"),
        (idempotent, "a=2 c=1"),
        (plain, f"a=3 kept={'x' * 200} b=2"),
        (plain, "c a=4"),
        (plain, "b=3"),
        (plain, "end=1"),
    ):
        records = keyed(text)
        producer.send(topic, records)
        written += records
    survivors = [5, 7, 8, 9, 10]
    await_offsets(author, topic, survivors)
    return topic, {offset: written[offset] for offset in survivors}


@each_library()
def test_a_consumer_gets_past_gaps_and_empty_batches(client, gappy):
    topic, survivors = gappy

    assert read_through(client, topic, 10) == survivors
    assert list(read_through(client, topic, 10, offset=6)) == [7, 8, 9, 10]


@pytest.fixture(scope="module")
def hollow(author):
    """A topic whose first segment is too large to be merged, and keeps nothing at its end."""
    configs = COMPACTED | {"segment.ms": "60000", "segment.bytes": str(2**20)}
    topic, producer = author.new_topic(configs=configs), author.producer()
    large = b"x" * 600_000
    for key, value in ((b"a", large), (b"b", b"1"), (b"b", large), (b"end", large)):
        producer.send(topic, [Record(value, key)])
    await_offsets(author, topic, [0, 2, 3])
    return topic


@each_library()
def test_a_consumer_gets_past_the_empty_end_of_a_segment(client, hollow):
    assert list(read_through(client, hollow, 3)) == [0, 2, 3]
    assert list(read_through(client, hollow, 3, offset=1)) == [2, 3]


@pytest.fixture(scope="module")
def transactional(author):
    topic = author.new_topic(configs=COMPACTED)
    producer = author.producer(transactional_id=unique("txn"))
    for end, text, end_offset in (
        (producer.commit, "a=1 b=1", 3),
        (producer.abort, "a=draft", 5),
        (producer.commit, "b=2", 7),
        (producer.abort, "b=draft", 9),
    ):
        producer.begin()
        producer.send(topic, keyed(text))
        end()
        assert_becomes(lambda: author.admin.offset_at(topic, LATEST), end_offset)
    author.write(topic, keyed("end=1"))
    await_offsets(author, topic, [0, 5, 9])
    return topic


@each_library(Can.TRANSACTIONS)
def test_aborted_records_go_and_displace_nothing(client, transactional):
    records = read_through(client, transactional, 9, read_committed=True)

    assert by_offset(records.values()) == {0: b"1", 5: b"2", 9: b"1"}


@pytest.mark.kafka_sample
def test_the_log_start_stays(author, gappy):
    assert author.admin.offset_at(gappy[0], EARLIEST) == 0


@pytest.mark.kafka_sample
@pytest.mark.parametrize("timestamp_type", ["CreateTime", "LogAppendTime"])
def test_survivors_of_every_codec_are_unchanged(author, timestamp_type):
    configs = {"cleanup.policy": "compact", "message.timestamp.type": timestamp_type}
    topic = author.new_topic(configs=configs)
    for codec in CODECS:
        records = keyed(f"shared=1 {codec}={'x' * 200} not-{codec}")
        spread = [replace(r, timestamp=r.timestamp - n) for n, r in enumerate(records)]
        author.write(topic, spread, compression=codec)
    count = 3 * len(CODECS)
    before = read_through(author, topic, count - 1)

    author.admin.set_topic_configs(topic, configs | COMPACTED)
    settled(lambda: author.admin.topic_configs(topic)["segment.ms"] == "1")
    author.write(topic, keyed("shared=2"))
    author.write(topic, keyed("end=1"))
    survivors = [offset for offset in range(count) if offset % 3]
    await_offsets(author, topic, [*survivors, count, count + 1])

    after = read_through(author, topic, count + 1)
    assert [after[offset] for offset in survivors] == [before[offset] for offset in survivors]


@pytest.mark.kafka_sample
def test_a_tombstone_goes_at_a_cleaning_after_its_time(author):
    topic = author.new_topic(configs=COMPACTED | {"delete.retention.ms": "0"})
    producer = author.producer()
    for text in ("a=1", "a", "b=1"):
        producer.send(topic, keyed(text))
    await_offsets(author, topic, [1, 2])

    producer.send(topic, keyed("c=1"))

    await_offsets(author, topic, [2, 3])


@pytest.mark.kafka_sample
def test_dump_log_reads_cleaned_segments(broker, gappy, transactional):
    def dump(topic, suffix, *options):
        (partition,) = layout(broker.bootstrap_servers, topic)
        log_dir = broker.share_of(broker.log_dir, partition.leader)
        files = [p for p in log_dir.glob(f"{topic}-0/*.{suffix}") if p.stat().st_size]
        done = kafka_tool("dump-log", "--files", ",".join(map(str, sorted(files))), *options)
        assert not re.search(r"isvalid: false|invalid bytes|Exception", done.stdout + done.stderr)
        return done.stdout

    topic, survivors = gappy
    printed = dump(topic, "log", "--deep-iteration")

    records = re.findall(r"\| offset: (\d+) CreateTime: (\d+)", printed)
    assert records == [(str(offset), str(r.timestamp)) for offset, r in survivors.items()]
    assert re.search(r"lastOffset: 3 count: 0 .* lastSequence: 1 ", printed)
    assert re.search(r"baseOffset: 7 .* deleteHorizonMs: OptionalLong\[\d+\]", printed)
    assert "firstOffset: 7 lastOffset: 8" in dump(transactional, "txnindex")
