"""A cluster's life in a test, and its helpers."""

import asyncio
import enum
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import aiokafka
import confluent_kafka
import pytest
import trio

from tests.testing.clients import poll_until, producer_of, raw_client, send, values_of
from wirebroker.protocol.messages import list_transactions, metadata
from wirebroker.testing import Cluster, ClusterError

in_both_places = pytest.mark.parametrize(
    "in_child", [False, pytest.param(True, marks=pytest.mark.slow)]
)


@in_both_places
def test_a_real_client_finds_the_topics_and_settings_asked_for(start, in_child):
    topics = {"orders": 6, "small": {"replication_factor": 1, "config": {"max.message.bytes": 200}}}
    cluster = start(3, topics, {"auto.create.topics.enable": False}, subprocess=in_child)
    producer = producer_of(cluster)
    layout = producer.list_topics(timeout=10)
    assert sorted(layout.brokers) == [1, 2, 3]
    assert [len(p.isrs) for p in layout.topics["orders"].partitions.values()] == [3] * 6
    assert send(producer, "orders", b"one", partition=5) is None
    assert send(producer, "small", b"x" * 300) == "MSG_SIZE_TOO_LARGE"
    assert [(r.partition, r.value) for r in cluster.read("orders")] == [(5, b"one")]
    with pytest.raises(ClusterError, match="no topic 'absent'") as refusal:
        cluster.read("absent")
    assert refusal.value.code == "UNKNOWN_TOPIC_OR_PARTITION"


def test_produced_values_reach_a_real_consumer_as_bytes_text_or_json(start, consumer_of):
    cluster = start(topics={"t": 1})
    assert cluster.produce("t", {"é": 1}, key="k", headers={"h": b"\xff"}).offset == 0
    cluster.produce_many("t", ["é", b"\0", None])
    consumer = consumer_of(cluster)
    consumer.subscribe(["t"])
    first = consumer.poll(30)
    assert (first.key(), first.value(), first.headers()) == (
        b"k",
        '{"é": 1}'.encode(),
        [("h", b"\xff")],
    )
    assert poll_until(lambda got: len(got) == 3, consumer) == ["é".encode(), b"\0", None]


def test_reading_waits_for_a_count_and_says_how_many_came(start):
    cluster = start()
    with ThreadPoolExecutor(1) as threads:
        reading = threads.submit(values_of, cluster, "later", count=2)
        cluster.produce_many("later", ["a", "b"])
        assert reading.result() == [b"a", b"b"]
    with pytest.raises(ClusterError, match="has 2 of 3 records"):
        cluster.read("later", count=3, timeout_s=0)


def test_a_group_has_caught_up_once_it_has_committed_past_every_record(start, consumer_of):
    cluster = start(topics={"t": 2})
    producer = producer_of(cluster, transactional_id="writer")
    producer.init_transactions()
    producer.begin_transaction()
    send(producer, "t", b"a")
    producer.commit_transaction()
    with pytest.raises(ClusterError, match="no member has joined"):
        cluster.wait_for_group("readers", timeout_s=0)
    consumer = consumer_of(cluster)
    consumer.subscribe(["t"])
    message = consumer.poll(30)
    with pytest.raises(ClusterError, match="no offset of t-0"):
        cluster.wait_for_group("readers", timeout_s=0)
    consumer.commit(message, asynchronous=False)  # Short of the marker, and of the empty partition.
    cluster.wait_for_group("readers")
    cluster.produce("t", "b", partition=0)
    with pytest.raises(ClusterError, match="at 1 in t-0, which ends at 3"):
        cluster.wait_for_group("readers", "t", timeout_s=0)


def test_a_reset_cluster_is_as_it_started(start):
    cluster = start(3, {"t": 2})
    cluster.produce("t", "a")
    cluster.produce("other", "b")
    fault = cluster.faults.add("Produce", error="INVALID_RECORD")
    cluster.stop_broker(1)
    cluster.cut_off(2)
    cluster.reset()
    producer = producer_of(cluster)
    layout = producer.list_topics(timeout=10)
    assert ({n: len(t.partitions) for n, t in layout.topics.items()}, len(layout.brokers)) == (
        {"t": 2},
        3,
    )
    assert (cluster.read("t"), send(producer, "t", b"c"), fault.hits) == ([], None, 0)


def test_a_reset_ends_transactions_and_is_not_raced_by_a_client_that_makes_topics(start):
    cluster = start(topics={"orders": 6, "other": 1})
    writer = producer_of(cluster, transactional_id="open")
    writer.init_transactions()
    writer.begin_transaction()
    send(writer, "other", b"a")
    request, counts = metadata.Request([metadata.MetadataRequestTopic(name="orders")]), set()
    with raw_client(cluster) as client, ThreadPoolExecutor(1) as threads:
        resetting = threads.submit(cluster.reset)
        while not resetting.done() or not counts:
            counts.add(len(client.call(request).topics[0].partitions))
        resetting.result()
        listed = client.call(list_transactions.Request(state_filters=["Ongoing"]))
    assert (counts, list(listed.transaction_states)) == ({6}, [])


