"""What clients can make a consumer group hold, and the settings that choose its assignors."""

import pytest

from tests.coordinator.groups.consumer.stage import (
    ClassicConsumer,
    Consumer,
    ConsumerStage,
    refusal,
)
from wirebroker.config.settings import SettingError, Settings
from wirebroker.protocol.errors import ErrorCode

FULL = ErrorCode.GROUP_MAX_SIZE_REACHED


@pytest.mark.parametrize(
    ("settings", "limits"), [({"group.consumer.max.size": 2}, {}), ({}, {"group_size": 2})]
)
def test_a_full_group_refuses_newcomers_but_not_a_static_member_that_returns(settings, limits):
    stage = ConsumerStage(settings, **limits)
    static = Consumer(stage, "a", instance_id="i")
    stage.converge(static, Consumer(stage, "b"))
    static.leave(-2)

    assert refusal(Consumer(stage, "c").poll) == FULL
    assert refusal(ClassicConsumer(stage).join) == FULL
    assert len(Consumer(stage, "d", instance_id="i").poll().owned) == 2


def test_there_is_a_limit_to_the_groups_of_a_shard():
    stage = ConsumerStage(groups=1)
    Consumer(stage, "a").poll()

    assert refusal(Consumer(stage, "a", group_id="h").poll) == ErrorCode.POLICY_VIOLATION


def test_a_subscription_that_others_share_takes_less_room_than_a_new_one():
    stage, names = ConsumerStage(member_bytes=20_000), [f"topic-{n}" for n in range(100)]
    stage.converge(*(Consumer(stage, name, names) for name in "abcd"))

    assert refusal(Consumer(stage, "e", names[1:]).poll) == FULL
    Consumer(stage, "e", names).poll()
    assert refusal(Consumer(stage, "f", names).poll) == FULL
    assert stage.members == list("abcde")


def test_a_patterns_matches_wait_until_there_is_room_for_them():
    stage = ConsumerStage(member_bytes=4000)
    stage.change_metadata(*(stage.new_topic(f"log-{n}") for n in range(25)))
    other = Consumer(stage, "other").poll()
    stage.converge(Consumer(stage, "one", (), subscribed_topic_regex="log-.*"))
    assert stage.group.resolved_patterns == {}

    other.leave()
    stage.pass_time(10_000)

    assert len(stage.group.resolved_patterns["log-.*"]) == 25


def test_a_subscription_to_more_partitions_than_the_shard_may_assign_is_refused():
    stage = ConsumerStage(assigned=12)
    first = Consumer(stage, "a").poll()
    second = Consumer(stage, "a", group_id="h")

    assert refusal(second.poll) == FULL
    first.leave()
    assert len(second.poll().owned) == 4


def test_members_keep_what_they_have_when_their_topics_outgrow_the_shard(caplog):
    stage = ConsumerStage(assigned=12)
    member = Consumer(stage, "a").poll()

    stage.grow("orders", 7)
    stage.converge(member)

    assert (stage.state, len(member.owned)) == ("Assigning", 4)
    assert "at most 6 partitions assigned" in caplog.text


def test_the_first_assignor_is_the_default_and_the_majority_outvotes_it():
    listed = "org.apache.kafka.coordinator.group.assignor.RangeAssignor,uniform"
    stage = ConsumerStage({"group.consumer.assignors": listed})
    members = [Consumer(stage, name, ("orders", "refunds")) for name in "abc"]
    stage.converge(*members)
    assert [len(member.owned) for member in members] == [3, 2, 1]

    members[0].stated["server_assignor"] = "uniform"
    stage.converge(*members)

    assert [len(member.owned) for member in members] == [2, 2, 2]


def test_an_assignor_in_java_is_refused_at_start():
    with pytest.raises(SettingError, match=r"com\.example\.Own.*only uniform and range"):
        Settings({"group.consumer.assignors": "uniform,com.example.Own"})


def test_an_assignment_too_large_to_store_leaves_the_last_one_until_it_fits(caplog):
    stage = ConsumerStage()
    stage.limit_batches(2000)
    member = Consumer(stage, "a").poll()

    stage.grow("orders", 200)
    stage.converge(member)
    assert (stage.state, len(member.owned)) == ("Assigning", 4)
    assert caplog.text.count("keeps its target assignment") == 1

    stage.limit_batches(4000)
    stage.converge(member)
    assert (stage.state, len(member.owned)) == ("Stable", 200)


def test_an_assignment_that_only_fits_a_batch_of_its_own_comes_with_the_next_heartbeat():
    stage = ConsumerStage()
    stage.limit_batches(2000)
    stage.grow("orders", 100)
    member = Consumer(stage, "a", ("orders", "x" * 900))

    assert member.poll().owned == set()
    assert len(member.poll().owned) == 100
