"""Brokers without the calls that only Linux has, as real clients find them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import assert_becomes
from tests.support.other_systems import MACOS_OPEN_MAX, MACOS_SOFT_LIMIT
from tests.support.round_trip import consume, produce
from wirebroker.host.real.windows_files import WindowsFiles

LARGE = [bytes([number]) * 300_000 + b"\r\n\n\x1a" for number in range(8)]
QUICK = {"log.cleaner.backoff.ms": 20, "log.retention.check.interval.ms": 20}


def command_on(system):
    return [sys.executable, "-m", "tests.support.other_systems", system]


class BrokerOn(Wirebroker):
    def __init__(self, system, directory, overrides=None, brokers=1):
        super().__init__(directory, overrides, brokers)
        self.system = system

    def _prepare(self):
        return [*command_on(self.system), *super()._prepare()[3:]]


def done(futures):
    return [future.result() for future in futures.values()]


def names_in(directory, pattern):
    return sorted(path.name for path in directory.glob(pattern))


@pytest.mark.slow
@pytest.mark.parametrize("system", [pytest.param("macos", marks=pytest.mark.full), "windows"])
def test_a_broker_stores_compacts_deletes_and_recovers(system, tmp_path):
    with BrokerOn(system, tmp_path, QUICK) as broker:
        address, data = broker.bootstrap_servers, broker.log_dir
        admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        small = {"segment.bytes": str(2**20)}
        compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", **small}
        topics = {"kept": small, "doomed": {}, "compacted": compacted}
        done(admin.create_topics([NewTopic(name, 1, config=topics[name]) for name in topics]))
        for topic in topics:
            # A batch each, so that a segment holds three.
            produce(address, topic, LARGE, {"batch.num.messages": 1}, key=b"same")
        assert consume(address, "doomed") == LARGE
        assert_becomes(lambda: consume(address, "compacted"), LARGE[5:])
        done(admin.delete_records([TopicPartition("kept", 0, 3)]))
        assert_becomes(lambda: len(names_in(data, "kept-0/*.log")), 2)
        done(admin.delete_topics(["doomed"]))
        assert_becomes(lambda: names_in(data, "doomed*") + names_in(data, "*.[dh]el*"), [])

        again = [*command_on(system), "serve", "--port", "0", "--data-dir", data]
        assert "another broker is using" in subprocess.run(again, stderr=-1, text=True).stderr
        if system == "macos":
            assert "full sync" in broker.output()
            limits = Path(f"/proc/{broker.pid}/limits").read_text()
            assert (
                MACOS_SOFT_LIMIT < int(re.search(r"open files +(\d+)", limits)[1]) <= MACOS_OPEN_MAX
            )
        broker.kill()
        broker.start()
        assert (consume(address, "kept"), consume(address, "compacted")) == (LARGE[3:], LARGE[5:])
    assert "ERROR" not in broker.output()
    verified = subprocess.run([*command_on(system), "log", "verify", data], stdout=-1, text=True)
    assert verified.stdout.endswith("problems: 0\n")


@pytest.mark.slow
@pytest.mark.full
def test_brokers_replicate_without_poll_dup_or_sendfile(tmp_path):
    both = {"default.replication.factor": 2, "min.insync.replicas": 2}
    with BrokerOn("windows", tmp_path, both, brokers=2) as cluster:
        produce(cluster.bootstrap_servers, "orders", LARGE)
    first, second = (path.read_bytes() for path in cluster.log_dir.glob("*/orders-0/*.log"))
    assert first == second
    assert all(value in first for value in LARGE)


def test_a_reader_outlives_a_rename_a_replacement_and_a_removal(tmp_path):
    files, inner = WindowsFiles(), tmp_path / "inner"
    (tmp_path / "0123456789abcdef.held").write_bytes(b"left by a crash")
    inner.mkdir()
    files.register_directory(str(tmp_path))
    first, second = (files.open(f"{inner}/{name}", create=True) for name in "ab")
    first.append([b"first"])
    second.append([b"sec", memoryview(b"ond")])
    files.rename(f"{inner}/a", f"{inner}/b")
    files.rename(str(inner), f"{tmp_path}/moved")
    first.truncate(3)
    first.append([b"-tree"])
    assert (tmp_path / "moved" / "b").read_bytes() == b"fir-tree"
    with pytest.raises(FileNotFoundError):
        files.rename(f"{tmp_path}/absent", f"{tmp_path}/moved/b")
    files.remove(f"{tmp_path}/moved")
    assert (first.read_at(1, 99), second.read_at(0, 99)) == (b"ir-tree", b"second")
    del first, second
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_topics_that_differ_only_by_case_get_directories_that_differ_by_more(start_broker):
    broker, topics = start_broker(), ["orders", "Orders", "ORDERS", "aux.logs"]
    for topic in topics:
        produce(broker.bootstrap_servers, topic, [topic.encode()])
    expected = ["ORDERS-0~2", "Orders-0~1", "orders-0", "~aux.logs-0"]
    assert names_in(broker.log_dir, "*-0*") == expected
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers, "log_level": 0})
    done(admin.delete_topics([topics.pop(0)]))
    topics.append("oRDERS")
    produce(broker.bootstrap_servers, "oRDERS", [b"oRDERS"])
    assert "oRDERS-0" in names_in(broker.log_dir, "*-0*")
    broker.kill()
    broker.start()
    for topic in topics:
        assert consume(broker.bootstrap_servers, topic) == [topic.encode()]
    dump = [sys.executable, "-m", "wirebroker", "log", "dump", broker.log_dir, "--topic", "ORDERS"]
    assert "ORDERS" in subprocess.run(dump, stdout=-1, text=True).stdout.splitlines()[-1]


def test_twins_whose_directories_could_not_be_told_apart_are_refused(broker):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers, "log_level": 0})
    done(admin.create_topics([NewTopic(name, 1) for name in ("t" * 240, "T" * 240, "t" * 241)]))
    with pytest.raises(KafkaException, match="TOPIC_EXCEPTION"):
        done(admin.create_topics([NewTopic("T" * 241, 1)]))
