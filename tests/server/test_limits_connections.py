"""How many connections there may be, and how long they may stay."""

import resource
import socket
import time

import pytest

from compat_tests.harness.waiting import assert_becomes, settled
from tests.server.scenes import (
    Bystander,
    WithFewDescriptors,
    await_logged,
    descriptors,
    frame_of,
    framed,
    has_reply,
    is_let_in,
    memory_bytes,
)
from tests.support.batches import batch, values_in
from tests.support.client import fetch_request
from wirebroker.protocol.messages import api_versions, find_coordinator, join_group

pytestmark = pytest.mark.slow

IDLE = {"connections.max.idle.ms": 2000}


def long_poll(topic):
    return fetch_request(topic, max_wait_ms=600_000, min_bytes=1)


def join_request(member_id=""):
    protocols = [join_group.JoinGroupRequestProtocol("range", b"")]
    return join_group.Request("group", 60_000, 60_000, member_id, None, "test", protocols)


def begin_a_rebalance(first, second):
    """`second` waits for `first` to join again. Returns the member id of `first`."""
    first.call(find_coordinator.Request(key="group"), 2)
    joined = first.call(join_request(), 3)
    assert joined.error_code == 0
    second.send(join_request(), 3)
    return joined.member_id


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max.connections": 3}, "max.connections is 3"),
        ({"max.connections.per.ip": 3}, "max.connections.per.ip allows it 3"),
        (
            {"max.connections.per.ip": 0, "max.connections.per.ip.overrides": "localhost:3"},
            "max.connections.per.ip allows it 3",
        ),
    ],
)
def test_a_connection_past_the_limit_is_closed_at_once(settings, cause, start_broker, connect):
    broker = start_broker(settings)
    bystander, second, third = connect(broker, Bystander), connect(broker), connect(broker)
    assert is_let_in(second)
    assert is_let_in(third)
    assert connect(broker).is_closed_by_broker()
    await_logged(broker, cause)
    bystander.assert_is_served()
    third.close()
    settled(lambda: is_let_in(connect(broker)))


def test_one_address_at_its_limit_does_not_keep_another_out(start_broker, connect):
    broker = start_broker({"max.connections.per.ip": 1})
    bystander = connect(broker, Bystander)
    with socket.create_connection(("127.0.0.1", broker.port), 30, ("127.0.0.2", 0)) as other:
        other.sendall(frame_of(api_versions.Request(), 0))
        assert other.recv(1)
    bystander.assert_is_served()


def test_connections_leave_the_log_descriptors_to_roll_with(tmp_path, connect):
    with WithFewDescriptors(tmp_path) as broker:
        bystander = connect(broker, Bystander)
        topic = bystander.create_topic(partitions=40, configs={"internal.segment.bytes": 100})
        admitted = sum(is_let_in(connect(broker)) for _ in range(2 * broker.limit))
        assert broker.limit // 3 < admitted < broker.limit
        await_logged(broker, "raise `ulimit -n`")
        for partition in list(range(40)) * 3:
            assert bystander.produce(topic, batch(b"rolls"), partition).error_code == 0
        assert len(list((broker.log_dir / f"{topic}-39").glob("*.log"))) == 3


def test_accept_goes_on_after_running_out_of_descriptors(start_broker, connect):
    broker = start_broker()
    bystander = connect(broker, Bystander)
    bystander.assert_is_served()
    limits = resource.prlimit(broker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    late = connect(broker)
    await_logged(broker, "Too many open files")
    bystander.assert_is_served()
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, limits)
    assert is_let_in(late)


def test_an_idle_connection_holds_no_buffer(start_broker, connect):
    broker, count = start_broker(), 300
    bystander = connect(broker, Bystander)
    frame = framed(frame_of(api_versions.Request(), 0)[4:] + bytes(500_000))
    opened, before = descriptors(broker), memory_bytes(broker)
    clients = [connect(broker) for _ in range(count)]
    for number, client in enumerate(clients):
        client.socket.sendall(frame + b"\0" * (number % 2))  # Half begin another frame.
        assert client.socket.recv(4096)
    assert memory_bytes(broker) - before < count * 32 * 1024
    for client in clients:
        client.close()
    assert_becomes(lambda: descriptors(broker), opened)
    bystander.assert_is_served()


def test_idle_connections_close_even_mid_frame_or_mid_reply(start_broker, connect):
    broker = start_broker(IDLE)
    bystander = connect(broker, Bystander)
    bystander.assert_is_served(bytes(900_000))
    opened = descriptors(broker)
    silent, mid_frame, deaf = connect(broker), connect(broker), connect(broker)
    mid_frame.socket.sendall(frame_of(api_versions.Request(), 0)[:-1])
    for _ in range(50):
        deaf.send(fetch_request(bystander.topic), 12)
    settled(lambda: has_reply(deaf))
    settled(lambda: bystander.assert_is_served() or descriptors(broker) == opened)
    assert silent.is_closed_by_broker()
    assert mid_frame.is_closed_by_broker()
    assert broker.output().count("idle for connections.max.idle.ms") == 3


def test_a_long_poll_and_a_join_are_not_idle(start_broker, connect):
    broker = start_broker(IDLE)
    poller = connect(broker)
    topic = poller.create_topic()
    poller.send(long_poll(topic), 12)
    first, second = connect(broker), connect(broker)
    member_id = begin_a_rebalance(first, second)
    assert first.is_closed_by_broker()
    assert connect(broker).is_closed_by_broker()  # So they have waited for twice the limit.
    later = connect(broker)
    later.produce(topic, batch(b"late"))
    later.send(join_request(member_id), 3)
    assert values_in(poller.receive().responses[0].partitions[0].records) == {0: b"late"}
    assert second.receive().error_code == 0


def test_a_slow_sender_is_not_idle(start_broker, connect):
    slow = connect(start_broker(IDLE))
    for byte in frame_of(api_versions.Request(), 0):
        slow.socket.sendall(bytes([byte]))
        time.sleep(0.17)
    assert slow.socket.recv(1)


@pytest.mark.parametrize("yields", [True, False])
def test_a_connection_whose_client_left_does_not_linger_in_a_wait(yields, start_broker, connect):
    broker = start_broker({"fetch.yield.to.queued.requests": yields})
    bystander = connect(broker, Bystander)
    alone, with_another_queued, joiner = connect(broker), connect(broker), connect(broker)
    begin_a_rebalance(bystander, joiner)
    for poller in (alone, with_another_queued, with_another_queued):
        poller.send(long_poll(bystander.topic), 12)
    for leaver in (alone, with_another_queued, joiner):
        leaver.socket.shutdown(socket.SHUT_WR)
    for leaver in (alone, with_another_queued, joiner):
        while leaver.socket.recv(4096):  # It would time out, were the broker still waiting.
            pass
    bystander.assert_is_served()
