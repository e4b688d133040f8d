"""Whole brokers on disks that fill up, fail and lose power."""

import copy
import errno
import os
import resource
import socket
import time
from contextlib import suppress

import pytest
import trio

from tests.support.batches import batch, values_in
from tests.support.client import Client, fetch_request
from tests.support.fake_disk import FakeDisk, Fault
from wirebroker.config.settings import Settings
from wirebroker.controller.backends.embedded import sqlite_store
from wirebroker.host.real.machine import RealHost
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_records, delete_topics
from wirebroker.server.cluster import run_cluster
from wirebroker.server.failure import BrokerFailure

MEGABYTE = 10**6
needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Linux only")


class HostOnFakeDisk(RealHost):
    def __init__(self, disk):
        super().__init__()
        self.disk = disk

    async def run_in_thread(self, work):
        await trio.lowlevel.checkpoint()
        return work()


def serve(disk, tmp_path, story):
    """Runs `story` with a client of a broker in this process. Only the metadata is a real file."""
    settings = Settings({"log.dirs": str(tmp_path), "listeners": "PLAINTEXT://127.0.0.1:0"})
    disk.make_directory(str(tmp_path))
    disk.open(f"{tmp_path}/{sqlite_store.FILE_NAME}", create=True)  # The broker looks for it.
    for directory in (tmp_path, *tmp_path.parents):
        disk.sync_directory(str(directory))

    def connect_and_tell(endpoint):
        with Client(endpoint) as client:
            return story(client)

    async def main():
        async with trio.open_nursery() as tasks:
            (broker,) = await tasks.start(run_cluster, HostOnFakeDisk(disk), [settings])
            result = await trio.to_thread.run_sync(connect_and_tell, broker.endpoints[0])
            tasks.cancel_scope.cancel()
        return result

    return trio.run(main)


def limit_file_size(broker, size):
    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_failed_fsync_is_not_acknowledged_or_retried_and_the_last_directory_stops_the_broker(
    tmp_path,
):
    disk, codes = FakeDisk(), []

    def story(client):
        client.create_topic("events", configs={"flush.messages": 1})
        codes.append(client.produce("events", batch(b"safe")).error_code)
        disk.operations.append(("planned", ""))
        disk.plan(Fault.FAILED_SYNC)
        with suppress(ConnectionError):
            codes.append(client.produce("events", batch(b"doubtful")).error_code)
            assert client.is_closed_by_broker()

    with pytest.RaisesGroup(
        pytest.RaisesExc(
            BrokerFailure, match="all log directories have failed.*Input/output error"
        ),
        flatten_subgroups=True,
    ):
        serve(disk, tmp_path, story)

    assert codes in ([ErrorCode.NONE], [ErrorCode.NONE, ErrorCode.KAFKA_STORAGE_ERROR])
    since = disk.operations[disk.operations.index(("planned", "")) :]
    assert [name for name, _ in since if name.startswith("sync")] == ["sync"]
    disk.restart(power_cut=True)
    fetched = serve(disk, tmp_path, lambda client: client.fetch("events"))
    assert values_in(fetched.records) == {0: b"safe"}


@pytest.mark.parametrize(("flush_messages", "survives"), [(1, True), (1000, False)])
def test_only_flush_messages_of_one_keeps_every_acknowledged_record_through_a_power_cut(
    flush_messages, survives, tmp_path
):
    disk, values = FakeDisk(), {offset: b"%d" % offset for offset in range(20)}

    def story(client):
        configs = {"flush.messages": flush_messages, "internal.segment.bytes": 300}
        client.create_topic("events", configs=configs)
        for offset, value in values.items():
            assert client.produce("events", batch(value)).base_offset == offset
        return copy.deepcopy(disk)

    def read_all(client):
        found = {}
        while more := values_in(client.fetch("events", len(found)).records):
            found |= more
        return found

    cut = serve(disk, tmp_path, story)
    cut.restart(power_cut=True)
    found = serve(cut, tmp_path, read_all)
    assert found.items() <= values.items()
    assert (found == values) == survives


def test_a_broker_that_was_stopped_starts_without_reading_its_logs(tmp_path):
    disk = FakeDisk()
    serve(disk, tmp_path, lambda client: client.produce(client.create_topic("events"), batch(b"x")))
    disk.restart(power_cut=True)
    disk.bytes_read.clear()
    assert serve(disk, tmp_path, lambda client: client.list_offset("events").offset) == 1
    assert [path for path in disk.bytes_read if path.endswith(".log")] == []


@needs_prlimit
@pytest.mark.slow
def test_a_full_disk_refuses_writes_serves_reads_and_takes_writes_again(start_broker):
    broker, big = start_broker(), b"x" * (MEGABYTE - 1000)
    with Client(broker) as client:
        topic, producer = client.create_topic(), (7, 0)
        assert client.produce(topic, batch(big, producer=producer)).error_code == 0
        (path,) = (broker.log_dir / f"{topic}-0").glob("*.log")
        size, second = path.stat().st_size, batch(big, producer=producer, sequence=1)

        limit_file_size(broker, size + MEGABYTE // 2)
        for _ in range(3):
            assert client.produce(topic, second).error_code == ErrorCode.KAFKA_STORAGE_ERROR
        assert path.stat().st_size == size
        assert values_in(client.fetch(topic).records) == {0: big}
        assert broker.output().count(f"[Errno {errno.EFBIG}]") == 1

        limit_file_size(broker, resource.RLIM_INFINITY)
        assert client.produce(topic, second).base_offset == 1
    broker.kill()
    with Client(broker.start()) as client:
        assert values_in(client.fetch(topic).records) == {0: big, 1: big}


@needs_prlimit
@pytest.mark.slow
@pytest.mark.parametrize("event", ["retention", "topic deletion", "failed append"])
def test_a_reply_that_is_being_sent_keeps_its_bytes(event, start_broker):
    broker = start_broker({"log.retention.check.interval.ms": 10})
    values = {offset: bytes([offset]) * (MEGABYTE - 1000) for offset in range(20)}
    with Client(broker) as client, Client(broker) as slow_reader:
        topic = client.create_topic(configs={"segment.bytes": 20 * MEGABYTE + MEGABYTE // 2})
        for value in values.values():
            client.produce(topic, batch(value))
        (path,) = (broker.log_dir / f"{topic}-0").glob("*.log")
        # Far more than socket buffers hold, so the broker is left part of the way through.
        slow_reader.send(fetch_request(topic), 12)
        slow_reader.socket.recv(1, socket.MSG_PEEK)

        if event == "failed append":
            limit_file_size(broker, path.stat().st_size + 1000)
            assert client.produce(topic, batch(b"refused" * 1000)).error_code != 0
            limit_file_size(broker, resource.RLIM_INFINITY)
        elif event == "retention":
            expire(client, topic)
        else:
            client.call(delete_topics.Request(topic_names=[topic], timeout_ms=30_000), 5)
        while event != "failed append" and any(path.name in w[2] for w in os.walk(broker.log_dir)):
            time.sleep(0.01)
        if event == "topic deletion":
            client.create_topic(topic)
        assert client.produce(topic, batch(b"new" * 100_000)).error_code == 0

        assert values_in(slow_reader.receive().responses[0].partitions[0].records) == values


def expire(client, topic):
    """Rolls by size, then moves the start past the old segment."""
    assert client.produce(topic, batch(b"x" * (MEGABYTE - 1000))).error_code == 0
    asked = delete_records.DeleteRecordsTopic(topic, [delete_records.DeleteRecordsPartition(0, -1)])
    client.call(delete_records.Request([asked], 30_000))
