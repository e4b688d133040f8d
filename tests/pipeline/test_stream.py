"""Watermarks, late events and the batch jobs."""

import json
import shutil
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from threading import Event
from unittest.mock import patch

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from compat_tests.harness.waiting import assert_becomes, settled
from spark_examples.preflight import SetupError
from spark_examples.weblogs.__main__ import main
from spark_examples.weblogs.backfill import Backfill, recount
from spark_examples.weblogs.batches import BatchWriter
from spark_examples.weblogs.events_table import EventsTable
from spark_examples.weblogs.open_windows import OpenWindows
from spark_examples.weblogs.parsing import Dialect
from spark_examples.weblogs.reconcile import reconcile
from spark_examples.weblogs.results import read_windows
from spark_examples.weblogs.shipper import Shipper
from spark_examples.weblogs.stream import Stream
from spark_examples.weblogs.windows import Windowing
from tests.pipeline import oracle
from tests.pipeline.jobs import at, records

pytestmark = [pytest.mark.slow, pytest.mark.full]

MINUTE = timedelta(minutes=1)


def ship(topics, *logs, partition=0):
    Shipper(topics, list(map(str, logs)), partition, 50_000).run(Event(), follow=False)
    end = topics.end_offset(topics.lines, partition)
    assert_becomes(lambda: bool(records(topics, topics.lines, partition)), end > 0)


def stream(spark, topics, output, lines_per_batch=10_000, window=MINUTE, dialect=None, **more):
    timing = window, 10 * MINUTE, lines_per_batch, None
    assert Stream(topics, str(output), dialect or Dialect(), *timing, **more).run(spark)


def line_at(minute, date="01/Mar/2025"):
    return f'::1 - - [{date}:{minute}:00 +0000] "GET / HTTP/1.1" 200 1\n'


def requests_by_minute(topics):
    windows = oracle.last_values(topics, topics.windows)
    return {window["start"][11:16]: window["requests"] for _, window in windows}


def test_neither_a_second_file_nor_a_shipper_that_starts_later_is_late(spark, topics, tmp_path):
    logs = [tmp_path / f"{host}.log" for host in "abc"]
    lines = [line for n, log in enumerate(logs) for line in oracle.write_log(log, 1000, seed=n)]
    topics.create(partitions=2)

    ship(topics, *logs[:2])
    stream(spark, topics, tmp_path, lines_per_batch=700)
    ship(topics, logs[2], partition=1)
    stream(spark, topics, tmp_path, lines_per_batch=700)

    oracle.check_outputs(spark, topics, tmp_path, lines)


def test_late_events_are_kept_and_counted_and_can_be_recounted(spark, topics, tmp_path):
    log, early = tmp_path / "access.log", line_at("12:00") + line_at("13:00")
    log.write_text(early + line_at("00:00", date="01/Jan/2100"))
    ship(topics, log)
    stream(spark, topics, tmp_path)
    with log.open("a") as more:
        more.write(line_at("12:00") * 2 + line_at("12:55"))
    ship(topics, log)
    assert "3 lines have not come out" in reconcile(spark, topics, str(tmp_path)).fault
    stream(spark, topics, tmp_path)

    outcome = reconcile(spark, topics, str(tmp_path))
    assert (outcome.fault, outcome.events) == (None, 6)
    assert (outcome.late_events, outcome.future_events) == (2, 1)
    assert (outcome.formats, outcome.events_without_latency) == ({"combined": 6}, 6)
    assert requests_by_minute(topics) == {"12:00": 1, "12:55": 1, "13:00": 1}

    recount(spark, topics, str(tmp_path), MINUTE)
    assert requests_by_minute(topics) == {"12:00": 3, "12:55": 1, "13:00": 1}


@pytest.mark.parametrize("was_listed", [False, True])
def test_a_batch_that_is_run_twice_counts_once(spark, topics, tmp_path, was_listed):
    lines = oracle.write_log(tmp_path / "access.log", 2000)
    ship(topics, tmp_path / "access.log")
    stream(spark, topics, tmp_path, lines_per_batch=1100)
    # As if the driver had died just before the batch's last step, or just after it.
    notes = ["checkpoints/events/commits"] + ["events/_spark_metadata"] * (not was_listed)
    for note in (each for directory in notes for each in (tmp_path / directory).glob("*1*")):
        note.unlink()

    stream(spark, topics, tmp_path)

    oracle.check_outputs(spark, topics, tmp_path, lines)
    assert reconcile(spark, topics, str(tmp_path)).fault is None
    assert rows_in_every_file(spark, tmp_path) == oracle.stored(spark, tmp_path / "events").total()


