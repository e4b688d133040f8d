"""A snapshot of one cluster, loaded into another. With `--broker kafka`, the first is Kafka."""

import os
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest
import trio
from confluent_kafka import Consumer

from compat_tests.clients.client import unique
from tests.support.commands import command
from tests.support.witnesses import Librdkafka
from wirebroker.client.client import Client
from wirebroker.client.socket_transport import SocketTransport
from wirebroker.devtools.control.snapshot_loading import MARKER_FILE
from wirebroker.devtools.snapshot.saving import Observer, save_snapshot
from wirebroker.devtools.snapshot.snapshot_file import Manifest, SavedTopic, SnapshotWriter
from wirebroker.records.record import build_batch
from wirebroker.testing import Cluster, ClusterError

LONG_AGO_MS = 1_500_000_000_000


def seen(reader, topic):
    return [
        (m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers())
        for m in reader.read(topic)
    ]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "state.snapshot"
    with Cluster(topics={"t": 2}) as cluster:
        cluster.produce_many("t", ["a", "b"], partition=1)
        cluster.snapshot(path)
    return path


@pytest.mark.parametrize("brokers", [1, 3])
def test_records_keep_their_places_across_transactions_and_deleted_records(
    bootstrap,
    witness,
    tmp_path,
    brokers,
):
    topic = witness.new_topic(3, {"segment.ms": "700000", "retention.ms": "-1"})
    group, random = unique("group"), Random(0)
    witness.write(topic, b"deleted", b"first", partition=0, timestamp=LONG_AGO_MS)
    packing = witness.producer(compression_type="zstd", enable_idempotence=True)
    witness.write(topic, *(random.randbytes(900) for _ in range(9)), producer=packing, partition=0)
    producer = witness.transactional()
    for value, end in (
        (b"kept", producer.commit_transaction),
        (b"undone", producer.abort_transaction),
    ):
        producer.begin_transaction()
        witness.write(topic, value, producer=producer, partition=1, key=b"k", headers=[("h", None)])
        end()
    command("topics", "truncate", topic, "-p", 0, "--before", 1, "-b", bootstrap).succeeded()
    witness.commit(group, topic, {0: 2, 1: 4})
    expected, path = seen(witness, topic), tmp_path / "state.snapshot"
    save = command("snapshot", "save", path, "--topic", f"{topic[:-1]}*", "-b", bootstrap)
    assert "records 11, groups 1" in save.succeeded()
    assert b"deleted" not in path.read_bytes()

    with Cluster(brokers, snapshot=path) as cluster:
        loaded = Librdkafka(cluster.bootstrap_servers)
        assert seen(loaded, topic) == expected
        assert cluster.offsets(group) == {(topic, 0): 2, (topic, 1): 4}
        assert loaded.setting(topic, "segment.ms") == "700000"
        assert [cluster.produce(topic, "new", partition=n).offset for n in range(3)] == [11, 4, 0]
        if brokers > 1:
            cluster.stop_broker(cluster.leader(topic, 0))
            assert len(cluster.read(topic)) == len(expected) + 3
        cluster.reset()
        assert [record.offset for record in cluster.read(topic)] == [each[1] for each in expected]


def test_compaction_gaps_stay_and_retention_deletes_nothing(tmp_path):
    config = {"cleanup.policy": "compact,delete", "retention.ms": 60_000}
    with Cluster(topics={"t": {"config": config}}) as cluster:
        cluster.produce_many("t", range(6), keys=["a", "b", "a", "c", "b", "a"])
        cluster.compact("t")
        expected = cluster.read("t")
        cluster.snapshot(tmp_path / "file")
    assert [record.offset for record in expected] == [3, 4, 5]
    with Cluster(snapshot=tmp_path / "file", data_dir=tmp_path / "data") as cluster:
        cluster.advance_clock(timedelta(days=30))
        cluster.restart()
        assert cluster.read("t") == expected
        cluster.delete_records("t", before=5)
    with Cluster(snapshot=tmp_path / "file", data_dir=tmp_path / "data") as cluster:
        assert cluster.read("t") == expected[-1:]  # It is loaded once for a directory.


def test_offsets_may_be_billions_apart_and_an_unknown_config_is_left_out(tmp_path, caplog):
    offsets, path = [3 * 10**9, 9 * 10**9], tmp_path / "file"
    topic = SavedTopic("t", {"vendor.tiering": "on"}, [(offsets[0], 12 * 10**9)])
    with path.open("wb") as file:
        writer = SnapshotWriter(file, Manifest([topic], []))
        for offset in offsets:
            batch = build_batch([(None, b"far")], LONG_AGO_MS)
            batch.data[:8] = offset.to_bytes(8)
            writer.add(0, 0, [batch])
        writer.finish()
    with Cluster(3, snapshot=path) as cluster:
        cluster.restart()
        assert [record.offset for record in cluster.read("t")] == offsets
        assert cluster.produce("t", "next").offset == 12 * 10**9
    assert "without vendor.tiering=on" in caplog.text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:-12] + b"!" + data[-11:], "does not match its CRC"),
        (lambda data: data + b"\0", "goes on after its end"),
        (lambda data: data.replace(b"snapshot 1", b"snapshot 2"), "format 2.*upgrade"),
        (lambda data: b"topics: []", "is not a snapshot"),
    ],
)
def test_a_damaged_snapshot_is_refused_whole(saved, tmp_path, damage, cause):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ClusterError, match=cause):
        Cluster(snapshot=saved, data_dir=tmp_path / "data").start()
    with (
        Cluster(data_dir=tmp_path / "data") as cluster,
        pytest.raises(ClusterError, match="no topic"),
    ):
        cluster.read("t")


