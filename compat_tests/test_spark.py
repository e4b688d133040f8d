"""PySpark's Kafka source and sink."""

import json

import pytest

from compat_tests.clients.catalog import CODECS
from compat_tests.clients.client import unique
from compat_tests.clients.handles import LATEST
from compat_tests.clients.records import Record, now_ms, numbered, one_in_each
from compat_tests.harness.waiting import assert_becomes

pytestmark = pytest.mark.slow


def values_of(frame):
    return [bytes(row.value) for row in frame.collect()]


def test_a_batch_read_gives_every_field_in_every_codec(spark, with_kafka, witness):
    topic = witness.new_topic()
    sent = [Record(codec.encode() * 50, key=b"k", headers=(("h", b"1"),)) for codec in CODECS]
    for codec, record in zip(CODECS, sent, strict=True):
        witness.write(topic, [record], compression=codec)

    frame = with_kafka(spark.read, subscribe=topic, includeHeaders=True).load()
    rows = frame.selectExpr("value", "key", "headers", "unix_millis(timestamp) AS ms").collect()

    assert sent == [
        Record(row.value, row.key, tuple(map(tuple, row.headers)), timestamp=row.ms) for row in rows
    ]


def test_a_batch_read_can_be_bounded_by_time_and_by_offset(spark, with_kafka, witness):
    start = now_ms() - 60_000
    topic = witness.topic_with([Record(b"%d" % n, timestamp=start + 10 * n) for n in range(5)])
    bounds = {"startingTimestamp": start + 5, "endingOffsets": json.dumps({topic: {"0": 3}})}

    assert values_of(with_kafka(spark.read, subscribe=topic, **bounds).load()) == [b"1", b"2"]


def test_gaps_left_by_transactions_are_not_data_loss(spark, with_kafka, witness):
    topic = witness.new_topic()
    producer = witness.producer(transactional_id=unique("txn"))
    for value, end in ((b"a", producer.commit), (b"lost", producer.abort), (b"b", producer.commit)):
        producer.begin()
        producer.send(topic, [Record(value)])
        end()
    assert_becomes(lambda: witness.admin.offset_at(topic, LATEST, read_committed=True), 6)
    options = {"kafka.isolation.level": "read_committed", "failOnDataLoss": True}

    assert values_of(with_kafka(spark.read, subscribe=topic, **options).load()) == [b"a", b"b"]


def test_deleted_records_are_data_loss(spark, with_kafka, witness):
    topic = witness.topic_with(numbered(4))
    witness.admin.delete_records(topic, before=2)
    from_zero = {"subscribe": topic, "startingOffsets": json.dumps({topic: {"0": 0}})}

    with pytest.raises(Exception, match=r"OffsetOutOfRange|KAFKA_DATA_LOSS"):
        with_kafka(spark.read, **from_zero).load().collect()
    lenient = with_kafka(spark.read, **from_zero, failOnDataLoss=False).load()
    assert values_of(lenient) == [b"record-2", b"record-3"]


@pytest.mark.kafka_sample
def test_a_running_stream_copies_new_records_and_new_partitions(
    spark, with_kafka, witness, tmp_path
):
    source, target = witness.topic_with(numbered(1, "early")), unique("auto")
    records = with_kafka(spark.readStream, subscribe=source, startingOffsets="earliest").load()
    sink = with_kafka(
        records.select("value").writeStream, topic=target, checkpointLocation=tmp_path
    )
    query = sink.start()
    try:
        query.processAllAvailable()
        witness.admin.grow_topic(source, partitions=2)
        witness.await_topic(source, partitions=2)
        witness.write(source, one_in_each(range(2), "late"))

        copied = witness.read(target, 3)
    finally:
        query.stop()

    assert sorted(record.value for record in copied) == [b"early-0", b"late-0", b"late-1"]
