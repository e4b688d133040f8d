"""kill -9 of the shipper, a leader and the Spark driver, on three brokers with three replicas."""

import gzip
import os
import signal
from contextlib import ExitStack

import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from compat_tests.harness.spark import connector_jars
from compat_tests.harness.waiting import settled
from compat_tests.harness.zookeeper import ProcessCluster, ZooKeeper
from spark_examples.weblogs.positions import PositionStore
from spark_examples.weblogs.topics import Topics
from tests.pipeline import oracle
from tests.pipeline.jobs import PATIENCE_S, Job, at, records

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(1200)]

SETTINGS = {
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "zookeeper.session.timeout.ms": 6000,
}
LINES = 30_000


def append(log, lines):
    with log.open("a") as file:
        file.writelines(line + "\n" for line in lines)


def has_open_transaction(admin):
    where = TopicPartition("logs.lines", 0)
    stable, end = (
        admin.list_offsets({where: OffsetSpec.latest()}, isolation_level=level)[where]
        .result()
        .offset
        for level in (IsolationLevel.READ_COMMITTED, IsolationLevel.READ_UNCOMMITTED)
    )
    # Not the first: until it has committed, a shipper cannot know that a rotated file was its own.
    return 0 < stable < end


def kill_in_a_transaction(shipper, topics):
    """It is frozen for each look, so that what was seen still holds at the kill."""
    admin = AdminClient(topics.for_client({}))

    def is_caught():
        shipper.require_running()
        os.killpg(shipper.process.pid, signal.SIGSTOP)
        # Many looks, since a commit that it has asked for goes on without it.
        if all(has_open_transaction(admin) for _ in range(100)):
            return True
        os.killpg(shipper.process.pid, signal.SIGCONT)
        return False

    settled(is_caught, patience_s=PATIENCE_S)
    shipper.kill()


def await_writing(driver, output):
    """Until the events of one batch are committed, and files of a later one are being written."""
    events = output / "events"

    def is_writing():
        driver.require_running()
        committed = "".join(each.read_text() for each in events.glob("_spark_metadata/[0-9]*"))
        files = {file.name for file in events.glob("*/*.parquet")} - left_over
        return committed and any(name not in committed for name in files)

    left_over = {file.name for file in events.glob("*/*.parquet")}
    settled(is_writing, patience_s=PATIENCE_S)


def test_every_line_comes_out_once(spark, tmp_path):
    log, other_log, output = tmp_path / "access.log", tmp_path / "other.log", tmp_path / "out"
    lines = oracle.write_log(tmp_path / "all", LINES)
    other_lines = oracle.write_log(other_log, LINES // 5, seed=1)
    with ExitStack() as running:
        zookeeper = running.enter_context(ZooKeeper(tmp_path / "zookeeper"))
        cluster = running.enter_context(ProcessCluster(zookeeper, tmp_path / "brokers", SETTINGS))
        topics = Topics(cluster.bootstrap_servers, "logs")
        topics.create(partitions=2, replication_factor=3)

        def start(*arguments):
            return running.enter_context(Job(*arguments, *at(topics)))

        ship = "ship", log, "--lines-per-commit", 200
        spark_options = "--output", output, "--jars", connector_jars(), "--master", "local[2]"
        stream = "stream", *spark_options, "--lines-per-batch", 3000, "--compact"
        append(log, lines[: LINES // 2])
        driver = start(*stream, "--interval", "1s")
        kill_in_a_transaction(start(*ship, "--follow"), topics)

        log.rename(rotated := tmp_path / "access.log.1")
        (tmp_path / "access.log.1.gz").write_bytes(gzip.compress(rotated.read_bytes()))
        rotated.unlink()
        log.touch()
        shipper = start(*ship, "--follow")
        await_writing(driver, output)

        leader = cluster.brokers[cluster.state(topics.lines, 0)["leader"]]
        admin = AdminClient(topics.for_client({}))
        append(log, lines[LINES // 2 :])
        settled(lambda: has_open_transaction(admin))
        leader.kill()
        settled(lambda: cluster.state(topics.lines, 0)["leader"] not in (leader.node_id, -1))
        await_writing(driver, output)
        driver.kill()

        leader.start()
        start("ship", other_log, "--partition", 1).finish()
        settled(
            lambda: PositionStore(topics.latest(topics.positions, 0)).lines == LINES, patience_s=200
        )
        shipper.interrupt()
        settled(lambda: len(cluster.state(topics.lines, 0)["isr"]) == 3)
        start(*stream, "--once").finish()

        aborted = len(records(topics, topics.lines, isolation="read_uncommitted")) - LINES
        assert aborted > 0
        oracle.check_outputs(spark, topics, output, lines + other_lines)
        verdict = start("reconcile", *spark_options).finish()
        assert f"Reconciled: {len(lines + other_lines):,} lines in" in verdict
