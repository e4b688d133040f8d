"""What survives when the broker is killed, or stopped, and started again."""

from contextlib import suppress

import pytest

from compat_tests.clients.catalog import CODECS, KAFKA_PYTHON, Can, each_library
from compat_tests.clients.client import Client, unique
from compat_tests.clients.errors import ClientError
from compat_tests.clients.handles import EARLIEST, LATEST, share_out
from compat_tests.clients.records import Record, by_offset, numbered, one_in_each, values
from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def broker(new_broker):
    broker = new_broker()
    if not isinstance(broker, Wirebroker):
        # With one coordinator of each kind, one question tells whether all have loaded.
        broker.overrides["offsets.topic.num.partitions"] = 1
        broker.overrides["transaction.state.log.num.partitions"] = 1
    return broker.start()


@pytest.fixture
def bootstrap(broker):
    return broker.bootstrap_servers


@pytest.fixture
def start_again(broker, witness, driver_of):
    def coordinators_answer():
        # Not through the witness: librdkafka's admin client can crash on a loading coordinator.
        with (
            suppress(ClientError),
            Client(driver_of(KAFKA_PYTHON), broker.bootstrap_servers) as probe,
        ):
            probe.admin.group_offsets("probe", "probe")
            probe.producer(transactional_id="probe")
            return True

    def start_again():
        broker.start()
        if not isinstance(broker, Wirebroker):  # wirebroker is ready when it says so.
            settled(coordinators_answer)
        witness.renew_admin()

    return start_again


@pytest.fixture(params=["kill", "stop"])
def restart(request, broker, start_again):
    def restart():
        getattr(broker, request.param)()
        start_again()

    return restart


@pytest.mark.cluster_sample
def test_records_survive_and_the_log_goes_on(witness, restart):
    topic = witness.new_topic()
    sent = []
    for codec in CODECS:
        sent += (batch := numbered(20, codec * 20))
        witness.write(topic, batch, compression=codec)

    restart()

    witness.await_topic(topic)
    last = Record(b"after", timestamp=sent[-1].timestamp + 1)
    assert witness.producer().send(topic, [last]) == [100]
    assert witness.read(topic, 101) == [*sent, last]
    assert witness.admin.offset_at(topic, last.timestamp) == 100


def test_topics_and_their_settings_survive(witness, restart):
    kept, deleted = witness.new_topic(configs={"retention.ms": "86400000"}), witness.new_topic()
    witness.admin.grow_topic(kept, partitions=3)
    witness.admin.set_topic_configs(kept, {"max.message.bytes": "5000"})
    witness.admin.delete_topic(deleted)

    restart()

    witness.await_topic(kept, partitions=3)
    topics, configs = witness.admin.topics(), witness.admin.topic_configs(kept)
    assert (topics[kept], deleted in topics) == (3, False)
    assert (configs["retention.ms"], configs["max.message.bytes"]) == ("86400000", "5000")


def test_deleted_records_stay_deleted_after_a_clean_stop(witness, broker, start_again):
    topic = witness.topic_with(numbered(5))
    witness.admin.delete_records(topic, before=3)

    broker.stop()
    start_again()

    witness.await_topic(topic)
    assert witness.admin.offset_at(topic, EARLIEST) == 3


def test_committed_offsets_survive_and_deleted_groups_do_not(witness, restart):
    topic = witness.topic_with(numbered(3))
    kept, deleted = (witness.group_that_read(topic, 3) for _ in range(2))
    assert_becomes(lambda: witness.admin.describe_group(deleted), ("empty", []))
    witness.admin.delete_group(deleted)
    witness.write(topic, numbered(1, "unread"))

    restart()

    assert by_offset(witness.read(topic, 1, group=kept)) == {3: b"unread-0"}
    assert witness.admin.group_offsets(deleted, topic) == {}


def test_a_stable_group_keeps_its_members_without_a_rebalance(witness, restart):
    topic = witness.topic_with(one_in_each(range(2), "read"), partitions=2)
    group = witness.group_that_read(topic, 2)
    # With committed offsets: librdkafka may rewind if a rebalance interrupts its offset reset.
    members = [witness.consumer(topic, group=group) for _ in range(2)]
    shares = share_out(2, *members)
    witness.write(topic, one_in_each(range(2), "before"))
    for member in members:
        member.take(1)
        member.revoked.clear()

    restart()

    witness.write(topic, one_in_each(range(2)))
    assert [{record.partition for record in each.take(1)} for each in members] == shares
    for member in members:
        member.commit()  # Refused unless the broker remembers the member and its generation.
        assert member.refresh().revoked == []
    assert witness.admin.group_offsets(group, topic) == {0: 3, 1: 3}


@pytest.mark.cluster_sample
def test_pending_offsets_and_aborted_records_keep_their_state(witness, restart):
    source, target = witness.topic_with(numbered(3)), witness.new_topic()
    group = unique("group")
    member = witness.consumer(source, group=group)
    member.take(3)
    producer = witness.producer(transactional_id=unique("txn"), consumer=member)
    producer.begin()
    producer.send(target, [Record(b"aborted")])
    producer.abort()
    producer.begin()
    producer.send(target, [Record(b"open")])
    producer.send_offset(source, 3)

    restart()

    witness.await_topic(target)
    assert witness.admin.offset_at(target, LATEST, read_committed=True) == 2
    assert witness.admin.group_offsets(group, source) == {}
    producer.commit()
    assert by_offset(witness.read(target, 1, read_committed=True)) == {2: b"open"}
    assert_becomes(lambda: witness.admin.group_offsets(group, source), {0: 3})


@each_library()
def test_a_live_producer_and_group_member_ride_out_a_crash(client, witness, broker, start_again):
    topic, group = witness.new_topic(), unique("group")
    producer, member = client.producer(), client.consumer(topic, group=group)
    producer.send(topic, [Record(b"before")])
    assert values(member.take(1)) == [b"before"]
    member.commit()

    broker.kill()
    start_again()

    assert producer.send(topic, [Record(b"after")]) == [1]
    assert by_offset(member.take(1)) == {1: b"after"}


@each_library(Can.TRANSACTIONS)
def test_a_transaction_begun_before_a_crash_commits_after_it(client, witness, broker, start_again):
    topic = witness.new_topic()
    producer = client.producer(transactional_id=unique("txn"))
    producer.begin()
    producer.send(topic, [Record(b"before")])

    broker.kill()
    start_again()

    witness.await_topic(topic)
    assert witness.admin.offset_at(topic, LATEST, read_committed=True) == 0
    producer.send(topic, [Record(b"after")])
    producer.commit()
    assert by_offset(witness.read(topic, 2, read_committed=True)) == {0: b"before", 1: b"after"}
