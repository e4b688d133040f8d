"""Several log directories, through kafka-log-dirs and an admin client."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from kafka import KafkaAdminClient
from kafka.errors import LogDirNotFoundError, NoError

from compat_tests.clients.client import unique
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def broker(new_broker):
    broker = new_broker()
    broker.overrides["log.dirs"] = f"{broker.log_dir},{broker.directory / 'second'}"
    return broker.start()


def paths(broker, node_id):
    entries = broker.overrides["log.dirs"].split(",")
    return [str(broker.share_of(Path(entry), node_id)) for entry in entries]


def filled_topic(broker, partitions, values):
    topic, settings = unique("dirs"), {"bootstrap.servers": broker.bootstrap_servers}
    admin = AdminClient(settings)
    admin.create_topics([NewTopic(topic, partitions, broker.brokers)])[topic].result()
    producer = Producer(settings)
    for partition in range(partitions):
        for value in values:
            producer.produce(topic, value, partition=partition)
    assert producer.flush(30) == 0
    return topic


def directories_with(broker, name):
    return [path for path in paths(broker, broker.node_id) if Path(path, name).exists()]


def test_log_dirs_shows_partitions_spread_over_the_directories(broker):
    topic = filled_topic(broker, 4, [b"one", b"two"])

    server = "--bootstrap-server", broker.bootstrap_servers
    printed = kafka_tool("log-dirs", *server, "--describe", "--topic-list", topic).stdout

    described = json.loads(printed.splitlines()[-1])["brokers"]
    assert {b["broker"]: sorted(d["logDir"] for d in b["logDirs"]) for b in described} == {
        node_id: sorted(paths(broker, node_id)) for node_id in broker.addresses
    }
    for directory in (directory for each in described for directory in each["logDirs"]):
        assert directory["error"] is None
        assert len(directory["partitions"]) == 2
        for entry in directory["partitions"]:
            files = Path(directory["logDir"], entry["partition"]).glob("*.log")
            assert entry["size"] == sum(file.stat().st_size for file in files) > 0
            assert (entry["offsetLag"], entry["isFuture"]) == (0, False)


def test_a_replica_moves_to_another_directory(broker):
    values = [b"%d" % number for number in range(500)]
    topic = filled_topic(broker, 1, values)
    (target,) = set(paths(broker, broker.node_id)) - set(directories_with(broker, f"{topic}-0"))
    replica = topic, 0, broker.node_id

    with closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap_servers)) as admin:
        assert [*admin.alter_replica_log_dirs({replica: "/nowhere"}).values()] == [
            LogDirNotFoundError
        ]
        assert [*admin.alter_replica_log_dirs({replica: target}).values()] == [NoError]

    assert_becomes(lambda: directories_with(broker, f"{topic}-0"), [target])
    consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": topic})
    consumer.assign([TopicPartition(topic, 0, 0)])
    read = []

    def read_more():
        read.extend(message.value() for message in consumer.consume(500, 0.1))
        return len(read)

    settled(read_more, lambda count: count >= len(values))
    consumer.close()
    assert read == values
