"""What clients can make the broker hold: half-sent requests, and replies that they do not read."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from compat_tests.harness.waiting import settled
from tests.server.scenes import (
    MIB,
    Bystander,
    await_logged,
    frame_of,
    framed,
    has_reply,
    memory_bytes,
)
from tests.support.batches import batch, values_in
from tests.support.client import fetch_request
from wirebroker.protocol import frames
from wirebroker.protocol.messages import api_versions, fetch, metadata

TIGHT = {"socket.request.max.bytes": 4 * MIB, "queued.max.request.bytes": 8 * MIB}
WAITS = "waits for memory: queued.max.request.bytes"


def padded(request, version, size):
    """Bytes left over after a request are ignored."""
    return framed(frame_of(request, version)[4:].ljust(size, b"\0"))


def send_all_but_the_end(client, frame):
    with suppress(OSError):
        client.socket.sendall(memoryview(frame)[:-1])


def stop_reading(client):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
    return client


def fetch_of_small_pieces(client, partitions):
    """Pieces this small are copied into the reply, where larger ones stay on disk."""
    topic, records = client.create_topic(partitions=partitions), batch(bytes(60_000))
    for index in range(partitions):
        assert client.produce(topic, records, index).error_code == 0
    asked = [fetch.FetchPartition(index, partition_max_bytes=MIB) for index in range(partitions)]
    return fetch.Request(topics=[fetch.FetchTopic(topic, partitions=asked)])


def test_large_frames_announced_and_never_sent_take_no_memory(start_broker, connect):
    broker = start_broker()
    bystander, before = connect(broker, Bystander), memory_bytes(broker, "VmSize")
    for _ in range(50):
        connect(broker).socket.sendall((100 * MIB).to_bytes(4) + bytes(100_000))
    bystander.assert_is_served(bytes(900_000))
    assert memory_bytes(broker, "VmSize") - before < 300 * MIB
    assert WAITS not in broker.output()


def test_more_large_frames_than_fit_are_all_served_in_turn(start_broker, connect):
    broker = start_broker(TIGHT)
    bystander, before = connect(broker, Bystander), memory_bytes(broker)
    bystander.assert_is_served()
    frame = memoryview(padded(api_versions.Request(), 0, 4 * MIB))
    senders = [connect(broker) for _ in range(40)]
    for sender in senders:
        sender.socket.sendall(frame[:200_000])  # Between them, more than the shared half.

    def finish(sender):
        sender.socket.sendall(frame[200_000:])
        return frames.read_response(api_versions.Response, 0, sender.socket.recv(4096)[4:])[1]

    await_logged(broker, WAITS)
    bystander.assert_is_served()
    with ThreadPoolExecutor(len(senders)) as pool:
        assert [reply.error_code for reply in pool.map(finish, senders)] == [0] * len(senders)
    assert memory_bytes(broker, "VmHWM") - before < 60 * MIB


@pytest.mark.slow
def test_stalled_frames_starve_neither_small_requests_nor_batches(start_broker, connect):
    broker = start_broker(TIGHT)
    bystander, before = connect(broker, Bystander), memory_bytes(broker)
    frame = padded(api_versions.Request(), 0, 4 * MIB)
    senders = [connect(broker) for _ in range(40)]
    with ThreadPoolExecutor(len(senders)) as pool:
        try:
            for sender in senders:
                pool.submit(send_all_but_the_end, sender, frame)
            await_logged(broker, WAITS)
            bystander.assert_is_served()
            bystander.assert_is_served(bytes(900_000))
            await_logged(broker, "it holds a large request")
            assert memory_bytes(broker, "VmHWM") - before < 60 * MIB
        finally:
            for sender in senders:
                with suppress(OSError):
                    sender.socket.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_a_frame_held_by_a_long_poll_still_counts(start_broker, connect):
    broker = start_broker(TIGHT | {"queued.max.request.bytes": 4 * MIB})
    bystander, poller = connect(broker, Bystander), connect(broker)
    poll = fetch_request(poller.create_topic(), max_wait_ms=600_000, min_bytes=1)
    poller.socket.sendall(padded(poll, 12, 4 * MIB))
    bystander.assert_is_served()
    bystander.assert_is_served(bytes(900_000))
    assert WAITS in broker.output()
    assert poller.is_closed_by_broker()


def test_a_client_that_never_reads_is_not_read_from(start_broker, connect):
    broker = start_broker()
    bystander, deaf = connect(broker, Bystander), stop_reading(connect(broker))
    request, before = fetch_of_small_pieces(bystander, 10), memory_bytes(broker)
    for _ in range(200):
        deaf.send(request, 12)
    deaf.send(metadata.Request([metadata.MetadataRequestTopic(name="asked-last")]))
    settled(lambda: has_reply(deaf))
    for _ in range(50):
        bystander.assert_is_served()
    assert "asked-last" not in [each.name for each in bystander.call(metadata.Request(None)).topics]
    assert memory_bytes(broker, "VmHWM") - before < 40 * MIB

    for _ in range(200):  # `receive` checks their order.
        assert values_in(deaf.receive().responses[0].partitions[9].records) == {0: bytes(60_000)}
    assert deaf.receive().topics[0].name == "asked-last"


def test_fetches_shrink_while_unread_replies_fill_the_memory(start_broker, connect):
    broker = start_broker({"queued.max.response.bytes": 40 * MIB})
    bystander = connect(broker, Bystander)
    request = fetch_of_small_pieces(bystander, 200)

    def partitions_with_records():
        return sum(bool(p.records) for p in bystander.call(request, 12).responses[0].partitions)

    assert partitions_with_records() == 200
    deaf = stop_reading(connect(broker))
    deaf.send(request, 12)
    settled(lambda: has_reply(deaf))
    assert 100 < partitions_with_records() < 200
    deaf.close()
    settled(partitions_with_records, lambda count: count == 200)


@pytest.mark.slow
def test_unread_replies_are_bounded_over_all_connections(start_broker, connect):
    broker = start_broker({"queued.max.response.bytes": 16 * MIB})
    bystander = connect(broker, Bystander)
    # Each name comes back, in a reply that cannot be made smaller.
    names = [metadata.MetadataRequestTopic(name=f"{n:>30000}") for n in range(250)]
    request, before = metadata.Request(names, False), memory_bytes(broker)
    for _ in range(30):
        deaf = stop_reading(connect(broker))
        deaf.send(request)
        settled(lambda deaf=deaf: has_reply(deaf))
    bystander.assert_is_served(bytes(900_000))
    assert "queued.max.response.bytes is running out" in broker.output()
    assert memory_bytes(broker, "VmHWM") - before < 110 * MIB
    assert len(deaf.receive().topics) == 250
