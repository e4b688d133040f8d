"""AlterReplicaLogDirs on a broker in service."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from compat_tests.harness.waiting import assert_becomes, settled
from tests.replica import directories as dirs
from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode

SMALL_SEGMENTS = {"internal.segment.bytes": 2000}


@pytest.fixture
def paths(tmp_path):
    return dirs.three_directories(tmp_path)[0]


@pytest.fixture
def running(tmp_path):
    timers = {"log.retention.check.interval.ms": 20, "log.cleaner.backoff.ms": 20}
    with dirs.running(tmp_path, timers | {"offsets.topic.num.partitions": 1}) as host_and_client:
        yield host_and_client


@pytest.fixture
def client(running):
    return running[1]


def stall_a_move(client, topic, target):
    dirs.set_on_broker(client, dirs.THROTTLE, 1)
    assert dirs.start_move(client, topic, target) == 0
    settled(lambda: list(target.glob("*.moving")))


def assert_left_on_disk(paths, *names):
    assert_becomes(lambda: [dirs.held_in(path) for path in paths], list(names))


def test_a_log_moves_to_and_fro_under_an_idempotent_producer(client, paths, caplog):
    client.create_topic("t", configs=SMALL_SEGMENTS)
    written = {}

    def send(sequence):
        return dirs.write(client, "t", b"%0200d" % sequence, producer=(7, 0), sequence=sequence)

    def send_next():
        sequence = len(written)
        written[send(sequence)] = b"%0200d" % sequence

    for _ in range(30):
        send_next()
    for target in (paths[1], paths[0], paths[2]):
        assert dirs.start_move(client, "t", target) == 0
        while list(dirs.copies(client, "t")) != [target]:
            send_next()
        assert send(len(written) - 1) == max(written)
        assert dirs.read_all(client, "t") == written

    assert_left_on_disk(paths, [], [], ["t-0"])
    assert not caplog.records


def test_a_future_replica_shows_its_lag_and_a_second_request_redirects_it(client, paths):
    a, b, c = paths
    client.create_topic("t", configs=SMALL_SEGMENTS)
    written = dirs.fill(client, "t", 20)

    stall_a_move(client, "t", b)
    shown = dirs.copies(client, "t")
    assert (shown[a].is_future_key, shown[a].offset_lag) == (False, 0)
    assert (shown[b].is_future_key, shown[b].offset_lag) == (True, 20)
    assert shown[b].partition_size < shown[a].partition_size

    stall_a_move(client, "t", c)
    assert list(dirs.copies(client, "t")) == [a, c]
    dirs.move(client, "t", a)
    assert_left_on_disk(paths, ["t-0"], [], [])

    stall_a_move(client, "t", b)
    dirs.set_on_broker(client, dirs.THROTTLE, None)
    dirs.await_home(client, "t", b)
    assert dirs.read_all(client, "t") == written


def test_a_topic_made_anew_during_a_move_gets_none_of_the_old_records(client, paths):
    client.create_topic("t")
    dirs.fill(client, "t", 5)
    stall_a_move(client, "t", paths[1])

    dirs.delete(client, "t")
    client.create_topic("t")

    assert list(dirs.copies(client, "t")) == [paths[0]]
    assert_left_on_disk(paths, [], [], [])
    dirs.move(client, "t", paths[1])
    assert dirs.write(client, "t", b"first") == 0
    assert_left_on_disk(paths, [], ["t-0"], [])


@pytest.mark.parametrize(
    "policy",
    [{"retention.bytes": 6000}, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}],
    ids=["retention", "compaction"],
)
def test_segments_may_go_while_they_are_being_copied(client, paths, policy, caplog):
    client.create_topic("t", configs=SMALL_SEGMENTS | policy)
    written = {}

    def write_some(count):
        for number in range(len(written), len(written) + count):
            value = b"%0200d" % number
            written[dirs.write(client, "t", value, keys=[b"%d" % (number % 3)])] = value

    write_some(6)
    stall_a_move(client, "t", paths[1])
    write_some(60)
    settled(lambda: 0 not in dirs.read_all(client, "t"))
    dirs.set_on_broker(client, dirs.THROTTLE, None)
    dirs.await_home(client, "t", paths[1])

    read = dirs.read_all(client, "t")
    assert 0 not in read
    assert {63, 64, 65} <= read.keys()
    assert read.items() <= written.items()
    assert not caplog.records


def test_a_target_that_fails_leaves_the_log_where_it_was(client, paths, caplog):
    client.create_topic("t")
    written = dirs.fill(client, "t", 5)
    stall_a_move(client, "t", paths[1])

    paths[1].rename(paths[1].with_name("away"))

    settled(lambda: f"t-0 stays in {paths[0]}" in caplog.text)
    assert dirs.start_move(client, "t", paths[1]) == ErrorCode.KAFKA_STORAGE_ERROR
    assert dirs.read_all(client, "t") == written
    assert client.produce("t", batch(b"more")).base_offset == 5


@pytest.mark.slow
def test_a_kill_keeps_a_finished_move_and_drops_an_unfinished_one(start_broker, tmp_path, paths):
    broker = start_broker(dirs.three_directories(tmp_path)[1])
    with Client(broker) as client:
        client.create_topic("t")
        written = dirs.fill(client, "t", 5)
        dirs.move(client, "t", paths[2])
        written |= dirs.fill(client, "t", 5)
        stall_a_move(client, "t", paths[1])

    broker.kill()

    with Client(broker.start()) as client:
        assert dirs.read_all(client, "t") == written
    assert_left_on_disk(paths, [], [], ["t-0"])


def test_a_coordinator_follows_its_partition(running, paths):
    host, client = running
    consumer = Consumer({"bootstrap.servers": host.bootstrap_servers, "group.id": "g"})
    client.create_topic("t", 2)
    try:
        consumer.commit(offsets=[TopicPartition("t", 0, 11)], asynchronous=False)
        assert list(dirs.copies(client, "__consumer_offsets")) == [paths[2]]

        dirs.move(client, "__consumer_offsets", paths[1])

        consumer.commit(offsets=[TopicPartition("t", 1, 22)], asynchronous=False)
        committed = consumer.committed([TopicPartition("t", 0), TopicPartition("t", 1)], 30)
        assert [each.offset for each in committed] == [11, 22]
    finally:
        consumer.close()
