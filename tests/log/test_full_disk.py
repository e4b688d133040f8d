"""Getting out of a full disk with Kafka's own commands. It takes the right to mount a small one."""

import itertools
import subprocess
from contextlib import closing, contextmanager

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import settled
from tests.api.admin.test_topic_settings import set_topic
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_topics
from wirebroker.testing import Cluster, ClusterError

pytestmark = pytest.mark.full

LARGE = bytes(500_000)


@contextmanager
def small_disk(path):
    path.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", path]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(disk):
    """As another program would, it takes whatever room has come free."""
    with (disk / "hog").open("ab", buffering=0) as hog, pytest.raises(OSError, match="No space"):
        hog.writelines(itertools.repeat(bytes(4096)))


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as path:
        yield path


@pytest.fixture
def broker(tmp_path):
    """With a topic `big` that has taken all the room, in a single segment."""
    broker = Wirebroker(tmp_path, {"log.retention.check.interval.ms": 50})
    with small_disk(broker.log_dir), broker:
        with Client(broker) as client:
            client.produce(client.create_topic("small"), batch(b"kept"))
            client.create_topic("big")
            for size in (len(LARGE), 10_000, 100):
                while not (result := client.produce("big", batch(bytes(size)))).error_code:
                    pass
                assert result.error_code == ErrorCode.KAFKA_STORAGE_ERROR
        yield broker


def await_room(client):
    settled(lambda: client.produce("small", batch(LARGE)).error_code == ErrorCode.NONE)
    assert values_in(client.fetch("small").records) == {0: b"kept", 1: LARGE}


def delete_big(client):
    (result,) = client.call(delete_topics.Request(topic_names=["big"]), 5).responses
    assert result.error_code == ErrorCode.NONE


def test_deleting_a_topic_makes_room(client):
    delete_big(client)
    await_room(client)


def test_lowering_retention_makes_room_though_the_only_segment_is_active(client):
    end_offset = client.list_offset("big").offset
    set_topic(client, "big", "retention.ms", 1)
    await_room(client)
    assert client.list_offset("big", -2).offset == end_offset


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_it_starts_on_a_full_disk_so_that_room_can_be_made(broker, ending):
    getattr(broker, ending)()
    fill(broker.log_dir)
    with Client(broker.start()) as client:
        assert values_in(client.fetch("small").records) == {0: b"kept"}
        delete_big(client)
        await_room(client)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_restarts_leave_the_reserve_whole(tmp_path, ending):
    broker = Wirebroker(tmp_path)
    with small_disk(broker.log_dir) as disk, broker:
        with Client(broker) as client:
            client.create_topic("big", 300)
        for _ in range(12):
            fill(disk)
            getattr(broker, ending)()
            fill(disk)
            broker.start()
        with Client(broker) as client:
            delete_big(client)


def test_leader_moves_leave_the_reserve_whole(disk):
    with Cluster(brokers=3, topics={"moved": 1, "deleted": 1}, data_dir=disk) as cluster:
        for _ in range(200):
            fill(disk)
            cluster.move_leader("moved")
        cluster.delete_topic("deleted")


def test_requests_for_more_metadata_leave_the_reserve_whole(disk):
    with Cluster(topics={"grown": 1}, data_dir=disk) as cluster:
        fill(disk)
        reserve_bytes = (disk / ".reserve").stat().st_size
        admin = KafkaAdminClient(bootstrap_servers=cluster.bootstrap_servers)
        with admin, pytest.raises(KafkaError, match="make room"):
            admin.create_partitions({"grown": 1500})
        with pytest.raises(ClusterError, match="make room"):
            cluster.create_topic("new", 1500)
        assert (disk / ".reserve").stat().st_size == reserve_bytes
        cluster.delete_topic("grown")


@pytest.mark.parametrize(
    ("topics", "name", "value", "are_all_accepted"),
    [
        (900, "retention.ms", "3600000", True),
        (60, "leader.replication.throttled.replicas", ",".join(["100:1"] * 3000), False),
    ],
    ids=["short", "long"],
)
def test_topic_configs_leave_enough_of_the_reserve(disk, topics, name, value, are_all_accepted):
    names = [f"orders.events.{number}" for number in range(topics)]
    cluster = Cluster(topics=dict.fromkeys(names, 1), data_dir=disk)
    with cluster, closing(KafkaAdminClient(bootstrap_servers=cluster.bootstrap_servers)) as admin:
        fill(disk)
        resources = (ConfigResource("topic", each, {name: value}) for each in names)
        results = [str(admin.alter_configs([each], raise_on_unknown=False)) for each in resources]
        assert "make room" not in results[0]
        assert ("make room" not in results[-1]) == are_all_accepted
    with cluster:
        cluster.delete_topic(names[0])


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_cluster_starts_on_its_full_data_directory(disk, brokers):
    cluster = Cluster(brokers, {"orders": 2}, data_dir=disk)
    with cluster:
        cluster.produce("orders", "kept")
    fill(disk)
    with cluster:
        assert [record.value for record in cluster.read("orders")] == [b"kept"]
        cluster.delete_topic("orders")
