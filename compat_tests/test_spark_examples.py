"""The jobs in spark_examples/, run as their users run them."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

from compat_tests.clients.handles import LATEST
from compat_tests.clients.records import Record
from compat_tests.harness.spark import SPARK_ENVIRONMENT, connector_jars
from compat_tests.harness.toolchains import require
from compat_tests.harness.waiting import settled
from spark_examples.connector import connector_coordinates

JOB_PATIENCE_S = 120


def word_count(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "spark_examples.word_count", *arguments],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **SPARK_ENVIRONMENT, **environment},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(job):
    try:
        _, complaints = job.communicate(timeout=JOB_PATIENCE_S)
    finally:
        job.kill()
    return job.returncode, complaints


def totals(records):
    return {record.key.decode(): int(record.value) for record in records}


@pytest.mark.slow
@pytest.mark.full
def test_word_count_resumes_from_its_checkpoint_and_stops_on_ctrl_c(witness, bootstrap, tmp_path):
    source = witness.topic_with([Record(b"To be, or not to be"), Record(None), Record(b"...")])
    target = witness.new_topic()
    where = ["--bootstrap-servers", bootstrap, "--checkpoint", tmp_path, "--jars", connector_jars()]

    status, complaints = finish(word_count(source, target, *where, "--once"))
    assert status == 0, complaints
    assert totals(witness.read(target, 4)) == {"to": 2, "be": 2, "or": 1, "not": 1}

    witness.write(source, [Record("Be naïve".encode())])
    job = word_count(source, target, *where)
    try:
        settled(lambda: witness.admin.offset_at(target, LATEST) > 4, patience_s=JOB_PATIENCE_S)
        assert totals(witness.read(target, 2, offset=4)) == {"be": 3, "naïve": 1}
    finally:
        os.killpg(job.pid, signal.SIGINT)  # As Ctrl-C does: the JVM gets it too.
        status, complaints = finish(job)
    assert (status, "Traceback" in complaints) == (0, False), complaints
    assert witness.admin.offset_at(target, LATEST) == 6


@pytest.mark.parametrize(
    ("environment", "remedy"),
    [
        ({"PATH": "", "JAVA_HOME": ""}, "install Java 17 or set JAVA_HOME"),
        ({"JAVA_HOME": "no-such-directory"}, "has no bin/java"),
        ({"SPARK_HOME": "no-such-directory"}, "correct or unset SPARK_HOME"),
    ],
)
def test_a_broken_setup_is_reported_in_one_line(environment, remedy):
    status, complaints = finish(word_count("in", "out", **environment))

    (line,) = complaints.splitlines()
    assert status == 1
    assert remedy in line


def test_a_directory_without_the_right_connector_is_reported_in_one_line(tmp_path):
    (tmp_path / "spark-sql-kafka-0-10_2.12-3.0.0.jar").touch()

    status, complaints = finish(word_count("in", "out", "--jars", tmp_path))

    (line,) = complaints.splitlines()
    assert status == 1
    assert f"-{pyspark.__version__}.jar: add it" in line


@pytest.mark.parametrize(
    ("address", "complaint"), [("127.0.0.1:{}", "no broker at"), ("{}", "must be HOST:PORT")]
)
def test_a_wrong_address_is_reported_in_one_line(address, complaint):
    require("java")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = address.format(not_listening.getsockname()[1])
        status, complaints = finish(word_count("in", "out", "--bootstrap-servers", address))

    (line,) = complaints.splitlines()
    assert status == 1
    assert complaint in line


def test_word_count_will_not_feed_on_itself():
    status, complaints = finish(word_count("words", "words"))

    assert status == 2
    assert "must differ" in complaints


@pytest.mark.parametrize(
    ("jar", "connector"),
    [
        ("spark-sql_2.12-3.5.1.jar", "spark-sql-kafka-0-10_2.12:3.5.1"),
        ("spark-sql_2.13-4.0.0-preview2.jar", "spark-sql-kafka-0-10_2.13:4.0.0-preview2"),
    ],
)
def test_the_connector_matches_sparks_own_jars(tmp_path, jar, connector):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / jar).touch()

    assert connector_coordinates(tmp_path) == f"org.apache.spark:{connector}"
