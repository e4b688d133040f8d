"""The cleaner in a running broker."""

import resource

import confluent_kafka.admin
import pytest

from compat_tests.harness.waiting import assert_becomes, settled
from tests.support.batches import batch, batches_in, values_in
from tests.support.client import Client

QUICK = {"log.cleaner.backoff.ms": 10}
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}
ONE_BATCH_SEGMENTS = COMPACTED | {"internal.segment.bytes": 100}
COMPLAINT = "cannot be compacted"


def put(client, topic, key, value):
    assert client.produce(topic, batch(value, keys=[key])).error_code == 0


def stored(client, topic):
    found, offset, end = {}, 0, client.list_offset(topic).offset
    while offset < end:
        records = client.fetch(topic, offset).records
        found |= values_in(records)
        offset = max(each.last_offset for each in batches_in(records)) + 1
    return found


def test_max_lag_rolls_and_cleans_an_idle_log(start_broker):
    with Client(start_broker(QUICK)) as client:
        topic = client.create_topic(configs=COMPACTED | {"max.compaction.lag.ms": 50})
        client.produce(topic, batch(b"1", b"2", keys=[b"a", b"a"]))

        assert_becomes(lambda: stored(client, topic), {1: b"2"})


def wait_for_a_cleaning(client):
    topic = client.create_topic(configs=ONE_BATCH_SEGMENTS)
    for value in (b"1", b"2", b"3"):
        put(client, topic, b"a", value)
    assert_becomes(lambda: stored(client, topic), {1: b"2", 2: b"3"})


def damaged_topic(broker, client):
    """Returns once the cleaner has failed on it."""
    topic = client.create_topic(configs=ONE_BATCH_SEGMENTS)
    put(client, topic, b"a", b"1")
    (path,) = broker.log_dir.glob(f"{topic}-0/*.log")
    path.write_bytes(path.read_bytes().replace(b"a\x021", b"a\x029"))
    for value in (b"2", b"3"):
        put(client, topic, b"a", value)
    settled(lambda: str(path) in broker.output())
    return topic, path


@pytest.mark.slow
def test_a_disabled_cleaner_leaves_logs_alone(start_broker):
    broker = start_broker(QUICK | {"log.cleaner.enable": False})
    with Client(broker) as client, Client(start_broker(QUICK)) as control:
        topic = client.create_topic(configs=ONE_BATCH_SEGMENTS)
        for value in (b"1", b"2", b"3"):
            put(client, topic, b"a", value)
        for _ in range(2):  # So that the other broker's cleaner has been through a whole pause.
            wait_for_a_cleaning(control)
        assert len(stored(client, topic)) == 3

    broker.stop()
    broker.overrides["log.cleaner.enable"] = True
    with Client(broker.start()) as client:
        assert_becomes(lambda: stored(client, topic), {1: b"2", 2: b"3"})


@pytest.mark.slow
def test_a_damaged_log_is_reported_once_and_others_are_still_cleaned(start_broker):
    broker = start_broker(QUICK)
    with Client(broker) as client:
        _, path = damaged_topic(broker, client)
        wait_for_a_cleaning(client)
        # This one failed later, so by its retry the first has been retried too.
        repaired, repaired_path = damaged_topic(broker, client)
        repaired_path.write_bytes(repaired_path.read_bytes().replace(b"a\x029", b"a\x021"))
        assert_becomes(lambda: stored(client, repaired), {1: b"2", 2: b"3"})
        wait_for_a_cleaning(client)

    assert (broker.output().count(COMPLAINT), broker.output().count(str(path))) == (2, 1)
    assert f"{path}, byte 0: the batch does not match its CRC" in broker.output()


@pytest.mark.slow
def test_a_cleaning_without_room_tidies_up_and_succeeds_once_there_is(start_broker):
    broker = start_broker(QUICK)
    with Client(broker) as client:
        topic = client.create_topic(configs=COMPACTED | {"internal.segment.bytes": 2**20})
        for key in (b"a", b"a", b"b"):
            put(client, topic, key, bytes(300_000))
        limits = resource.prlimit(broker.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (200_000, limits[1]))
        put(client, topic, b"c", bytes(190_000))
        settled(lambda: COMPLAINT in broker.output())
        assert_becomes(lambda: list(broker.log_dir.glob("*/*.cleaned")), [])
        assert list(stored(client, topic)) == [0, 1, 2, 3]

        resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, limits)
        assert_becomes(lambda: list(stored(client, topic)), [1, 2, 3])

    assert broker.output().count(COMPLAINT) == 1


@pytest.mark.slow
def test_a_flushing_producer_is_answered_during_a_cleaning_and_its_topic_can_go(start_broker):
    broker = start_broker(QUICK)
    keys = [b"%d" % number for number in range(2000)]
    filling = batch(*keys, keys=keys)
    configs = {"internal.segment.bytes": 200 * len(filling) + 1, "flush.messages": 1}
    with Client(broker) as client:
        topic = client.create_topic(configs=COMPACTED | configs)
        for _ in range(201):
            client.produce(topic, filling)
        (unfinished,) = settled(lambda: list(broker.log_dir.glob("*/*.cleaned")))

        put(client, topic, b"a", b"1")
        assert unfinished.exists()

        admin = confluent_kafka.admin.AdminClient({"bootstrap.servers": broker.bootstrap_servers})
        admin.delete_topics([topic])[topic].result()
        client.create_topic(topic, configs=ONE_BATCH_SEGMENTS)
        for value in (b"1", b"2", b"3"):
            put(client, topic, b"a", value)
        assert_becomes(lambda: stored(client, topic), {1: b"2", 2: b"3"})

    assert COMPLAINT not in broker.output()


@pytest.mark.slow
def test_internal_topics_are_compacted_and_their_coordinators_load_them(start_broker):
    one_each = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}
    broker = start_broker(QUICK | one_each | {"log.cleaner.max.compaction.lag.ms": 100})
    address = {"bootstrap.servers": broker.bootstrap_servers}
    with Client(broker) as client:
        topic = client.create_topic()
    consumer = confluent_kafka.Consumer(address | {"group.id": "readers"})
    producer = confluent_kafka.Producer(address | {"transactional.id": "copier"})
    producer.init_transactions(30)
    for offset in range(1, 7):
        producer.begin_transaction()
        position = [confluent_kafka.TopicPartition(topic, 0, offset)]
        producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata(), 30)
        (producer.commit_transaction if offset < 6 else producer.abort_transaction)(30)
    consumer.close()
    with Client(broker) as client:
        for internal in ("__consumer_offsets", "__transaction_state"):
            assert_becomes(lambda internal=internal: len(stored(client, internal)), 1)

    broker.kill()
    address = {"bootstrap.servers": broker.start().bootstrap_servers}

    consumer = confluent_kafka.Consumer(address | {"group.id": "readers"})
    assert consumer.committed([confluent_kafka.TopicPartition(topic, 0)], 30)[0].offset == 5
    consumer.close()
    confluent_kafka.Producer(address | {"transactional.id": "copier"}).init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, b"late")
    with pytest.raises(confluent_kafka.KafkaException, match=r"(?i)fenced"):
        producer.commit_transaction(30)