def test_an_existing_topic_is_never_replaced(saved, tmp_path):
    with Cluster(topics={"t": 1}, data_dir=tmp_path / "data"):
        pass
    with pytest.raises(ClusterError, match="already has a topic t"):
        Cluster(snapshot=saved, data_dir=tmp_path / "data").start()


def test_a_failed_save_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    with Cluster() as cluster:
        with pytest.raises(ClusterError, match="No topic matches 'absent'"):
            cluster.snapshot(saved, "absent")
        with pytest.raises(ClusterError, match="Cannot write"):
            cluster.snapshot(saved.parent)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_a_pipe_is_not_replaced_and_a_link_is_followed(saved, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(saved)
    before = saved.read_bytes()
    with Cluster() as cluster:
        with pytest.raises(ClusterError, match="not a regular file"):
            cluster.snapshot(pipe)
        cluster.snapshot(link)
    assert (pipe.is_fifo(), link.is_symlink(), saved.read_bytes() != before) == (True, True, True)


def test_after_an_interrupted_load_nothing_is_deleted(saved, tmp_path):
    with Cluster(data_dir=tmp_path / "data") as cluster:
        cluster.produce("t", "mine")
    (tmp_path / "data" / MARKER_FILE).write_bytes(b"loading")
    with pytest.raises(ClusterError, match="an earlier load was interrupted"):
        Cluster(snapshot=saved, data_dir=tmp_path / "data").start()
    with Cluster(data_dir=tmp_path / "data") as cluster:
        assert [record.value for record in cluster.read("t")] == [b"mine"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_reset_restores_the_offsets_of_a_group_that_has_a_member(tmp_path, protocol):
    with Cluster() as cluster:
        cluster.produce_many("t", [*"abc"])
        cluster.reset_offsets("g", "t", to=1)
        cluster.snapshot(tmp_path / "file")
    with Cluster(snapshot=tmp_path / "file", topics={"other": 1}) as cluster:
        settings = {"group.id": "g", "group.protocol": protocol, "enable.auto.commit": False}
        settings["bootstrap.servers"] = cluster.bootstrap_servers
        with closing(Consumer(settings)) as consumer:
            consumer.subscribe(["t"])
            consumer.commit(consumer.poll(30), asynchronous=False)
            assert cluster.offsets("g") == {("t", 0): 2}
            cluster.reset()
            assert (cluster.offsets("g"), cluster.read("other")) == ({("t", 0): 1}, [])


def test_an_offline_coordinator_is_not_taken_for_the_absence_of_its_groups(tmp_path):
    config = {"offsets.topic.replication.factor": 1, "offsets.topic.num.partitions": 1}
    with Cluster(2, topics={"t": 1}, config=config) as cluster:
        cluster.reset_offsets("g", "t", to="earliest")
        cluster.stop_broker(cluster.leader("__consumer_offsets"))
        for call in (
            lambda: cluster.snapshot(tmp_path / "file"),
            lambda: cluster.lag("g"),
            lambda: cluster.reset_offsets("g", "t", to=0, dry_run=True),
            lambda: cluster.wait_for_group("g", timeout_s=0),
            lambda: cluster.wait_for_assignment("g", timeout_s=0),
        ):
            with pytest.raises(ClusterError, match=r"coordinator .*is offline"):
                call()


def test_records_that_are_deleted_during_a_save_are_reported(tmp_path):
    warnings = []

    async def save(cluster):
        def progress(done, _total):
            if done == 1:
                cluster.delete_records("b", before=2)

        async with SocketTransport(cluster.bootstrap_servers) as transport:
            observer = Observer(warnings.append, progress)
            await save_snapshot(Client(transport), tmp_path / "file", [], observer)

    with Cluster() as cluster:
        cluster.produce("a", "first")
        cluster.produce_many("b", [*"xyz"])
        trio.run(save, cluster)
    assert [each.partition(" were")[0] for each in warnings] == ["Offsets 0 to 1 of b-0"]
    with Cluster(snapshot=tmp_path / "file") as cluster:
        assert [record.value for record in cluster.read("b")] == [b"z"]


def test_what_an_open_transaction_holds_back_is_reported(tmp_path):
    with Cluster(topics={"t": 1}) as cluster:
        witness, flags = Librdkafka(cluster.bootstrap_servers), ("-b", cluster.bootstrap_servers)
        producer = witness.transactional()
        producer.begin_transaction()
        witness.write("t", b"open", producer=producer)
        cluster.produce("t", "behind it")
        for words in ("snapshot", "save", tmp_path / "file"), ("copy", "t", "--as", "u"):
            assert "Offsets 0 to 1 of t-0 are left out" in command(*words, *flags).err


def test_a_snapshot_that_conflicts_is_refused(saved, tmp_path):
    with pytest.raises(ClusterError, match="in the snapshot, with 2 partitions"):
        Cluster(snapshot=saved, topics={"t": 6}).start()
    with Cluster(snapshot=saved, data_dir=tmp_path / "data") as cluster:
        cluster.produce("u", "more")
        cluster.snapshot(tmp_path / "later", "u, t")
    with pytest.raises(ClusterError, match="has another snapshot"):
        Cluster(snapshot=tmp_path / "later", data_dir=tmp_path / "data").start()
