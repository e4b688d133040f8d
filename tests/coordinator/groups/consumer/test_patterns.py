"""Subscriptions by regular expression."""

import pytest

from tests.coordinator.groups.consumer.stage import Consumer, ConsumerStage, refusal
from wirebroker.metadata.image import TopicRemoved
from wirebroker.protocol.errors import ErrorCode


@pytest.fixture
def stage():
    return ConsumerStage()


def subscriber(stage, pattern):
    member = Consumer(stage, "one", (), subscribed_topic_regex=pattern)
    stage.converge(member)
    return member


def test_a_pattern_matches_whole_names_and_follows_topics_as_they_come_and_go(stage):
    member = subscriber(stage, "re[a-z]+s|order")
    assert member.owned == stage.partitions("refunds")

    stage.grow("returns", 3)
    stage.grow("returns-old", 1)
    stage.converge(member)
    assert member.owned == stage.partitions("refunds", "returns")

    stage.delete_topic("refunds")
    stage.converge(member)
    assert member.owned == stage.partitions("returns")
    assert not stage.group.is_subscribed_to("refunds")


def test_a_topic_that_does_not_match_begins_no_epoch(stage):
    member = subscriber(stage, "orders")
    epoch, written = member.epoch, len(stage.stored())

    stage.grow("other", 1)
    stage.converge(member)

    assert (member.epoch, len(stage.stored())) == (epoch, written)


def test_what_changed_while_the_coordinator_was_away_is_found(stage):
    member = subscriber(stage, "re.*")

    stage.crash(stage.new_topic("returns"), TopicRemoved("refunds"))
    stage.converge(member)

    assert stage.group.resolved_patterns == {"re.*": {"returns"}}
    assert member.owned == set()


def test_many_topics_are_matched_in_slices_and_one_made_meanwhile_is_not_missed(stage):
    stage.change_metadata(*(stage.new_topic(f"log-{n}") for n in range(500)))
    Consumer(stage, "one", (), subscribed_topic_regex="log-.*").poll()

    stage.hosted.apply(stage.shard.run_due_timer(stage.clock.now_ms))
    assert stage.group.resolved_patterns == {}
    stage.create_topic("log-late")
    stage.pass_time(0)

    assert len(stage.group.resolved_patterns["log-.*"]) == 501


def test_a_pattern_that_is_dropped_while_it_is_being_matched_is_not_stored(stage):
    stage.change_metadata(*(stage.new_topic(f"log-{n}") for n in range(500)))
    member = Consumer(stage, "one", (), subscribed_topic_regex="log-.*").poll()
    stage.hosted.apply(stage.shard.run_due_timer(stage.clock.now_ms))

    member.leave()
    stage.pass_time(0)

    assert (stage.group.resolved_patterns, stage.usage) == ({}, (0, 0))


def test_a_pattern_that_would_make_other_engines_backtrack_is_answered(stage):
    stage.grow("a" * 200, 1)

    assert subscriber(stage, "(a+)+b|orders").owned == stage.partitions("orders")


@pytest.mark.parametrize(
    "pattern", ["(", r"(a)\1", "a" * 32_768, r"\pL{900}"], ids=["open", "backward", "long", "huge"]
)
def test_a_pattern_that_is_invalid_or_too_large_is_refused_and_leaves_no_group(stage, pattern):
    assert refusal(subscriber, stage, pattern) == ErrorCode.INVALID_REGULAR_EXPRESSION
    assert not stage.shard.groups


def test_a_member_that_turns_to_a_pattern_without_matches_frees_its_partitions(stage):
    one, two = (Consumer(stage, name, (), subscribed_topic_regex="ord.*") for name in "ab")
    stage.converge(one, two)

    one.stated["subscribed_topic_regex"] = "nothing"
    stage.converge(one, two)

    assert (one.owned, two.owned) == (set(), stage.partitions("orders"))
