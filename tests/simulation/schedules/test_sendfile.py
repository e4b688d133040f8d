"""Truncation during a send, on real files and sockets: sendfile queues pages, not copies."""

import socket
from contextlib import closing, suppress
from random import Random

import pytest
import trio
import trio.testing

from tests.support.batches import batch
from tests.support.fake_log import PARTITION, TOPIC_ID, as_batch, stored_bytes
from wirebroker.config.settings import Settings
from wirebroker.host.disk import FileRegion
from wirebroker.host.real.disk import RealDisk
from wirebroker.host.real.network import RealChannel
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.scan import CorruptBatch, complete_batches
from wirebroker.log.steps import run_blocking
from wirebroker.log.truncation import truncate

BATCHES = 40
BATCH_BYTES = 10_000
SOCKET_BUFFER_BYTES = 32 * 1024


def fill(log, letter, leader_epoch):
    while log.end_offset < BATCHES:
        log.append(as_batch(batch(letter * BATCH_BYTES, timestamps=[0])), leader_epoch, 0)


def new_log(path):
    disk = RealDisk()
    directory = LogDirectory(disk, OpenFileCache(disk, 8), str(path), Random(0))
    run_blocking(directory.ensure_formatted("cluster", 1))
    return Log(directory, PARTITION, TOPIC_ID, Settings({}).for_topic({}))


def narrow_connection():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reader = socket.socket()
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)
        reader.connect(listener.getsockname())
        sender, _ = listener.accept()
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
    return RealChannel(sender, "reader"), trio.socket.from_stdlib_socket(reader)


async def send_across_a_truncation(path, cut_at, high_watermark):
    """What was being sent, and what arrived. The reader reads nothing until the rewrite is over."""
    log = new_log(path)
    fill(log, b"o", leader_epoch=0)
    old_bytes, received = stored_bytes(log), b""
    region = log.read(log.segments[0], 0, len(old_bytes))
    assert isinstance(region, FileRegion)
    channel, reader = narrow_connection()

    async def send():
        with closing(channel), suppress(ConnectionAbortedError):
            await channel.send([region])

    with reader:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(send)
            await trio.testing.wait_all_tasks_blocked()
            assert 2 * BATCH_BYTES < channel.transferred_bytes < (BATCHES - 10) * BATCH_BYTES
            run_blocking(truncate(log, cut_at, high_watermark, 0))
            assert log.end_offset == cut_at
            fill(log, b"n", leader_epoch=1)
            while data := await reader.recv(1 << 20):
                received += data
    return old_bytes, received


where_it_is_cut = pytest.mark.parametrize(
    "cut_at", [1, BATCHES - 5], ids=["in what is queued", "beyond what is queued"]
)


@where_it_is_cut
def test_truncation_during_a_send_leaves_a_consumer_the_old_bytes(tmp_path, cut_at):
    old_bytes, received = trio.run(send_across_a_truncation, tmp_path, cut_at, BATCHES)

    assert received == old_bytes


@where_it_is_cut
def test_truncation_during_a_send_gives_a_follower_no_new_byte(tmp_path, cut_at):
    old_bytes, received = trio.run(send_across_a_truncation, tmp_path, cut_at, cut_at)

    # Above the high watermark the file is cut in place, which may blank the rest of a queued page.
    assert len(received) < len(old_bytes)
    assert all(byte in (old, 0) for byte, old in zip(received, old_bytes, strict=False))
    accepted = b""
    with suppress(CorruptBatch):
        for each in complete_batches(memoryview(received), "the reply"):
            accepted += each.data
    assert len(accepted) > cut_at * BATCH_BYTES
    assert old_bytes.startswith(accepted)