def rows_in_every_file(spark, output):
    """As a reader sees them that ignores Spark's list."""
    return spark.read.parquet(*map(str, output.glob("events/*/*.parquet"))).count()


@contextmanager
def failing_to_commit(batch):
    """As if the driver died just before that batch's last step."""

    def commit(table, number, *files):
        if number == batch:
            raise OSError("no space")
        real(table, number, *files)

    real = EventsTable.commit
    with patch.object(EventsTable, "commit", commit), pytest.raises(OSError, match="no space"):
        yield


def test_an_unfinished_batch_may_be_read_again_with_other_options(spark, topics, tmp_path, caplog):
    (tmp_path / "log").write_text('{"time": "2025-03-01 12:00:00", "path": "/", "status": 200}\n')
    ship(topics, tmp_path / "log")
    with failing_to_commit(0):
        stream(spark, topics, tmp_path)
    assert topics.latest(topics.dead_letters)
    stale = '{"start":"2025-03-01T12:00:00.000Z","seconds":60,"path":"/index.php"}'
    producer = Producer(topics.for_client({}))
    producer.produce(topics.windows, stale, stale)
    producer.flush()

    for _ in range(2):
        stream(spark, topics, tmp_path, dialect=Dialect("UTC"))
    assert caplog.text.count("--latency-unit has changed") == 1
    recount(spark, topics, str(tmp_path), MINUTE)

    assert reconcile(spark, topics, str(tmp_path)).verdict.endswith("1 events + 0 dead letters")
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(SetupError, match="events of 1 batches, and a checkpoint of 0"):
        stream(spark, topics, tmp_path)


def test_a_second_stream_takes_over_and_the_first_stops(spark, topics, tmp_path):
    windows = OpenWindows(spark, topics, Windowing(MINUTE), MINUTE, None)
    first, _ = (BatchWriter(str(tmp_path), windows, compacts=False) for _ in range(2))

    with pytest.raises(SetupError, match="another stream has taken over"):
        first.write(spark.range(0), 0)


def test_compaction_leaves_few_files_and_the_same_events(spark, topics, tmp_path):
    lines, output = oracle.write_log(tmp_path / "access.log", 1200), tmp_path / "a b%20"
    ship(topics, tmp_path / "access.log")

    with failing_to_commit(9):
        stream(spark, topics, output, lines_per_batch=120, compacts=True)
    before = filter(None, map(oracle.event_of, lines[: 9 * 120]))
    assert oracle.stored(spark, output / "events") == Counter(before)

    stream(spark, topics, output, lines_per_batch=120, compacts=True)

    oracle.check_outputs(spark, topics, output, lines)
    assert rows_in_every_file(spark, output) == oracle.stored(spark, output / "events").total()
    assert len(list(output.glob("events/date=2025-02-28/*.parquet"))) == 1


@pytest.mark.parametrize("idle_timeout", [None, timedelta(seconds=1)])
def test_an_idle_partition_keeps_windows_open_until_its_timeout(
    spark, topics, tmp_path, idle_timeout
):
    topics.create(partitions=2)
    producer, now_ms = Producer(topics.for_client({})), int(time.time() * 1000)
    for number, minute in enumerate(("12:00", "13:00", "12:00")):
        shipped_ms = now_ms + number * 5000
        producer.produce(topics.lines, line_at(minute), partition=0, timestamp=shipped_ms)
    producer.flush()

    stream(spark, topics, tmp_path, lines_per_batch=1, idle_timeout=idle_timeout)

    assert requests_by_minute(topics) == {"12:00": 1 if idle_timeout else 2, "13:00": 1}


def test_windows_of_another_kind_are_computed_from_the_events(spark, topics, tmp_path):
    log = tmp_path / "access.log"
    log.write_text("a.example " + line_at("12:00") + "b.example " + line_at("12:30"))
    ship(topics, log)
    stream(spark, topics, tmp_path)
    with log.open("a") as more:
        more.write("b.example " + line_at("12:40"))
    ship(topics, log)

    stream(spark, topics, tmp_path, window=60 * MINUTE, by_host=True)

    by_host = {window.host: window.requests for window in read_windows(topics)}
    assert by_host == {"a.example": 1, "b.example": 2}


