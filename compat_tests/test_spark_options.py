"""The options of Spark's Kafka connector, beyond the few that test_spark.py runs every time."""

import json
import time
from dataclasses import replace

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.handles import EARLIEST, LATEST
from compat_tests.clients.records import Record, now_ms, numbered, one_in_each
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = [pytest.mark.slow, pytest.mark.full]

QUICK_UPKEEP = {
    "log.cleaner.backoff.ms": 50,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 100,
    "auto.create.topics.enable": False,  # Or Spark's consumers would bring a deleted topic back.
}
DATA_LOSS = r"(?i)data may have been (lost|missed)|OffsetOutOfRange"


@pytest.fixture(scope="module")
def bootstrap(new_broker):
    return new_broker(QUICK_UPKEEP).start().bootstrap_servers


@pytest.fixture
def read(spark, with_kafka):
    return lambda **options: texts(with_kafka(spark.read, **options).load())


@pytest.fixture
def drain(spark, with_kafka, tmp_path):
    """Streams up to the present end, from where the last call left off. Gives the batches."""

    def drain(**options):
        batches = []
        records = with_kafka(spark.readStream, **{"startingOffsets": "earliest", **options}).load()
        writer = records.writeStream.foreachBatch(lambda batch, _: batches.append(texts(batch)))
        writer.option("checkpointLocation", str(tmp_path)).trigger(availableNow=True)
        writer.start().awaitTermination()
        return [batch for batch in batches if batch]

    return drain


def texts(frame):
    return sorted(row.value.decode() for row in frame.select("value").collect())


def by_partition(topic, *values):
    return json.dumps({topic: dict(enumerate(values))})


def two_partitions_of_four(witness):
    """Record n of each is stamped n seconds after the time that comes with the topic."""
    start = now_ms() - 60_000
    records = [
        Record(f"{label}{n}".encode(), partition=partition, timestamp=start + 1000 * n)
        for partition, label in enumerate("ab")
        for n in range(4)
    ]
    return witness.topic_with(records, partitions=2), start


def test_topics_are_chosen_by_name_by_pattern_or_by_partition(read, witness):
    one, other, third = (witness.topic_with(one_in_each(range(2), n), 2) for n in "abc")

    assert read(subscribe=f"{one},{other}") == ["a-0", "a-1", "b-0", "b-1"]
    assert read(subscribePattern=f"{one[:-1]}.|{third}") == ["a-0", "a-1", "c-0", "c-1"]
    assert read(assign=json.dumps({other: [1], third: [0]})) == ["b-1", "c-0"]


def test_each_partition_has_its_own_offsets(read, witness):
    topic, _ = two_partitions_of_four(witness)
    starts, ends = by_partition(topic, EARLIEST, 2), by_partition(topic, 1, LATEST)

    assert read(subscribe=topic, startingOffsets=starts, endingOffsets=ends) == ["a0", "b2", "b3"]


def test_times_bound_all_partitions_or_each(read, witness):
    topic, start = two_partitions_of_four(witness)
    for_all = {"startingTimestamp": start + 1, "endingTimestamp": start + 2000}
    for_each = {
        "startingOffsetsByTimestamp": by_partition(topic, start, start + 3000),
        "endingOffsetsByTimestamp": by_partition(topic, start + 1000, start + 9000),
    }

    assert read(subscribe=topic, **for_all) == ["a1", "b1"]
    assert read(subscribe=topic, **for_each) == ["a0", "b3"]


def test_a_start_after_the_last_record_is_an_error_or_the_end(read, witness):
    topic, start = two_partitions_of_four(witness)
    options = {
        "subscribe": topic,
        "startingOffsetsByTimestamp": by_partition(topic, start + 9000, start + 3000),
    }

    with pytest.raises(Exception, match="No offset matched"):
        read(**options)
    assert read(**options, startingOffsetsByTimestampStrategy="latest") == ["b3"]


def test_a_stream_starts_at_a_time_and_resumes_from_its_checkpoint(drain, witness):
    topic, start = two_partitions_of_four(witness)

    assert drain(subscribe=topic, startingTimestamp=start + 3000) == [["a3", "b3"]]
    witness.write(topic, [Record(b"a4")])
    assert drain(subscribe=topic, startingTimestamp=start) == [["a4"]]


def test_max_offsets_per_trigger_is_shared_among_partitions(drain, witness):
    topic, _ = two_partitions_of_four(witness)

    batches = drain(subscribe=topic, maxOffsetsPerTrigger=4)

    assert batches == [["a0", "a1", "b0", "b1"], ["a2", "a3", "b2", "b3"]]


