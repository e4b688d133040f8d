"""`CommitListener` and `wait_for_query`, on real queries."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer
from pyspark.sql import functions as F

from compat_tests.harness.waiting import settled
from tests.spark.streams import source, to_memory, values
from wirebroker.spark import CommitListener, QueryError, SetupError, wait_for_query

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.kafka(topics={"t": 2, "u": 1})]

COMMITTED = {"kafka.isolation.level": "read_committed"}


@pytest.fixture
def producer(kafka):
    """With an open transaction, which has no record yet."""
    made = Producer({"bootstrap.servers": kafka.bootstrap_servers, "transactional.id": "tx"})
    made.init_transactions(30)
    made.begin_transaction()
    yield made
    made.close()


def test_the_group_follows_the_named_query_through_a_lost_commit(kafka, spark):
    servers = kafka.bootstrap_servers
    spark.streams.addListener(CommitListener(servers, "billing", query_name="mine"))
    fault = kafka.faults.add("OffsetCommit", drop="request", times=1)
    kafka.produce("u", "other")
    wait_for_query(to_memory(source(spark.readStream, kafka, subscribe="u")), servers)
    kafka.produce_many("t", ["a", "b"], partition=1)
    query = to_memory(source(spark.readStream, kafka, subscribe="t"), "mine")

    kafka.wait_for_group("billing", "t", timeout_s=60)

    assert values(spark, query) == [b"a", b"b"]
    assert kafka.offsets("billing") == {("t", 0): 0, ("t", 1): 2}
    assert fault.hits == 1
    query.stop()
    kafka.produce("t", "c")
    assert kafka.lag("billing") == 1


def test_a_query_name_that_is_not_seen_gets_one_warning(kafka, spark, caplog):
    for group, name in ("misspelt", "invoces"), ("billing", "invoices"):
        spark.streams.addListener(CommitListener(kafka.bootstrap_servers, group, query_name=name))
    to_memory(source(spark.readStream, kafka, subscribe="u"), "invoices")
    for value in "abc":
        kafka.produce("u", value)
        kafka.wait_for_group("billing", "u", timeout_s=60)
    assert [each.message for each in caplog.records if each.name.endswith("listener")] == [
        "Group 'misspelt' gets no offsets until a query named 'invoces' runs. "
        "Query 'invoices' is not followed."
    ]


def test_a_refused_commit_is_logged_and_made_later_without_new_data(kafka, spark, caplog):
    config = {"kafka.client.id": "lag"}
    spark.streams.addListener(CommitListener(kafka.bootstrap_servers, "billing", config=config))
    kafka.produce("u", "a")
    with kafka.faults.add("OffsetCommit", error="GROUP_AUTHORIZATION_FAILED", client_id="lag"):
        to_memory(source(spark.readStream, kafka, subscribe="u"))
        settled(lambda: "group authorization failed" in caplog.text, patience_s=60)
    kafka.wait_for_group("billing", "u", timeout_s=60)
    assert kafka.offsets("billing") == {("u", 0): 1}


def test_of_two_queries_the_one_behind_counts_until_it_stops(kafka, spark):
    spark.streams.addListener(CommitListener(kafka.bootstrap_servers, "billing"))
    records = source(spark.readStream, kafka, subscribe="u")
    kafka.produce("u", "a")
    slow = to_memory(records, processingTime="3650 days")
    kafka.wait_for_group("billing", "u", timeout_s=60)
    kafka.produce("u", "b")
    kafka.produce("t", "c", partition=0)
    to_memory(source(spark.readStream, kafka, subscribe="u,t"))

    kafka.wait_for_group("billing", "t", timeout_s=60)

    assert kafka.offsets("billing")["u", 0] == 1
    slow.stop()
    kafka.wait_for_group("billing", "u", timeout_s=60)


def test_the_wait_covers_topics_and_partitions_added_since_the_last_batch(kafka, spark):
    query = to_memory(source(spark.readStream, kafka, subscribePattern=r"^\p{Lower}\b"))
    wait_for_query(query, kafka.bootstrap_servers)
    kafka.create_topic("v-new")
    kafka.create_topic("unmatched")
    kafka.alter_topic("u", partitions=2)
    kafka.produce("unmatched", "x")
    kafka.produce("u", "a", partition=1)
    kafka.produce("v-new", "b")
    wait_for_query(query, kafka.bootstrap_servers)
    assert values(spark, query) == [b"a", b"b"]


def test_the_wait_covers_only_assigned_partitions_and_every_small_batch(kafka, spark):
    kafka.produce("t", "x", partition=0)
    kafka.produce_many("t", ["a", "b", "c"], partition=1)
    options = {"assign": json.dumps({"t": [1]}), "maxOffsetsPerTrigger": "1"}
    query = to_memory(source(spark.readStream, kafka, **options))
    wait_for_query(query, kafka.bootstrap_servers)
    assert values(spark, query) == [b"a", b"b", b"c"]


def test_a_timeout_names_the_open_transaction_and_an_abort_ends_the_wait(kafka, spark, producer):
    kafka.produce("u", "a")
    query = to_memory(source(spark.readStream, kafka, subscribe="u", **COMMITTED), "held")
    wait_for_query(query, kafka.bootstrap_servers)
    producer.produce("u", b"b")
    producer.flush(30)

    with pytest.raises(QueryError) as raised:
        wait_for_query(query, kafka.bootstrap_servers, timeout_s=0.5)

    assert str(raised.value).startswith(
        "After 0.5 s, query 'held' has not caught up: it is at 1 in u-0, which ends at 2 (lag 1); "
        "an open transaction begins at 1 in u-0."
    )
    producer.abort_transaction(30)
    wait_for_query(query, kafka.bootstrap_servers)
    assert values(spark, query) == [b"a"]


def test_a_stopped_query_may_be_behind_by_aborted_records_only(kafka, spark, producer):
    kafka.produce("u", "a")
    query = to_memory(source(spark.readStream, kafka, subscribe="u"), availableNow=True)
    query.awaitTermination(60)
    producer.produce("u", b"b")
    producer.flush(30)
    producer.abort_transaction(30)
    settled(lambda: kafka.read("u", committed=False)[-1].state == "aborted")
    wait_for_query(query, kafka.bootstrap_servers)
    kafka.produce("u", "c")
    with pytest.raises(QueryError, match="has stopped: it is at 1 in u-0, which ends at 4"):
        wait_for_query(query, kafka.bootstrap_servers)


def test_a_failed_query_gives_its_cause(kafka, spark):
    kafka.produce("u", "no such customer")
    frame = source(spark.readStream, kafka, subscribe="u")
    query = to_memory(frame.select(F.raise_error(F.col("value").cast("string")).cast("string")))
    with pytest.raises(QueryError, match=r"has failed: .*no such customer"):
        wait_for_query(query, kafka.bootstrap_servers)


def test_a_query_without_a_kafka_source_is_refused(kafka, spark):
    with pytest.raises(QueryError, match="has no Kafka source"):
        wait_for_query(to_memory(spark.readStream.format("rate").load()), kafka.bootstrap_servers)


def test_the_wait_includes_the_windows_that_the_last_record_closes(kafka, spark):
    start = datetime.now(UTC)
    for minutes in (0, 0, 10):
        kafka.produce("u", "a", timestamp=start + timedelta(minutes=minutes))
    records = source(spark.readStream, kafka, subscribe="u").withWatermark("timestamp", "0 seconds")
    counts = []

    def slowly(batch, _id):
        rows = batch.collect()
        time.sleep(0.5)
        counts.extend(row["count"] for row in rows)

    windows = records.groupBy(F.window("timestamp", "1 minute")).count()
    query = windows.writeStream.foreachBatch(slowly).start()
    wait_for_query(query, kafka.bootstrap_servers)
    assert counts == [2]
    wait_for_query(query, kafka.bootstrap_servers)


def test_a_query_that_resumes_with_nothing_to_read_has_caught_up(kafka, spark, tmp_path):
    kafka.produce("u", "a")
    writer = source(spark.readStream, kafka, subscribe="u").writeStream.format("noop")
    for _ in range(2):
        query = writer.start(checkpointLocation=str(tmp_path))
        wait_for_query(query, kafka.bootstrap_servers, timeout_s=30)
        query.stop()
    assert query.lastProgress["numInputRows"] == 0


@pytest.mark.parametrize(
    ("servers", "group", "config", "cause"),
    [
        ("localhost", "g", None, "not an address"),
        (["localhost:9092"], "g", None, "as text, such as"),
        ("localhost:9092", "", None, "A group id has"),
        ("localhost:9092", "g", {"kafka.security.protocol": "TLS"}, "use one of"),
    ],
)
def test_a_listener_with_bad_arguments_is_refused(servers, group, config, cause):
    with pytest.raises(SetupError, match=cause):
        CommitListener(servers, group, config=config)
