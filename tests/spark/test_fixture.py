"""The `kafka_spark` fixture and `local_session`, each time in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from compat_tests.harness.spark import connector_jars

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow

TWO_TESTS = """
import sys
import pytest
from wirebroker.spark import CommitListener, wait_for_query

seen = []

@pytest.mark.kafka(topics={"t": 1})
def test_reads(kafka_spark, kafka):
    kafka.produce("t", "a")
    kafka_spark.streams.addListener(CommitListener(kafka.bootstrap_servers, "job"))
    options = {"kafka.bootstrap.servers": kafka.bootstrap_servers, "startingOffsets": "earliest"}
    records = kafka_spark.readStream.format("kafka").load(subscribe="t", **options)
    query = records.writeStream.format("noop").start()
    wait_for_query(query, kafka.bootstrap_servers)
    kafka.wait_for_group("job", "t")
    seen.extend([kafka_spark, query])

def test_is_clean(kafka_spark):
    assert kafka_spark is seen[0]
    assert not seen[1].isActive
    assert len(kafka_spark._jsparkSession.streams().listListeners()) == 0
    assert kafka_spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    assert not {"confluent_kafka", "matplotlib"} & sys.modules.keys()
"""


def python(*arguments, cwd, status=0, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(each) for name, each in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def run_tests(directory, text, *arguments, ini="", **options):
    (directory / "pytest.ini").write_text(f"[pytest]\n{ini}")
    (directory / "test_it.py").write_text(text)
    return python("-m", "pytest", "--strict-markers", *arguments, cwd=directory, **options)


def test_tests_share_a_session_and_leave_no_query_or_listener(tmp_path):
    (tmp_path / "jars").symlink_to(connector_jars())
    ini = "kafka_spark_jars = jars\nkafka_spark_config = spark.sql.session.timeZone = Asia/Tokyo"
    assert "2 passed" in run_tests(tmp_path, TWO_TESTS, ini=ini)


def test_a_run_without_the_fixture_loads_only_the_plugin(tmp_path):
    text = """
import sys
def test_it():
    loaded = {name for name in sys.modules if name.startswith(("pyspark", "wirebroker.spark."))}
    assert loaded == set()
"""
    assert "1 passed" in run_tests(tmp_path, text)


def test_a_fault_in_the_setup_is_named_before_a_jvm_starts(tmp_path):
    text = """
import pytest
def test_no_jars(kafka_spark): pass
@pytest.mark.kafka_spark(arvo=True)
def test_misspelled(kafka_spark): pass
"""
    output = run_tests(tmp_path, text, status=1, WIREBROKER_SPARK_JARS=tmp_path)
    assert f"SetupError: {tmp_path} holds no spark-sql-kafka-0-10_" in output
    assert "UsageError: pytest.mark.kafka_spark takes avro=True" in output


@pytest.mark.full
def test_xdist_workers_download_the_libraries_that_any_test_asks_for(tmp_path):
    text = """
import pytest
from pyspark.sql.avro.functions import to_avro

@pytest.mark.parametrize("n", range(2))
def test_first(kafka_spark, n):
    assert kafka_spark.range(3).count() == 3

@pytest.mark.kafka_spark(avro=True)
def test_later(kafka_spark):
    assert kafka_spark.range(1, 2).select(to_avro("id")).first()[0] == b"\\2"
"""
    ini = f"kafka_spark_config = spark.jars.ivy={tmp_path / 'ivy'}"
    assert "3 passed" in run_tests(tmp_path, text, "-n2", ini=ini, WIREBROKER_SPARK_JARS="")


@pytest.mark.full
def test_a_library_that_the_jvm_started_without_is_refused(tmp_path):
    for jar in connector_jars().glob("*.jar"):
        if "avro" not in jar.name:
            (tmp_path / jar.name).symlink_to(jar)
    program = """
from wirebroker.spark import local_session
local_session(jars=".").stop()
print("Rows:", local_session(protobuf=True).range(3).count())
local_session(avro=True)
"""
    output = python("-c", program, cwd=tmp_path, status=1)
    assert "Rows: 3" in output
    assert "SetupError: This process's JVM started without spark-avro, and its jars" in output


@pytest.mark.full
def test_a_job_that_exits_at_once_has_committed_its_last_batch(tmp_path, kafka):
    kafka.produce_many("t", ["a", "b"], partition=0)
    kafka.faults.add("OffsetCommit", error="NOT_COORDINATOR", times=10)
    program = f"""
from wirebroker.spark import CommitListener, local_session
spark, servers = local_session(), {kafka.bootstrap_servers!r}
spark.streams.addListener(CommitListener(servers, "job"))
options = {{"kafka.bootstrap.servers": servers, "startingOffsets": "earliest"}}
records = spark.readStream.format("kafka").load(subscribe="t", **options)
records.writeStream.format("noop").trigger(availableNow=True).start().awaitTermination()
spark.stop()
"""
    python("-c", program, cwd=tmp_path, WIREBROKER_SPARK_JARS=connector_jars())
    assert kafka.offsets("job") == {("t", 0): 2}


@pytest.mark.full
@pytest.mark.timeout(900)
def test_chaos_passes_the_example_job_and_catches_it_without_idempotence():
    arguments = "examples/spark", "--kafka-chaos=10", "-p", "no:cacheprovider"
    output = python(
        "-m", "pytest", *arguments, cwd=ROOT, status=1, WIREBROKER_SPARK_JARS=connector_jars()
    )
    assert "::test_each_order_is_invoiced_once: passed 10 schedules." in output
    assert "_without_idempotence: failed under schedule" in output
    assert "stored-twice: A retry stored duplicates in invoices-0" in output