def test_reconcile_allows_for_what_has_expired(spark, topics, tmp_path):
    (tmp_path / "access.log").write_text(line_at("12:00") + "\n" + line_at("13:00"))
    ship(topics, tmp_path / "access.log")
    stream(spark, topics, tmp_path)
    retention = "--window-retention", "1s", "--dead-letter-retention", "1s"

    assert main(["topics", *at(topics), *retention]) == 0
    settled(lambda: not topics.latest(topics.windows) | topics.latest(topics.dead_letters))

    outcome = reconcile(spark, topics, str(tmp_path))
    assert (outcome.fault, outcome.expired_events, outcome.late_events) == (None, 2, 0)
    assert outcome.expired_dead_letters == {"blank line": 1}


def test_windows_that_are_behind_do_not_pass_for_late_events(spark, topics, tmp_path):
    log = tmp_path / "access.log"
    log.write_text(line_at("12:00") + line_at("13:00"))
    ship(topics, log)
    stream(spark, topics, tmp_path)
    (newest,) = (key for key in topics.latest(topics.windows) if b"13:00" in key)
    producer = Producer(topics.for_client({}))
    producer.produce(topics.windows, None, newest)
    producer.flush()

    assert "1 events are in no window yet" in reconcile(spark, topics, str(tmp_path)).fault


def test_an_output_is_not_resumed_from_a_topic_that_was_made_anew(spark, topics, tmp_path):
    stream(spark, topics, tmp_path)
    admin = AdminClient(topics.for_client({}))
    admin.delete_topics([topics.lines])[topics.lines].result()
    settled(lambda: topics.lines not in admin.list_topics(timeout=10).topics)
    topics.create()

    with pytest.raises(SetupError, match="choose a new --output"):
        stream(spark, topics, tmp_path)


def test_nothing_but_broken_lines_adds_up_and_fails(spark, topics, tmp_path):
    (tmp_path / "access.log").write_bytes(b"\xff\n" + b"\x01" * 100_000)
    ship(topics, tmp_path / "access.log")

    stream(spark, topics, tmp_path)

    outcome = reconcile(spark, topics, str(tmp_path))
    assert (outcome.fault, outcome.events, outcome.dead_letters.total()) == (None, 0, 2)
    assert f"{tmp_path}/access.log:2: \\x01\\x01" in str(outcome)
    assert outcome.verdict.startswith("TOO MANY REJECTS: 2 of 2 lines (100.0%)")


def test_a_backfill_takes_a_range_of_offsets_or_of_times(spark, topics, tmp_path):
    lines = oracle.write_log(tmp_path / "access.log", 3000)
    ship(topics, tmp_path / "access.log")
    events = list(map(oracle.event_of, lines))
    since = datetime(2025, 2, 28, 23, 50, tzinfo=UTC)

    by_offset = Backfill(topics, Dialect(), MINUTE, {0: range(100, 2900)}, None, None)
    rows = by_offset.write(spark, str(tmp_path / "offsets"))
    by_time = Backfill(topics, Dialect(), MINUTE, {}, since, since + 20 * MINUTE)
    by_time.write(spark, str(tmp_path / "times"))

    wanted = list(filter(None, events[100:2900]))
    assert (rows["events"], rows["dead-letters"]) == (len(wanted), 2800 - len(wanted))
    assert oracle.stored(spark, tmp_path / "offsets/events") == Counter(wanted)
    windows = spark.read.parquet(str(tmp_path / "offsets/windows")).selectExpr("to_json(struct(*))")
    oracle.check_windows([json.loads(row[0]) for row in windows.collect()], wanted)
    assert oracle.stored(spark, tmp_path / "times/events") == Counter(
        event for event in events if event and 0 <= event.second - since.timestamp() < 1200
    )


def test_a_json_key_that_no_line_has_gets_one_warning_from_each_job(
    spark, topics, tmp_path, caplog
):
    line = '{"time": "2025-03-01T12:00:00Z", "path": "/", "HTTP": {"code": 200}, "took": %s}\n'
    (tmp_path / "log").write_text("".join(line % number for number in range(4)))
    ship(topics, tmp_path / "log")
    dialect = Dialect(json_keys={"status": "http.code", "latency_ms": "tok"})

    stream(spark, topics, tmp_path, lines_per_batch=2, dialect=dialect)
    Backfill(topics, dialect, MINUTE, {}, None, None).write(spark, str(tmp_path / "again"))

    warnings = [each.message for each in caplog.records if "--json-key" in each.message]
    assert warnings == ["--json-key: none of the first 1,000 lines has the key 'tok'"] * 2
    assert reconcile(spark, topics, str(tmp_path)).events == 4


def test_a_backfill_past_the_end_is_refused_at_once(topics):
    with pytest.raises(SetupError, match="ends at offset 0, not 5"):
        Backfill(topics, Dialect(), MINUTE, {0: range(5)}, None, None).check()
