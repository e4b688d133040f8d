"""Three broker processes and a real ZooKeeper fail under real clients, whose history is checked."""

import os
import signal
import time
from contextlib import ExitStack, suppress
from functools import partial
from random import Random

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import assert_becomes, settled
from compat_tests.harness.zookeeper import ProcessCluster
from tests.kills.history import History, LastRead, Marks, Outcome, Send, check
from tests.kills.trial import SEED, hire, read_committed, work_through
from tests.kills.workers import (
    INPUT_TOPIC,
    PARTITIONS,
    TOPIC,
    GroupReader,
    IdempotentWorker,
    RecordsOnlyWorker,
    TransactionalWorker,
)
from tests.support.client import Client as RawClient
from wirebroker.protocol.messages import offset_fetch
from wirebroker.records.record import build_batch

SETTINGS = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
}
SHORT_SESSIONS = {"zookeeper.session.timeout.ms": 2500}
KILL, STOP = Wirebroker.kill, Wirebroker.stop
CAST = (
    (IdempotentWorker, "confluent-kafka"),
    (IdempotentWorker, "java"),
    (RecordsOnlyWorker, "confluent-kafka"),
    (TransactionalWorker, "java"),
    (GroupReader, "confluent-kafka"),
)


@pytest.mark.slow
def test_kill_9_of_a_leader_and_of_the_controller(zookeeper, tmp_path):
    with ProcessCluster(zookeeper, tmp_path, SETTINGS | SHORT_SESSIONS) as cluster:
        try_with(cluster, outage(cluster, KILL, leader) + outage(cluster, KILL, controller))

        assert cluster.read("/controller_epoch") >= 2


@pytest.mark.slow
@pytest.mark.full
def test_sigstop_past_the_session_time_out(zookeeper, tmp_path):
    with ProcessCluster(zookeeper, tmp_path, SETTINGS | SHORT_SESSIONS) as cluster:
        try_with(cluster, pause(cluster, leader) + pause(cluster, controller))

        output = "".join(broker.output() for broker in cluster.brokers.values())
        assert output.count("lost its session, and is registering again") >= 2


@pytest.mark.slow
def test_a_rolling_restart_fails_no_send(zookeeper, tmp_path):
    def restart(broker, _history):
        await_all_in_sync(cluster)
        broker.stop()
        broker.start()

    with ProcessCluster(zookeeper, tmp_path, SETTINGS) as cluster:
        workers = try_with(cluster, [partial(restart, each) for each in cluster.brokers.values()])

    assert [error for worker in workers for error in worker.errors] == []


@pytest.mark.slow
@pytest.mark.full
def test_data_flows_through_a_zookeeper_restart(own_zookeeper, tmp_path):
    with ProcessCluster(own_zookeeper, tmp_path, SETTINGS) as cluster:
        registered = [cluster.read(f"/brokers/ids/{each}") for each in cluster.brokers]
        kill, start = zookeeper_outage(own_zookeeper)

        # A client's first success after the kill may be of work that began before it.
        try_with(cluster, [kill, lambda _history: None, start])

        assert [cluster.read(f"/brokers/ids/{each}") for each in cluster.brokers] == registered
        with RawClient(cluster.brokers[1]) as admin:
            assert cluster.state(admin.create_topic(), 0)["controller_epoch"] >= 2


@pytest.mark.slow
def test_deleting_the_controllers_node_forces_an_election(zookeeper, tmp_path):
    with ProcessCluster(zookeeper, tmp_path, size=2) as cluster:
        with zookeeper.client(cluster.chroot) as tree:
            tree.delete("/controller")

        assert_becomes(lambda: cluster.read("/controller_epoch"), 2)
        with RawClient(cluster.brokers[1]) as admin:
            assert cluster.state(admin.create_topic(), 0)["controller_epoch"] == 2


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_a_long_run_of_all_those_faults(own_zookeeper, tmp_path):
    random, steps = Random(SEED), []
    with ProcessCluster(own_zookeeper, tmp_path, SETTINGS | SHORT_SESSIONS) as cluster:
        for _ in range(20):
            pick, end_it = random.choice([leader, controller]), random.choice([KILL, STOP, None])
            steps += outage(cluster, end_it, pick) if end_it else pause(cluster, pick)
            if random.random() < 0.3:
                steps += [lambda _history: await_all_in_sync(cluster)]
                steps += zookeeper_outage(own_zookeeper)

        try_with(cluster, steps)


