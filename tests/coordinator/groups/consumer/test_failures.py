"""A write that fails changes nothing, and what a timer could not write it tries again."""

from tests.coordinator.groups.consumer.stage import (
    SESSION_MS,
    ClassicConsumer,
    Consumer,
    ConsumerStage,
    refusal,
)
from wirebroker.protocol.errors import ErrorCode


def fails(stage, action):
    usage, records = stage.usage, stage.stored()
    stage.fill_disk()
    assert refusal(action) == ErrorCode.KAFKA_STORAGE_ERROR
    assert (stage.usage, stage.stored()) == (usage, records)


def test_a_first_heartbeat_that_cannot_be_stored_makes_no_group():
    stage = ConsumerStage()

    fails(stage, Consumer(stage, "one").poll)

    assert not stage.shard.groups


def test_an_upgrade_that_cannot_be_stored_leaves_the_classic_group_at_work():
    stage = ConsumerStage()
    old = ClassicConsumer(stage).found_group()

    fails(stage, Consumer(stage, "new").poll)

    assert (stage.group.TYPE, old.heartbeat()) == ("classic", ErrorCode.NONE)


def test_a_downgrade_that_cannot_be_stored_leaves_the_consumer_group_at_work():
    stage = ConsumerStage()
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new")
    stage.converge(new, old)

    fails(stage, new.leave)

    assert (stage.group.TYPE, old.heartbeat()) == ("consumer", ErrorCode.NONE)
    assert "new" in stage.members


def test_an_empty_group_stays_as_it_is_if_a_classic_member_cannot_take_it_over():
    stage = ConsumerStage()
    Consumer(stage, "one").poll().leave()

    fails(stage, ClassicConsumer(stage).join)

    assert stage.group.TYPE == "consumer"


def test_a_removal_and_a_patterns_matches_are_written_once_there_is_room():
    stage = ConsumerStage()
    Consumer(stage, "silent").poll()
    stage.pass_time(SESSION_MS - 1)
    Consumer(stage, "alive", (), subscribed_topic_regex="ref.*").poll()

    stage.fill_disk()
    stage.pass_time(1)
    assert (stage.members, stage.group.resolved_patterns) == (["alive", "silent"], {})
    stage.disk.fault = None
    stage.pass_time(10_000)

    assert (stage.members, stage.group.resolved_patterns) == (["alive"], {"ref.*": {"refunds"}})
