"""A fetch of what is not in the page cache has a thread wait for the disk."""

import threading

import pytest
import trio

from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.config.settings import Settings
from wirebroker.host.real.disk import RealFile
from wirebroker.host.real.machine import RealHost
from wirebroker.server.cluster import run_cluster

VALUES = [bytes([number]) * 20_000 for number in range(40)]


def fetch_from_the_middle(endpoint):
    with Client(endpoint) as client:
        client.create_topic("backlog")
        for value in VALUES:
            client.produce("backlog", batch(value))
        return values_in(client.fetch("backlog", offset=10).records)


@pytest.mark.trio
@pytest.mark.parametrize("is_cached", [True, False])
async def test_a_thread_reads_first_only_what_is_cold(tmp_path, monkeypatch, is_cached):
    read_at, loop, warmed = RealFile.read_at, threading.current_thread(), []

    def watched(file, position, size):
        if threading.current_thread() is not loop:
            warmed.append(range(position, position + size))
        return read_at(file, position, size)

    monkeypatch.setattr(RealFile, "is_cached", lambda *_: is_cached)
    monkeypatch.setattr(RealFile, "read_at", watched)
    settings = Settings({"log.dirs": str(tmp_path), "listeners": "PLAINTEXT://127.0.0.1:0"})
    async with trio.open_nursery() as tasks:
        (broker,) = await tasks.start(run_cluster, RealHost(), [settings])
        fetched = await trio.to_thread.run_sync(fetch_from_the_middle, broker.endpoints[0])
        tasks.cancel_scope.cancel()

    assert fetched == dict(list(enumerate(VALUES))[10:])
    size = len(batch(VALUES[0]))
    if is_cached:
        assert warmed == []
    else:
        assert 8 * size <= warmed[0].start <= 10 * size
        assert sum(map(len, warmed)) == 40 * size - warmed[0].start
