"""Sessions, the time to give partitions up, the pace of assignments, and the expiry of offsets."""

import pytest

from tests.coordinator.groups.consumer.stage import (
    SESSION_MS,
    Consumer,
    ConsumerStage,
    indexes,
    refusal,
)
from wirebroker.protocol.errors import ErrorCode

WEEK_MS = 7 * 86_400_000


@pytest.fixture
def stage():
    return ConsumerStage()


def test_a_silent_member_is_removed_and_its_partitions_go_to_the_rest(stage):
    silent, alive = Consumer(stage, "silent"), Consumer(stage, "alive")
    stage.converge(silent, alive)

    stage.pass_time(SESSION_MS - 1)
    assert len(alive.poll().owned) == 2
    stage.pass_time(1)

    assert indexes(alive.poll()) == [0, 1, 2, 3]
    assert refusal(silent.poll) == ErrorCode.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("crashes", [False, True])
def test_a_groups_own_settings_outrank_the_brokers(stage, crashes):
    member = Consumer(stage, "one").poll()
    assert member.send().heartbeat_interval_ms == 500

    stage.configure_group(
        {"consumer.heartbeat.interval.ms": 900, "consumer.session.timeout.ms": 50_000}
    )

    assert member.send().heartbeat_interval_ms == 900
    if crashes:
        stage.crash()
    stage.pass_time(49_999)
    assert stage.members == ["one"]
    stage.pass_time(1)
    assert stage.members == []


@pytest.mark.parametrize("crashes", [False, True])
def test_a_member_that_will_not_give_up_partitions_is_removed(stage, crashes):
    stubborn = Consumer(stage, "stubborn", rebalance_timeout_ms=5000).poll()
    patient = Consumer(stage, "patient").poll()
    stubborn.send()
    if crashes:
        stage.crash()

    stage.pass_time(4999)
    stubborn.send(**stubborn.everything())
    assert indexes(patient.poll()) == []
    stage.pass_time(1)

    assert indexes(patient.poll()) == [0, 1, 2, 3]


def test_a_member_that_gives_them_up_in_time_stays(stage):
    stage.converge(Consumer(stage, "a", rebalance_timeout_ms=5000), Consumer(stage, "b"))

    stage.pass_time(6000)

    assert stage.members == ["a", "b"]


def test_a_static_members_partitions_wait_for_it_until_its_session_ends(stage):
    static, other = Consumer(stage, "old", instance_id="i"), Consumer(stage, "other")
    stage.converge(static, other)
    share, epoch = static.owned, other.epoch

    static.leave(-2)
    stage.crash()
    stage.pass_time(SESSION_MS - 1)
    back = Consumer(stage, "new", instance_id="i").poll()
    assert (back.owned, other.poll().epoch) == (share, epoch)

    back.leave(-2)
    stage.pass_time(SESSION_MS - 1)
    other.poll()
    stage.pass_time(1)
    assert indexes(other.poll()) == [0, 1, 2, 3]


def test_a_static_member_that_returns_under_the_same_id_still_has_a_session(stage):
    member = Consumer(stage, "same", instance_id="i").poll()
    member.leave(-2)
    member.poll()

    stage.pass_time(SESSION_MS)

    assert stage.members == []


def test_assignments_are_an_interval_apart_but_the_first_is_made_at_once(stage):
    stage.configure_group({"consumer.assignment.interval.ms": 1000})
    first, second = Consumer(stage, "first").poll(), Consumer(stage, "second")

    stage.pass_time(999)
    stage.converge(first, second)
    assert (stage.state, indexes(first)) == ("Assigning", [0, 1, 2, 3])
    stage.pass_time(1)
    stage.converge(first, second)

    assert (stage.state, len(second.owned)) == ("Stable", 2)


def test_offsets_expire_from_their_commit_once_nobody_subscribes_and_then_the_group_goes():
    stage = ConsumerStage({"group.consumer.max.session.timeout.ms": 2 * WEEK_MS})
    stage.configure_group({"consumer.session.timeout.ms": 2 * WEEK_MS})
    member = Consumer(stage, "one", (), subscribed_topic_regex="ord.*")
    stage.converge(member)
    for topic in ("orders", "refunds"):
        stage.commit_as("one", member.epoch, topic=topic)

    stage.pass_time(WEEK_MS + 600_000)
    assert (stage.offset("orders"), stage.offset("refunds")) == (7, None)
    member.leave()
    stage.pass_time(600_000)

    assert not stage.shard.groups
    assert set(dict(stage.stored()).values()) == {None}