def zookeeper_outage(zookeeper):
    return [lambda _history: zookeeper.kill(), lambda _history: zookeeper.start()]


def controller(cluster):
    return cluster.controller()


def leader(cluster):
    """Where there is a choice, one that is not the controller."""
    leaders = [cluster.brokers[cluster.state(TOPIC, each)["leader"]] for each in PARTITIONS]
    return min(leaders, key=lambda broker: broker is cluster.controller())


def outage(cluster, end_it, pick):
    """Two steps, so that the clients must succeed both without the broker and with it back."""
    down = []

    def begin(_history):
        await_all_in_sync(cluster)
        down.append(pick(cluster))
        end_it(down[0])
        await_dropped(cluster, down[0])

    return [begin, lambda _history: down[0].start()]


def pause(cluster, pick):
    """One step: a client that has asked a frozen broker waits up to a minute for its answer."""

    def freeze_and_thaw(history):
        await_all_in_sync(cluster)
        broker = pick(cluster)
        os.kill(broker.pid, signal.SIGSTOP)
        await_dropped(cluster, broker)
        for partition in PARTITIONS:  # So that what it appends on waking has to be taken back.
            settled(partial(write_to_leader, cluster, history, partition))
        os.kill(broker.pid, signal.SIGCONT)

    return [freeze_and_thaw]


def write_to_leader(cluster, history, partition):
    send = Send("bystander", partition, f"bystander {len(history.sends)}".encode())
    history.sends.append(send)
    batch = build_batch([(None, send.value)], int(time.time() * 1000)).data
    with RawClient(cluster.brokers[cluster.state(TOPIC, partition)["leader"]]) as client:
        told = client.produce(TOPIC, batch, partition)
    if not told.error_code:
        send.outcome, send.offset = Outcome.DONE, told.base_offset
    return not told.error_code


def await_dropped(cluster, broker):
    settled(lambda: all(broker.node_id not in state["isr"] for state in cluster.states(TOPIC)))


def await_all_in_sync(cluster):
    def lagging():
        return [
            (topic, partition, state)
            for topic in (TOPIC, "__consumer_offsets", "__transaction_state")
            for partition, state in enumerate(cluster.states(topic))
            if len(state["isr"]) < 3
        ]

    assert_becomes(lagging, [])


def try_with(cluster, steps):
    """Fails unless every acknowledged record is there once, in order. Returns the workers."""
    history = History()
    with RawClient(cluster.brokers[1]) as admin:
        admin.create_topic(TOPIC, len(PARTITIONS))
        admin.create_topic(INPUT_TOPIC)
    with ExitStack() as running:
        workers = [hire(*role, cluster, history, running) for role in CAST]
        work_through([partial(step, history) for step in steps], workers)
    await_all_in_sync(cluster)

    with suppress(AssertionError):  # The checker says so if a transaction never ends.
        settled(lambda: all(m.last_stable == m.high_watermark for m in marks(cluster).values()))
    groups = [worker.name for worker in workers if type(worker) is TransactionalWorker]
    positions = {group: settled(partial(position, cluster, group)) for group in groups}
    last = LastRead(read_committed(cluster), marks(cluster), positions)
    assert check(history, last)[:10] == [], f"with KILL_SEED={SEED}"
    print(f"{len(steps)} steps, {len(history.sends)} records")
    return workers


def marks(cluster):
    found = {}
    for partition in PARTITIONS:
        with RawClient(cluster.brokers[cluster.state(TOPIC, partition)["leader"]]) as client:
            read = client.fetch(TOPIC, 0, partition, partition_max_bytes=1)
        assert read.error_code == 0
        found[partition] = Marks(
            read.log_start_offset, read.last_stable_offset, read.high_watermark
        )
    return found


def position(cluster, group):
    """As its coordinator tells it, once no transaction is about to change it."""
    asked = [offset_fetch.OffsetFetchRequestGroup(group, topics=None)]
    for broker in cluster.brokers.values():
        with RawClient(broker) as client:
            (told,) = client.call(offset_fetch.Request(groups=asked, require_stable=True), 9).groups
        if told.topics and not told.topics[0].partitions[0].error_code:
            return told.topics[0].partitions[0].committed_offset
    return None
