"""Administering topics and groups.

Kafka answers a change before its brokers have all seen it, so the effects are awaited.
"""

import pytest

from compat_tests.clients.catalog import Can, each_library
from compat_tests.clients.client import unique
from compat_tests.clients.errors import Code, refused
from compat_tests.clients.handles import LATEST, share_out
from compat_tests.clients.layout import layout
from compat_tests.clients.records import numbered, one_in_each
from compat_tests.harness.waiting import assert_becomes


@pytest.mark.cluster_sample
@pytest.mark.kafka_sample
@each_library()
def test_a_topic_is_created_grown_and_deleted(client, witness, bootstrap, pytestconfig):
    topic = unique("topic")

    client.admin.create_topic(topic, partitions=2)
    assert_becomes(lambda: client.admin.topics().get(topic), 2)

    client.admin.grow_topic(topic, partitions=3)
    assert_becomes(lambda: client.admin.topics().get(topic), 3)
    witness.await_topic(topic, partitions=3)
    assert client.producer().send(topic, numbered(1, partition=2)) == [0]
    if not pytestconfig.getoption("bootstrap"):
        replicas = min(pytestconfig.getoption("brokers"), 3)
        assert_becomes(lambda: [len(p.replicas) for p in layout(bootstrap, topic)], [replicas] * 3)

    client.admin.delete_topic(topic)
    assert_becomes(lambda: witness.admin.topics().get(topic), None)


@each_library()
def test_bad_topic_changes_are_refused_with_their_reasons(client, witness):
    existing, absent = witness.new_topic(partitions=2), unique("absent")

    with refused(Code.TOPIC_ALREADY_EXISTS):
        client.admin.create_topic(existing)
    with refused(Code.INVALID_TOPIC):
        client.admin.create_topic("no spaces allowed")
    with refused(Code.INVALID_CONFIG):
        client.admin.create_topic(absent, configs={"cleanup.policy": "shred"})
    with refused(Code.INVALID_CONFIG):
        client.admin.set_topic_configs(existing, {"retention.ms": "soon"})
    with refused(Code.INVALID_PARTITIONS):
        client.admin.grow_topic(existing, partitions=1)

    topics = witness.admin.topics()
    assert topics[existing] == 2
    assert absent not in topics


@each_library()
def test_topic_configs_are_described_and_altered(client, witness):
    topic = unique("topic")
    client.admin.create_topic(topic, configs={"retention.ms": "86400000"})
    witness.await_topic(topic)

    configs = client.admin.topic_configs(topic)
    assert (configs["retention.ms"], configs["cleanup.policy"]) == ("86400000", "delete")

    client.admin.set_topic_configs(topic, {"retention.ms": "3600000"})
    assert_becomes(lambda: client.admin.topic_configs(topic)["retention.ms"], "3600000")


@each_library()
def test_a_topic_made_again_starts_empty_and_without_offsets(client, witness):
    topic = witness.topic_with(numbered(3))
    group = witness.group_that_read(topic, 3)

    client.admin.delete_topic(topic)
    assert_becomes(lambda: witness.admin.group_offsets(group, topic), {})
    client.admin.create_topic(topic)

    witness.await_topic(topic)
    assert witness.admin.offset_at(topic, LATEST) == 0
    fresh = numbered(1, "fresh")
    client.producer().send(topic, fresh)
    assert client.read(topic, 1) == fresh


@each_library()
def test_a_group_is_listed_and_described_with_its_offsets(client, witness):
    topic, group = witness.topic_with(numbered(3)), unique("group")
    member = client.consumer(topic, group=group)
    member.take(3)
    member.commit()

    assert group in client.admin.groups()
    assert client.admin.describe_group(group) == ("stable", [member.client_id])
    assert client.admin.group_offsets(group, topic) == {0: 3}

    member.close()
    assert_becomes(lambda: client.admin.describe_group(group), ("empty", []))


@each_library(Can.DELETE_GROUPS)
def test_only_an_empty_group_can_be_deleted(client, witness):
    topic = witness.topic_with(numbered(1))
    group = witness.group_that_read(topic, 1)
    member = witness.consumer(topic, group=group)
    share_out(1, member)

    with refused(Code.NON_EMPTY_GROUP):
        client.admin.delete_group(group)
    member.close()
    assert_becomes(lambda: witness.admin.describe_group(group), ("empty", []))
    client.admin.delete_group(group)

    assert group not in client.admin.groups()
    assert witness.admin.group_offsets(group, topic) == {}
    with refused(Code.GROUP_ID_NOT_FOUND):
        client.admin.delete_group(group)


@each_library(Can.DELETE_GROUP_OFFSETS)
def test_an_offset_can_be_deleted_once_no_member_reads_its_topic(client, witness):
    topic = witness.topic_with(one_in_each(range(2)), partitions=2)
    group = witness.group_that_read(topic, 2)
    member = witness.consumer(topic, group=group)
    share_out(2, member)

    with refused(Code.GROUP_SUBSCRIBED_TO_TOPIC):
        client.admin.delete_group_offset(group, topic, partition=0)
    member.close()
    assert_becomes(lambda: witness.admin.describe_group(group), ("empty", []))
    client.admin.delete_group_offset(group, topic, partition=0)

    assert witness.admin.group_offsets(group, topic) == {1: 1}