def test_min_partitions_splits_a_batch_of_records_among_tasks(spark, with_kafka, witness):
    topic = witness.new_topic()
    witness.write(topic, numbered(100), compression="gzip")

    frame = with_kafka(spark.read, subscribe=topic, minPartitions=4).load()
    rows = frame.selectExpr("spark_partition_id() AS task", "offset").collect()

    assert sorted(map(tuple, rows)) == [(offset // 25, offset) for offset in range(100)]


def test_the_continuous_trigger_copies_records_as_they_come(spark, with_kafka, witness, tmp_path):
    source, target = witness.topic_with(numbered(1, "early")), witness.new_topic()
    records = with_kafka(spark.readStream, subscribe=source, startingOffsets="earliest").load()
    sink = with_kafka(
        records.select("value").writeStream, topic=target, checkpointLocation=tmp_path
    )
    query = sink.trigger(continuous="200 milliseconds").start()
    try:
        witness.read(target, 1)
        witness.write(source, numbered(1, "late"))
        copied = witness.read(target, 2)
    finally:
        query.stop()

    assert [record.value for record in copied] == [b"early-0", b"late-0"]


def test_a_partition_is_found_while_the_query_runs(spark, with_kafka, witness, tmp_path):
    source, target = witness.topic_with(numbered(1, "early")), witness.new_topic()
    records = with_kafka(spark.readStream, subscribe=source, startingOffsets="earliest").load()
    sink = with_kafka(
        records.select("value").writeStream, topic=target, checkpointLocation=tmp_path
    )
    query = sink.trigger(processingTime="200 milliseconds").start()
    try:
        witness.read(target, 1)
        witness.admin.grow_topic(source, partitions=2)
        witness.await_topic(source, partitions=2)
        witness.write(source, numbered(1, "grown", partition=1))
        copied = witness.read(target, 2)
    finally:
        query.stop()

    assert [record.value for record in copied] == [b"early-0", b"grown-0"]


def test_the_sink_writes_keys_headers_and_partitions(spark, with_kafka, witness):
    headers = (("trace", b"1"), ("trace", b"2"), ("empty", b""))
    sent = Record(b"value", b"key", headers, partition=1)
    source, target = witness.topic_with([sent], partitions=2), witness.new_topic(partitions=2)

    records = with_kafka(spark.read, subscribe=source, includeHeaders=True).load()
    with_kafka(records.select("key", "value", "headers", "partition").write, topic=target).save()

    (copy,) = witness.read(target, 1, partition=1)
    assert replace(copy, timestamp=sent.timestamp) == sent


def test_records_that_retention_took_are_data_loss(drain, witness):
    topic = witness.topic_with(numbered(1, "read"))
    assert drain(subscribe=topic) == [["read-0"]]
    witness.write(topic, numbered(2, "expired"))
    witness.admin.set_topic_configs(topic, {"retention.ms": "1"})
    assert_becomes(lambda: witness.admin.offset_at(topic, EARLIEST), 3)
    witness.admin.set_topic_configs(topic, {"retention.ms": "-1"})
    assert_becomes(lambda: witness.admin.topic_configs(topic)["retention.ms"], "-1")
    witness.write(topic, [Record(b"kept", timestamp=now_ms() + 600_000)])

    with pytest.raises(Exception, match=DATA_LOSS):
        drain(subscribe=topic)
    assert drain(subscribe=topic, failOnDataLoss=False) == [["kept"]]


def test_a_deleted_topic_is_data_loss(drain, witness):
    doomed, kept = witness.topic_with(numbered(1, "a")), witness.topic_with(numbered(1, "b"))
    both = f"{doomed}|{kept}"
    assert drain(subscribePattern=both) == [["a-0", "b-0"]]
    witness.admin.delete_topic(doomed)
    settled(witness.admin.topics, lambda topics: doomed not in topics)
    witness.write(kept, numbered(1, "c"))

    with pytest.raises(Exception, match=DATA_LOSS):
        drain(subscribePattern=both)
    assert drain(subscribePattern=both, failOnDataLoss=False) == [["c-0"]]


def test_gaps_left_by_compaction_are_not_data_loss(read, drain, witness):
    eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    topic = witness.new_topic(configs=eager)
    for value in (b"a1", b"b1", b"a2", b"a3", b"c1"):
        time.sleep(0.005)  # So that each begins a segment.
        witness.write(topic, [Record(value, key=value[:1])])

    assert_becomes(lambda: read(subscribe=topic, failOnDataLoss=True), ["a3", "b1", "c1"])
    batches = drain(subscribe=topic, failOnDataLoss=True, maxOffsetsPerTrigger=2)
    assert batches == [["b1"], ["a3"], ["c1"]]


def test_a_stream_stops_at_an_open_transaction_and_skips_an_aborted_one(read, drain, witness):
    topic = witness.topic_with(numbered(1, "before"))
    committed = {"subscribe": topic, "kafka.isolation.level": "read_committed"}
    producer = witness.producer(transactional_id=unique("txn"))
    producer.begin()
    producer.send(topic, [Record(b"aborted")])
    witness.write(topic, numbered(1, "behind"))

    assert drain(**committed) == [["before-0"]]
    producer.abort()
    assert_becomes(lambda: witness.admin.offset_at(topic, LATEST, read_committed=True), 4)
    assert drain(**committed) == [["behind-0"]]
    assert read(subscribe=topic) == ["aborted", "before-0", "behind-0"]


def test_a_pattern_finds_topics_and_partitions_that_come_later(drain, witness):
    first = witness.topic_with(numbered(1, "first"))
    assert drain(subscribePattern=f"{first}.*") == [["first-0"]]
    witness.admin.create_topic(second := f"{first}-next")
    witness.admin.grow_topic(first, partitions=2)
    witness.await_topic(second)
    witness.await_topic(first, partitions=2)
    witness.write(second, numbered(1, "second"))
    witness.write(first, numbered(1, "grown", partition=1))

    assert drain(subscribePattern=f"{first}.*") == [["grown-0", "second-0"]]
