"""Three ZooKeeper servers fail one at a time under three brokers, whose clients are checked."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from compat_tests.harness.waiting import assert_becomes, settled
from compat_tests.harness.zookeeper import Ensemble, ProcessCluster
from tests.controller.backends.zookeeper.test_processes import (
    KILL,
    SETTINGS,
    controller,
    outage,
    try_with,
)
from tests.support.client import Client as RawClient
from wirebroker.protocol.messages import create_topics, metadata

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(600)]

SESSIONS = {"zookeeper.session.timeout.ms": 9000}
KILLED, FROZEN = (Ensemble.kill, Ensemble.restart), (Ensemble.freeze, Ensemble.thaw)


@pytest.fixture
def ensemble(tmp_path_factory):
    with Ensemble(tmp_path_factory.mktemp("ensemble")) as running:
        yield running


@pytest.mark.parametrize(
    ("mode", "fault"),
    [("leader", KILLED), ("leader", FROZEN), ("follower", FROZEN)],
    ids=["leader killed", "leader frozen", "follower frozen"],
)
def test_no_record_topic_or_session_is_lost_with_a_server(ensemble, tmp_path, mode, fault):
    with ProcessCluster(ensemble, tmp_path, SETTINGS | SESSIONS) as cluster:
        before = registrations(cluster)

        with topics_being_created(cluster) as created:
            steps = [step for _ in range(3) for step in failure(ensemble, mode, *fault, created)]
            try_with(cluster, steps)

        assert registrations(cluster) == before
        with ensemble.client(cluster.chroot) as tree:
            tree.sync("/")
            assert set(created) <= set(tree.get_children("/brokers/topics"))
        for broker in cluster.brokers.values():
            assert_becomes(lambda broker=broker: set(created) - topics_of(broker), set())


def test_a_controller_is_elected_and_a_broker_starts_beside_a_frozen_server(ensemble, tmp_path):
    with ProcessCluster(ensemble, tmp_path, SETTINGS | SESSIONS) as cluster:

        def freeze_leader(_history):
            ensemble.freeze(ensemble.with_mode("leader"))
            ensemble.with_mode("leader")

        first = cluster.controller()
        try_with(cluster, [freeze_leader, *outage(cluster, KILL, controller)])

        assert cluster.controller() is not first


def failure(ensemble, mode, stop, resume, created):
    """Two steps, so that the clients must succeed both without the server and with it back."""
    down = []

    def await_topics():
        count = len(created)  # The first may have been under way already.
        settled(lambda: len(created) >= count + 2)

    def begin(_history):
        down.append(ensemble.with_mode(mode))
        stop(ensemble, down[0])
        # A session that had not left that server would have expired by the end of this.
        time.sleep(1.2 * SESSIONS["zookeeper.session.timeout.ms"] / 1000)
        await_topics()

    def end(_history):
        resume(ensemble, down[0])
        await_topics()

    return [begin, end]


@contextmanager
def topics_being_created(cluster):
    """Keeps the controller writing to ZooKeeper. Yields the names that it has acknowledged."""
    created, finished = [], threading.Event()

    def create():
        with RawClient(cluster.brokers[1]) as admin:
            for number in itertools.count():
                if finished.wait(0.3):
                    return
                topic = create_topics.CreatableTopic(f"extra-{number}", 1, 1)
                request = create_topics.Request(topics=[topic], timeout_ms=5000)
                if not admin.call(request, 7).topics[0].error_code:
                    created.append(topic.name)

    with ThreadPoolExecutor(1) as thread:
        creating = thread.submit(create)
        try:
            yield created
        finally:
            finished.set()
    creating.result()


def registrations(cluster):
    with cluster.zookeeper.client(cluster.chroot) as tree:
        return [tree.exists(f"/brokers/ids/{each}").czxid for each in cluster.brokers]


def topics_of(broker):
    with RawClient(broker) as client:
        return {topic.name for topic in client.call(metadata.Request(topics=None), 12).topics}
