"""A broker on three log directories, and the requests that tests of them share."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import trio

from compat_tests.harness.waiting import assert_becomes, settled
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.config.settings import Settings
from wirebroker.host.real.machine import RealHost
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_replica_log_dirs as alter
from wirebroker.protocol.messages import delete_topics, metadata
from wirebroker.protocol.messages import describe_log_dirs as describe
from wirebroker.protocol.messages import incremental_alter_configs as configs
from wirebroker.server.cluster import run_cluster

THROTTLE = "replica.alter.log.dirs.io.max.bytes.per.second"
RETRIABLE = (ErrorCode.NOT_LEADER_OR_FOLLOWER,)


class WatchedHost(RealHost):
    """The real machine, which asks `before` ahead of each change of a name and each commit."""

    def __init__(self):
        super().__init__()
        self.before = lambda operation, path: None
        for name in ("open", "rename", "make_directory", "sync_directory"):
            setattr(self.disk, name, partial(self._watched, getattr(self.disk, name)))

    def _watched(self, operation, path, *arguments, **options):
        if operation.__name__ != "open" or options.get("create"):
            self.before(operation.__name__, path)
        return operation(path, *arguments, **options)

    async def run_in_thread(self, work):
        if "SqliteStore" in repr(work):
            self.before("commit", "")
        return work()  # Here, so that nothing changes while a test looks at the files.


@contextmanager
def running(root, overrides=None):
    """A broker in this process, which starts far sooner than one in its own."""
    host, started, stop = WatchedHost(), Future(), threading.Event()
    given = {
        "listeners": "PLAINTEXT://127.0.0.1:0",
        **three_directories(root)[1],
        **(overrides or {}),
    }
    settings = Settings({name: str(value) for name, value in given.items()})

    async def serve():
        async with trio.open_nursery() as tasks:
            (broker,) = await tasks.start(run_cluster, host, [settings])
            started.set_result(broker.endpoints[0])
            await trio.to_thread.run_sync(stop.wait)
            tasks.cancel_scope.cancel()

    thread = ThreadPoolExecutor(1)
    serving = thread.submit(trio.run, serve)
    try:
        endpoint = started.result(30)
        host.bootstrap_servers = f"{endpoint.host}:{endpoint.port}"
        with Client(endpoint) as client:
            yield host, client
    finally:
        stop.set()
        thread.shutdown()
        serving.result()


def three_directories(root):
    paths = [root / name for name in "abc"]
    return paths, {"log.dirs": ",".join(map(str, paths))}


def described(client):
    return {Path(each.log_dir): each for each in client.call(describe.Request(None)).results}


def copies(client, topic, partition=0):
    """By directory, the entry of each copy of a partition."""
    return {
        path: entry
        for path, result in described(client).items()
        for each in result.topics
        for entry in each.partitions
        if (each.name, entry.partition_index) == (topic, partition)
    }


def start_move(client, topic, target, partition=0):
    asked = alter.AlterReplicaLogDir(
        str(target), [alter.AlterReplicaLogDirTopic(topic, [partition])]
    )
    return client.call(alter.Request([asked])).results[0].partitions[0].error_code


def await_home(client, topic, path, partition=0):
    def futures():
        return {at: entry.is_future_key for at, entry in copies(client, topic, partition).items()}

    assert_becomes(futures, {path: False})


def move(client, topic, target, partition=0):
    assert start_move(client, topic, target, partition) == 0
    await_home(client, topic, target, partition)


def partitions_of(client, topic):
    request = metadata.Request([metadata.MetadataRequestTopic(name=topic)])
    return client.call(request, 12).topics[0].partitions


def leaders(client, topic):
    return [each.leader_id for each in partitions_of(client, topic)]


def set_on_broker(client, name, value):
    """None removes it."""
    change = configs.AlterableConfig(name, int(value is None), value and str(value))
    (result,) = client.call(
        configs.Request([configs.AlterConfigsResource(4, "1", [change])])
    ).responses
    assert result.error_code == 0, result.error_message


def delete(client, topic):
    request = delete_topics.Request([delete_topics.DeleteTopicState(topic)], timeout_ms=30_000)
    assert client.call(request).responses[0].error_code == 0


def write(client, topic, value, partition=0, **fields):
    """Tries again while a move has the partition closed. Returns the offset."""
    records = batch(value, **fields)
    result = settled(
        lambda: client.produce(topic, records, partition), lambda r: r.error_code not in RETRIABLE
    )
    assert result.error_code == 0
    return result.base_offset


def fill(client, topic, count, partition=0):
    values = [b"%0200d" % number for number in range(count)]
    return {write(client, topic, value, partition): value for value in values}


def read_all(client, topic, partition=0):
    read, offset = {}, client.list_offset(topic, -2, partition).offset
    while True:
        fetched = client.fetch(topic, offset, partition)
        if fetched.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:  # Retention has overtaken us.
            return read_all(client, topic, partition)
        assert fetched.error_code == 0
        if not (values := values_in(fetched.records)):
            return read
        read |= values
        offset = max(values) + 1


def held_in(path):
    return sorted(each.name for each in path.iterdir() if each.is_dir())
