"""What clients see of three brokers in three racks."""

import json
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from kafka import KafkaAdminClient
from kafka import TopicPartition as Named

from compat_tests.clients.catalog import CODECS, each_library
from compat_tests.clients.client import unique
from compat_tests.clients.handles import EARLIEST, LATEST
from compat_tests.clients.layout import Partition, create_placed, layout
from compat_tests.clients.records import Record, numbered, values
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow

RACKS = {1: "a", 2: "b", 3: "c"}


@pytest.fixture(scope="module")
def cluster(new_broker):
    settings = {
        "broker.rack": ",".join(RACKS.values()),
        "leader.imbalance.check.interval.seconds": 1,
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    }
    return new_broker(settings, brokers=3).start()


@pytest.fixture
def bootstrap(cluster):
    return cluster.bootstrap_servers


@pytest.fixture
def topic(witness, bootstrap):
    """One partition, which broker 1 leads."""
    topic = create_placed(bootstrap, [[1, 2, 3]])
    witness.await_topic(topic)
    return topic


def reassign(bootstrap, topic, target):
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.alter_partition_reassignments({Named(topic, 0): target})


def segments(cluster, node_id, topic):
    files = cluster.share_of(cluster.log_dir, node_id).glob(f"{topic}-0/*.log")
    return b"".join(file.read_bytes() for file in sorted(files))


def test_each_broker_is_in_its_rack(bootstrap):
    admin = AdminClient({"bootstrap.servers": bootstrap})

    assert {node.id: node.rack for node in admin.describe_cluster().result().nodes} == RACKS


def test_leaders_and_replicas_are_spread_evenly(witness, bootstrap):
    topic, admin = unique("topic"), AdminClient({"bootstrap.servers": bootstrap})

    admin.create_topics([NewTopic(topic, 12, 2)])[topic].result()

    witness.await_topic(topic, 12)
    partitions = layout(bootstrap, topic)
    assert Counter(each.leader for each in partitions) == dict.fromkeys(RACKS, 4)
    held = Counter(node for each in partitions for node in each.isr)
    assert held.total() == 24
    assert all(7 <= held[node] <= 9 for node in RACKS)  # Kafka starts each stripe at random.


def test_the_lead_goes_to_the_preferred_replica_unasked(topic, bootstrap):
    reassign(bootstrap, topic, [3, 1, 2])

    assert_becomes(lambda: layout(bootstrap, topic), [Partition(3, [3, 1, 2], {1, 2, 3})])


@each_library()
def test_a_live_producer_and_consumer_follow_their_partition(client, witness, bootstrap):
    topic = create_placed(bootstrap, [[1]])
    witness.await_topic(topic)
    producer, consumer = client.producer(), client.consumer(topic, group=unique("group"))

    for offset, node_id in enumerate(RACKS):
        reassign(bootstrap, topic, [node_id])
        assert_becomes(lambda: layout(bootstrap, topic), [Partition(node_id, [node_id], {node_id})])
        record = Record(b"on %d" % node_id)
        assert producer.send(topic, [record]) == [offset]
        assert consumer.take(1) == [record]
        consumer.commit()  # KafkaJS joins again when a leader moves, and resumes from here.


@pytest.mark.parametrize(("rack", "nearest"), [("b", 2), ("c", 3), ("a", 1), ("elsewhere", 1)])
def test_a_consumer_reads_from_the_replica_in_its_rack(topic, witness, bootstrap, rack, nearest):
    old, new = ([Record(b"%d" % n * 50_000) for n in range(first, first + 2)] for first in (0, 2))
    witness.write(topic, old)
    reports, read = [{"brokers": {}}], []
    settings = {
        "bootstrap.servers": bootstrap,
        "client.rack": rack,
        "group.id": topic,
        "statistics.interval.ms": 50,
        "stats_cb": lambda text: reports.append(json.loads(text)),
    }

    def poll():
        read.extend(message.value() for message in consumer.consume(10, 0.05))
        return read

    def sources():
        poll()
        brokers = reports[-1]["brokers"].values()
        return {each["nodeid"] for each in brokers if each["rxbytes"] > 50_000}

    with closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert_becomes(poll, values(old))
        witness.write(topic, new)
        assert_becomes(poll, values(old + new))
        assert settled(sources) == {nearest}


def test_deleted_records_are_gone_whichever_replica_leads(topic, witness, bootstrap):
    witness.write(topic, records := numbered(5))

    witness.admin.delete_records(topic, before=3)

    reassign(bootstrap, topic, [2, 3])
    assert_becomes(lambda: layout(bootstrap, topic), [Partition(2, [2, 3], {2, 3})])
    witness.await_topic(topic)
    assert witness.admin.offset_at(topic, EARLIEST) == 3
    assert witness.read(topic, 2) == records[3:]


def test_followers_hold_the_leaders_batches_byte_for_byte(topic, witness, cluster):
    witness.admin.set_topic_configs(topic, {"message.timestamp.type": "LogAppendTime"})
    for codec in CODECS:
        witness.write(topic, numbered(2, codec * 50), compression=codec, idempotent=True)
    producer = witness.producer(transactional_id=unique("txn"))
    for end in (producer.commit, producer.abort):
        producer.begin()
        producer.send(topic, [Record(b"in a transaction")])
        end()

    assert_becomes(lambda: witness.admin.offset_at(topic, LATEST), 2 * len(CODECS) + 4)

    original = segments(cluster, 1, topic)
    assert original.count(b"in a transaction") == 2
    assert [segments(cluster, node_id, topic) for node_id in (2, 3)] == [original] * 2
