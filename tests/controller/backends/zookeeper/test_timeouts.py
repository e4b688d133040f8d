"""A silent ZooKeeper server costs one short attempt, and never the start or the session."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import trio

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.proxy import ZooKeeperProxy
from compat_tests.harness.zookeeper import ProcessCluster, ZooKeeper
from tests.controller.backends.zookeeper.stage import elected, joined, new_topic, until
from wirebroker.controller.backends.backend import SessionState

pytestmark = pytest.mark.slow

SESSION_MS = 6000


@contextmanager
def silent_server():
    """The kernel accepts each connection, and nothing answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def unreachable_server():
    """Its backlog is full, so the kernel drops each SYN, as a firewall would."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        yield f"127.0.0.1:{listener.getsockname()[1]}"


class SlowToAccept(ZooKeeperProxy):
    """Holds back its nth connection for `delays_s[n]`. The last delay goes for all the rest."""

    def __init__(self, zookeeper, *delays_s):
        super().__init__((zookeeper.host, zookeeper.port))
        self._delays_s = list(delays_s)
        self._closing = threading.Event()

    def __exit__(self, *exception):
        self._closing.set()
        super().__exit__(*exception)

    def _relay(self, client):
        delay_s = self._delays_s.pop(0) if len(self._delays_s) > 1 else self._delays_s[0]
        with client:
            if not self._closing.wait(delay_s):
                super()._relay(client)


@pytest.fixture
def servers_in_order(monkeypatch):
    """kazoo shuffles them, which would let a test pass by luck."""
    monkeypatch.setattr("random.shuffle", lambda _servers: None)


@pytest.mark.trio
@pytest.mark.parametrize("bad_server", [silent_server, unreachable_server])
async def test_a_server_that_does_not_answer_is_passed_over(
    servers_in_order, bad_server, direct, tree
):
    with bad_server() as bad:
        # With no bound on an attempt, the first would use up the connection timeout.
        async with joined(f"{bad},{direct}", 1, connection_timeout_ms=SESSION_MS):
            assert tree.get_children("/brokers/ids") == ["1"]


def test_a_connection_that_the_only_server_never_answers_is_made_again(
    zookeeper, chroot, tree, tmp_path
):
    """ZooKeeper 3.9 leaves a connection so if it comes before the database is loaded."""
    with SlowToAccept(zookeeper, None, 0) as proxy:
        settings = {
            "zookeeper.connect": proxy.address + chroot,
            "zookeeper.session.timeout.ms": SESSION_MS,
        }
        with Wirebroker(tmp_path, settings):
            assert tree.get_children("/brokers/ids") == ["1"]


@pytest.mark.trio
async def test_attempts_grow_until_a_slow_server_has_time_to_answer(zookeeper, chroot, tree):
    with SlowToAccept(zookeeper, 0.6) as proxy:  # The first attempt lasts 0.5 s.
        async with joined(proxy.address + chroot, 1, 3000):
            assert tree.get_children("/brokers/ids") == ["1"]


@pytest.mark.full
@pytest.mark.trio
async def test_an_attempt_may_outgrow_its_share_of_the_connection_timeout(zookeeper, chroot, tree):
    with ExitStack() as running:
        slow = [running.enter_context(SlowToAccept(zookeeper, 4.2)).address for _ in range(3)]
        async with joined(",".join(slow) + chroot, 1, 18_000, connection_timeout_ms=12_000):
            assert tree.get_children("/brokers/ids") == ["1"]


@pytest.mark.trio
async def test_a_session_moves_to_another_server_though_requests_keep_flowing(
    servers_in_order, proxy, direct, tree
):
    async with joined(f"{proxy.address},{direct}", 1, SESSION_MS) as session:
        owner = tree.exists("/brokers/ids/1").ephemeralOwner
        standings = set()
        session.changed.connect(lambda: standings.add(session.state))
        proxy.stall()

        # Each request puts off kazoo's ping, so that alone would notice nothing.
        async with trio.open_nursery() as traffic:
            while standings <= {SessionState.CONNECTED}:
                traffic.start_soon(session.try_become_controller)
                await trio.sleep(0.2)
        await until(lambda: session.state is not SessionState.SUSPENDED)

        assert session.state is SessionState.CONNECTED
        await (await elected(session)).commit(*new_topic("orders"))
        assert tree.exists("/brokers/ids/1").ephemeralOwner == owner


@pytest.mark.full
@pytest.mark.parametrize("attempt", range(6))
def test_brokers_start_at_the_same_moment_as_zookeeper(attempt, tmp_path):
    with ExitStack() as running, ThreadPoolExecutor(1) as thread:
        zookeeper = running.push(ZooKeeper(tmp_path / "zookeeper"))
        starting = thread.submit(zookeeper.start)
        with ProcessCluster(zookeeper, tmp_path) as cluster:
            starting.result()
            assert all(cluster.read(f"/brokers/ids/{each}") for each in cluster.brokers)
