"""Consumer groups whose partitions the broker assigns: group.protocol=consumer (KIP-848)."""

from functools import partial

import pytest

from compat_tests.clients.catalog import CONFLUENT_KAFKA, LIBRARIES
from compat_tests.clients.client import Client, unique
from compat_tests.clients.errors import ClientError
from compat_tests.clients.handles import Consumer, share_out
from compat_tests.clients.records import numbered, one_in_each, values
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow

COORDINATOR_IS_AWAY, UNRELEASED_INSTANCE_ID = (14, 15, 16), 111
JAVA = next(library for library in LIBRARIES if library.name == "java")
PACE = {
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.heartbeat.interval.ms": 100,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}

both_libraries = pytest.mark.parametrize("library", [CONFLUENT_KAFKA, JAVA], ids=lambda x: x.name)


class Members(Client):
    def member(self, topic, group, instance_id=None, *, read_committed=False):
        """A topic that begins with ^ is a pattern."""
        return self._open(
            Consumer,
            broker_assigns=True,
            topic=topic,
            group=group,
            instance_id=instance_id,
            isolation="read_committed" if read_committed else "read_uncommitted",
            cooperative=False,
            session_timeout_ms=0,
        )


@pytest.fixture(scope="module")
def broker(new_broker):
    return new_broker(PACE).start()


@pytest.fixture
def bootstrap(broker):
    return broker.bootstrap_servers


@pytest.fixture
def client(library, driver_of, bootstrap):
    with Members(driver_of(library), bootstrap) as client:
        yield client


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def tool(bootstrap):
    def tool(*args):
        return kafka_tool("consumer-groups", "--bootstrap-server", bootstrap, *args).stdout

    return tool


def read_once_by_their_owners(witness, topic, label, *members):
    """Each gets the new records of its own partitions, and nothing that was committed before."""
    shares = share_out(4, *members)
    witness.write(topic, one_in_each(range(4), label))
    for member, share in zip(members, shares, strict=True):
        assert set(values(member.take(len(share)))) == set(values(one_in_each(share, label)))
        settled(partial(has_committed, member))


def one_after_the_other(witness, topic, join):
    """Two members, of which the first has committed on every partition before the second joins.

    If a rebalance interrupts librdkafka's ListOffsets for auto.offset.reset, it asks again later,
    and may then rewind a partition that it has since been given with a committed offset.
    """
    first = join()
    read_once_by_their_owners(witness, topic, "first", first)
    return [first, join()]


def has_committed(member):
    try:
        member.commit()
    except ClientError as error:  # librdkafka gives up on a coordinator that is still loading.
        if error.code not in COORDINATOR_IS_AWAY:
            raise
        return False
    return True


@both_libraries
def test_a_rebalance_revokes_only_what_moves(client, witness, group):
    topic = witness.new_topic(partitions=4)
    first = client.member(topic, group)
    read_once_by_their_owners(witness, topic, "alone", first)

    second = client.member(topic, group)
    read_once_by_their_owners(witness, topic, "shared", first, second)
    moved = sorted(second.partitions)
    client_ids = sorted([first.client_id, second.client_id])
    assert_becomes(lambda: witness.admin.describe_group(group), ("stable", client_ids))
    second.close()
    read_once_by_their_owners(witness, topic, "alone again", first)

    assert sorted(first.revoked) == moved
    assert witness.admin.group_offsets(group, topic) == dict.fromkeys(range(4), 3)


@both_libraries
def test_a_pattern_follows_new_topics_and_new_partitions(client, witness, group):
    prefix = unique("logs")

    def fill(name):
        witness.admin.create_topic(f"{prefix}-{name}")
        witness.await_topic(f"{prefix}-{name}")
        witness.write(f"{prefix}-{name}", numbered(1, name))

    fill("1")
    fill("other")
    member = client.member(f"^{prefix}-[0-9]+", group)
    assert values(member.take(1)) == [b"1-0"]

    fill("2")
    assert values(member.take(1)) == [b"2-0"]

    witness.admin.grow_topic(f"{prefix}-2", 2)
    settled(member.refresh, lambda _: 1 in member.partitions)


@both_libraries
def test_a_static_member_comes_back_to_its_partitions_and_has_no_double(client, witness, group):
    topic = witness.new_topic(partitions=4)
    old, bystander = client.member(topic, group, "one"), client.member(topic, group, "two")
    shares = share_out(4, old, bystander)
    bystander.revoked.clear()

    double = client.member(topic, group, "one")
    (error, *_) = settled(lambda: double.refresh().errors)
    # librdkafka reports every fatal error under one code.
    assert error.code == UNRELEASED_INSTANCE_ID or "still used by another member" in str(error)
    old.close()
    new = client.member(topic, group, "one")

    assert share_out(4, new, bystander) == shares
    assert bystander.revoked == []


# No broker upgrades a group of librdkafka's cooperative members: their assignor hands out data.
@pytest.mark.parametrize(
    ("library", "style"),
    [
        pytest.param(CONFLUENT_KAFKA, "eager", id="confluent-kafka-eager"),
        pytest.param(JAVA, "eager", id="java-eager", marks=pytest.mark.full),
        pytest.param(JAVA, "cooperative", id="java-cooperative"),
    ],
)
def test_a_group_rolls_to_the_new_protocol_and_back(client, witness, group, style):
    def classic():
        return client.consumer(topic, group=group, cooperative=style == "cooperative")

    def modern():
        return client.member(topic, group)

    topic = witness.new_topic(partitions=4)
    members = one_after_the_other(witness, topic, classic)
    read_once_by_their_owners(witness, topic, "start", *members)

    for step, restart in enumerate([modern, modern, classic, classic]):
        members.pop(0).close()
        share_out(4, *members)
        members.append(restart())
        read_once_by_their_owners(witness, topic, f"step {step}", *members)

    assert witness.admin.group_offsets(group, topic) == dict.fromkeys(range(4), 6)
    assert [member.errors for member in members] == [[], []]


@both_libraries
def test_offsets_count_only_when_their_transaction_commits(client, witness, group):
    source, sink = witness.topic_with(numbered(3)), witness.new_topic()
    member = client.member(source, group, read_committed=True)
    member.take(3)
    producer = client.producer(transactional_id=unique("copier"), consumer=member)

    for label, offset, end in (("kept", 2, producer.commit), ("dropped", 3, producer.abort)):
        producer.begin()
        producer.send(sink, numbered(1, label))
        producer.send_offset(source, offset)
        end()
    member.close()

    assert values(client.member(source, group, read_committed=True).take(1)) == [b"record-2"]
    assert values(witness.read(sink, 1, read_committed=True)) == [b"kept-0"]


@both_libraries
def test_members_keep_their_partitions_when_the_broker_is_killed(client, witness, group, broker):
    topic = witness.new_topic(partitions=4)
    members = one_after_the_other(witness, topic, partial(client.member, topic, group))
    read_once_by_their_owners(witness, topic, "before", *members)
    for member in members:
        member.revoked.clear()

    broker.kill()
    broker.start()
    witness.renew_admin()
    witness.await_topic(topic, 4)
    read_once_by_their_owners(witness, topic, "after", *members)

    assert [member.revoked for member in members] == [[], []]
    members.pop().close()
    read_once_by_their_owners(witness, topic, "alone", *members)


@pytest.mark.parametrize("library", [CONFLUENT_KAFKA], ids=lambda x: x.name)
def test_kafkas_tool_describes_a_live_group(client, witness, group, tool):
    topic = witness.topic_with(numbered(3))
    member = client.member(topic, group)
    member.take(3)
    member.commit()

    header, row = tool("--describe", "--group", group, "--members", "--verbose").split("\n")[1:3]

    shown = dict(zip(header.split(), row.split(), strict=True))
    assert shown["CLIENT-ID"] == member.client_id
    assert shown["CURRENT-ASSIGNMENT"] == shown["TARGET-ASSIGNMENT"] == f"{topic}:0"
    assert shown["CURRENT-EPOCH"] == shown["TARGET-EPOCH"] == "2"


@pytest.mark.full
@pytest.mark.parametrize("library", [CONFLUENT_KAFKA], ids=lambda x: x.name)
def test_kafkas_tool_lists_rewinds_and_deletes_a_group(client, witness, group, tool):
    topic = witness.topic_with(numbered(3))
    member = client.member(topic, group)
    member.take(3)
    member.commit()
    member.close()

    assert [group, "Consumer"] in map(str.split, tool("--list", "--type", "consumer").splitlines())
    tool("--group", group, "--reset-offsets", "--topic", topic, "--shift-by", "-2", "--execute")
    assert witness.admin.group_offsets(group, topic) == {0: 1}
    tool("--group", group, "--delete")
    assert group not in witness.admin.groups()