@pytest.mark.slow
def test_a_child_cluster_takes_an_enum_for_a_name_and_stops_beside_a_fork():
    name = enum.StrEnum("Local", {"ORDERS": "orders"}).ORDERS
    with Cluster(topics={name: 1}, subprocess=True) as cluster:
        assert cluster.produce(name, "a").topic == "orders"
        fork = multiprocessing.get_context("fork").Process(target=signal.pause)
        fork.start()
    assert fork.is_alive()
    fork.kill()
    fork.join()


def test_clients_that_outlive_a_reset_carry_on(start, consumer_of):
    cluster = start(2, {"t": 1})
    producer, consumer = producer_of(cluster), consumer_of(cluster)
    cluster.move_leader("t")
    consumer.assign([confluent_kafka.TopicPartition("t", 0)])
    assert send(producer, "t", b"old") is None
    assert poll_until(bool, consumer) == [b"old"]
    cluster.reset()
    assert [send(producer, "t", value) for value in (b"new", b"newer")] == [None, None]
    assert poll_until(lambda got: b"newer" in got, consumer) == [b"new", b"newer"]


def test_a_data_directory_outlives_its_cluster(tmp_path):
    for expected in ([b"a"], [b"a", b"a"]):
        with Cluster(topics={"t": 1}, data_dir=tmp_path) as cluster:
            cluster.produce("t", "a")
            assert values_of(cluster, "t") == expected


def test_it_serves_an_aiokafka_client_on_the_callers_own_loop():
    async def main():
        async with Cluster(topics={"t": 1}) as cluster:
            reading = asyncio.ensure_future(asyncio.to_thread(values_of, cluster, "t", count=1))
            async with aiokafka.AIOKafkaProducer(
                bootstrap_servers=cluster.bootstrap_servers
            ) as out:
                await out.send_and_wait("t", b"a")
            return await reading

    assert asyncio.run(main()) == [b"a"]


def test_several_run_at_once_under_trio_and_share_nothing():
    async def main():
        with Cluster(topics={"t": 1}) as one, Cluster(topics={"t": 1}) as other:
            one.faults.add("Produce", error="INVALID_RECORD")
            errors = [send(producer_of(each), "t", b"a") for each in (one, other)]
            return errors, values_of(one, "t"), await trio.to_thread.run_sync(values_of, other, "t")

    assert trio.run(main) == (["INVALID_RECORD", None], [], [b"a"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"brokers": 0}, "from 1 to 16"),
        ({"topics": ["t"]}, "maps names to partition counts"),
        ({"topics": {"t": {"partition": 2}}}, "not 'partition'"),
        ({"topics": {"t": "2"}}, "give a number"),
        ({"topics": {"a b": 1}}, "'a b' is invalid"),
        ({"config": {"auto.create.topic.enable": False}}, "auto.create.topics.enable"),
        ({"config": {"num.partitions": "many"}}, "num.partitions"),
        ({"config": {"num.partitions": "many"}, "subprocess": True}, "num.partitions"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, complaint):
    with pytest.raises(ClusterError, match=complaint):
        Cluster(**arguments).start()


def test_a_stopped_cluster_says_so():
    with Cluster() as cluster:
        fault = cluster.faults.add("Produce", error="INVALID_RECORD")
        send(producer_of(cluster), "t", b"a")
    assert fault.hits == 1
    with pytest.raises(ClusterError, match="not running"):
        cluster.read("t")


@pytest.mark.slow
@in_both_places
def test_it_leaves_no_thread_file_socket_or_child(tmp_path, in_child):
    program = f"""
        import gc, os, pathlib, threading
        from wirebroker.testing import Cluster, ClusterError

        def holdings():
            children = pathlib.Path(f"/proc/self/task/{{os.getpid()}}/children").read_text()
            return [sorted(os.listdir(f"/proc/self/{{kind}}")) for kind in ("fd", "task")], children

        gc.disable()
        before = holdings()
        with Cluster(3, {{"t": 3}}, subprocess={in_child}) as cluster:
            cluster.produce_many("t", ["a", "b", "c"])
            cluster.restart()
            cluster.stop_broker(2)
            assert len(cluster.read("t")) == 3
        try:
            Cluster(topics={{"a b": 1}}, subprocess={in_child}).start()
        except ClusterError:
            pass
        assert threading.active_count() == 1
        for _ in range(1000):  # A joined thread takes a moment more to leave /proc.
            if holdings() != before:
                threading.Event().wait(0.005)
        assert holdings() == before, (holdings(), before)
    """
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(program)]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert list(tmp_path.iterdir()) == []
