"""Consumer groups, in the classic protocol."""

from contextlib import closing

import pytest

from compat_tests.clients.catalog import LIBRARIES, Can, each_library
from compat_tests.clients.client import Client, unique
from compat_tests.clients.driver import Driver
from compat_tests.clients.errors import Code
from compat_tests.clients.handles import share_out
from compat_tests.clients.records import numbered, one_in_each
from compat_tests.harness.waiting import assert_becomes, settled


@pytest.fixture
def group():
    return unique("group")


@pytest.mark.cluster_sample
@pytest.mark.kafka_sample
@each_library()
def test_a_group_resumes_from_its_last_commit(client, witness, group):
    topic = witness.topic_with(numbered(3) + numbered(2, partition=1), partitions=2)
    first = client.consumer(topic, group=group)
    first.take(5)
    first.commit()
    uncommitted = one_in_each(range(2), "uncommitted")
    witness.write(topic, uncommitted)
    first.take(2)
    first.close()

    assert witness.admin.group_offsets(group, topic) == {0: 3, 1: 2}
    assert set(client.read(topic, 2, group=group)) == set(uncommitted)


@each_library()
def test_an_eager_group_shares_partitions_out_and_takes_them_back(client, witness, group):
    topic = witness.new_topic(partitions=4)
    first = client.consumer(topic, group=group)
    share_out(4, first)

    second = client.consumer(topic, group=group)
    shares = share_out(4, first, second)

    assert set(first.revoked) == {0, 1, 2, 3}
    witness.write(topic, one_in_each(range(4)))
    assert [{record.partition for record in each.take(2)} for each in (first, second)] == shares

    second.close()
    assert share_out(4, first) == [{0, 1, 2, 3}]


@each_library(Can.COOPERATIVE_REBALANCE)
def test_a_cooperative_group_revokes_only_what_moves(client, witness, group):
    topic = witness.new_topic(partitions=4)
    first = client.consumer(topic, group=group, cooperative=True)
    share_out(4, first)

    second = client.consumer(topic, group=group, cooperative=True)
    kept, moved = share_out(4, first, second)

    witness.write(topic, one_in_each(range(4)))
    assert {record.partition for record in first.take(2)} == kept
    assert {record.partition for record in second.take(2)} == moved
    second.close()
    share_out(4, first)
    assert sorted(first.revoked) == sorted(moved)


@each_library(Can.STATIC_MEMBERSHIP)
@pytest.mark.parametrize("restarted", ["leader", "follower"])
def test_a_static_member_comes_back_without_a_rebalance(client, witness, group, restarted):
    topic = witness.new_topic(partitions=4)
    members = {"leader": client.consumer(topic, group=group, instance_id="leader")}
    share_out(4, members["leader"])
    members["follower"] = client.consumer(topic, group=group, instance_id="follower")
    share_out(4, *members.values())
    old = members.pop(restarted)
    (bystander,) = members.values()
    shares = share_out(4, old, bystander)
    bystander.revoked.clear()

    old.close()
    new = client.consumer(topic, group=group, instance_id=restarted)

    assert share_out(4, new, bystander) == shares
    witness.write(topic, one_in_each(range(4)))
    assert [{record.partition for record in each.take(2)} for each in (new, bystander)] == shares
    assert bystander.revoked == []


@each_library(Can.STATIC_MEMBERSHIP | Can.REPORT_FENCED_MEMBER)
def test_a_static_member_is_fenced_by_its_double(client, witness, group):
    topic = witness.new_topic()
    old = client.consumer(topic, group=group, instance_id="only")
    share_out(1, old)

    client.consumer(topic, group=group, instance_id="only")

    settled(old.refresh, lambda _: Code.FENCED_INSTANCE_ID in [each.code for each in old.errors])


@pytest.mark.slow
@each_library()
def test_a_killed_member_loses_its_partitions_when_its_session_ends(
    library, client, witness, bootstrap, group, short_session_timeout_ms
):
    topic = witness.new_topic(partitions=2)
    survivor = client.consumer(topic, group=group)
    with closing(Driver(library)) as doomed:
        victim = Client(doomed, bootstrap).consumer(
            topic, group=group, session_timeout_ms=short_session_timeout_ms
        )
        share_out(2, survivor, victim)

    share_out(2, survivor)
    assert witness.admin.describe_group(group) == ("stable", [survivor.client_id])


@pytest.mark.slow
def test_members_of_different_libraries_share_one_group(driver_of, witness, bootstrap, group):
    # The first two offer no range assignor, and kafka-go sends a malformed subscription.
    left_out = ("aiokafka", "kafkajs", "kafka-go")
    libraries = [each for each in LIBRARIES if each.name not in left_out]
    topic = witness.new_topic(partitions=len(libraries))
    clients = [Client(driver_of(library), bootstrap) for library in libraries]
    members = [client.consumer(topic, group=group) for client in clients]
    try:
        expected = "stable", sorted(member.client_id for member in members)
        assert_becomes(lambda: witness.admin.describe_group(group), expected)
        shares = share_out(len(members), *members)

        witness.write(topic, one_in_each(range(len(members))))

        assert [{record.partition for record in each.take(1)} for each in members] == shares
    finally:
        for member in members:
            member.close()
