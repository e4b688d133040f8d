"""Between classic and consumer groups, and classic members in a consumer group."""

import pytest

from tests.coordinator.groups.consumer.stage import (
    ClassicConsumer,
    Consumer,
    ConsumerStage,
    indexes,
    refusal,
)
from tests.coordinator.groups.streams.stage import StreamsStage
from tests.coordinator.stage import REBALANCE_MS, SESSION_MS, code_of, is_waiting
from wirebroker.protocol.errors import ErrorCode

POLICY = "group.consumer.migration.policy"


def mixed_group(stage):
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new")
    stage.converge(new, old)
    return old, new


@pytest.mark.parametrize(
    ("policy", "upgrades", "admits_classic", "downgrades"),
    [
        ("bidirectional", True, True, True),
        ("UPGRADE", True, True, False),
        ("downgrade", False, True, True),
        ("disabled", False, False, False),
    ],
)
def test_the_policy_says_which_way_a_live_group_may_go(
    policy, upgrades, admits_classic, downgrades
):
    stage = ConsumerStage({POLICY: policy})
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new")
    assert refusal(new.poll) == (None if upgrades else ErrorCode.GROUP_ID_NOT_FOUND)

    old.leave()
    new.poll()  # An empty group changes its kind under any policy.
    assert refusal(old.poll) == (None if admits_classic else ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    new.leave()
    assert ("classic" if downgrades else "consumer") == stage.group.TYPE


def test_an_upgraded_groups_members_keep_what_need_not_move_through_a_restart():
    stage = ConsumerStage()
    old, new = mixed_group(stage)
    assert (indexes(old), indexes(new)) == ([0, 1], [2, 3])

    stage.crash()
    stage.converge(old, new)

    assert (indexes(old), indexes(new)) == ([0, 1], [2, 3])
    assert (stage.group.TYPE, stage.state) == ("consumer", "Stable")


def test_an_upgrade_in_the_middle_of_a_round_sends_those_who_wait_round_again():
    stage = ConsumerStage()
    old = ClassicConsumer(stage).found_group()
    waiting = ClassicConsumer(stage, "late")
    answer = waiting.ask_to_join()
    assert is_waiting(answer)

    new = Consumer(stage, "new").poll()

    assert code_of(answer) == ErrorCode.REBALANCE_IN_PROGRESS
    for _ in range(2 * REBALANCE_MS // 5000):  # Past the end of the round that was open.
        stage.converge(old, waiting, new)
        stage.pass_time(5000)
    assert sorted(indexes(old) + indexes(waiting) + indexes(new)) == [0, 1, 2, 3]
    stage.crash()
    assert len(stage.members) == 3


def test_an_upgrade_finishes_the_rebalance_that_the_classic_group_owed():
    stage = ConsumerStage()
    ClassicConsumer(stage, "i").join()  # It leads, and is replaced before it assigns.

    assert indexes(Consumer(stage, "new", instance_id="i").poll()) == [0, 1, 2, 3]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_downgraded_group_has_a_round_for_the_leavers_partitions(crashes):
    stage = ConsumerStage()
    old, new = mixed_group(stage)
    stage.commit_as(old.id, old.epoch)

    new.leave()
    if crashes:
        stage.crash()

    assert (stage.group.TYPE, stage.members, stage.offset()) == ("classic", [old.id], 7)
    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    epoch = old.epoch
    assert (old.poll().epoch, stage.state) == (epoch + 1, "Stable")
    stage.pass_time(SESSION_MS)
    assert (stage.state, stage.usage) == ("Empty", (0, 0))


def test_a_downgraded_group_remembers_every_protocol_of_its_members():
    stage = ConsumerStage()
    new = Consumer(stage, "new").poll()
    ClassicConsumer(stage, protocols=("range", "sticky")).poll()

    new.leave()

    assert is_waiting(ClassicConsumer(stage, protocols=("sticky",)).ask_to_join())


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_static_downgrade_takes_a_round_only_if_partitions_were_on_the_move(is_settled):
    stage = ConsumerStage()
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new", instance_id="i").poll()
    if is_settled:
        stage.converge(old, new)

    ClassicConsumer(stage, "i").join()

    assert stage.group.TYPE == "classic"
    assert stage.state == ("Stable" if is_settled else "PreparingRebalance")


def test_a_group_too_big_for_the_other_kind_stays_as_it_is():
    stage = ConsumerStage({"group.max.size": 1})
    new = Consumer(stage, "new").poll()
    stage.converge(ClassicConsumer(stage), ClassicConsumer(stage), new)
    new.leave()
    assert stage.group.TYPE == "consumer"

    stage = ConsumerStage({"group.consumer.max.size": 1})
    stage.assemble("a", "b")
    assert refusal(Consumer(stage, "new", instance_id="a").poll) == ErrorCode.GROUP_ID_NOT_FOUND


def test_a_group_too_big_for_one_record_is_not_downgraded_and_its_leaver_still_goes():
    stage, topics = ConsumerStage(), [letter * 30_000 for letter in "abcde"]
    new = Consumer(stage, "new").poll()
    for _ in range(7):
        ClassicConsumer(stage, topics=topics).join()

    new.leave()

    assert (stage.group.TYPE, len(stage.members)) == ("consumer", 7)


@pytest.mark.parametrize("omission", ["join", "sync"])
def test_a_classic_member_that_heartbeats_but_skips_a_step_is_removed(omission):
    stage = ConsumerStage()
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new").poll()
    old.heartbeat()
    if omission == "sync":
        stage.converge(old, new)
        old.join()

    for _ in range(REBALANCE_MS // 5000):
        old.heartbeat()
        new.poll()
        stage.pass_time(5000)

    assert stage.members == ["new"]


def test_a_classic_member_has_its_own_session_time_out_after_a_restart_too():
    stage = ConsumerStage()
    mixed_group(stage)

    stage.crash()
    stage.pass_time(SESSION_MS)

    assert stage.members == ["new"]


def test_an_empty_groups_offsets_pass_to_the_other_kind_and_back_through_restarts():
    stage = ConsumerStage()
    stage.commit(5)
    Consumer(stage, "new").poll().leave()
    stage.crash()
    assert (stage.group.TYPE, stage.offset()) == ("consumer", 5)

    ClassicConsumer(stage).join()
    stage.crash()

    assert (stage.group.TYPE, stage.offset()) == ("classic", 5)


def test_a_classic_member_takes_over_a_streams_group_only_once_it_is_empty():
    stage = StreamsStage()
    (thread,) = stage.start("a1")
    assert code_of(stage.join()) == ErrorCode.INCONSISTENT_GROUP_PROTOCOL

    thread.leave()

    assert code_of(stage.join()) == ErrorCode.NONE
    stage.crash()
    assert stage.group.TYPE == "classic"


def test_a_downgrade_in_mid_move_and_an_upgrade_give_no_partition_two_owners():
    stage = ConsumerStage()
    old, new = ClassicConsumer(stage).found_group(), Consumer(stage, "new").poll()
    new.leave()  # The old member has yet to hear that half of its partitions were to move.

    stage.crash()
    newer = Consumer(stage, "newer").poll()

    assert (indexes(old), indexes(newer)) == ([0, 1, 2, 3], [])


def classic_only_group():
    stage = ConsumerStage({POLICY: "upgrade"})
    return stage, *mixed_group(stage)


def test_classic_members_left_in_a_consumer_group_get_the_leavers_partitions():
    stage, old, new = classic_only_group()

    new.leave()
    stage.converge(old)

    assert (stage.group.TYPE, indexes(old)) == ("consumer", [0, 1, 2, 3])


def test_classic_members_left_in_a_consumer_group_get_new_partitions():
    stage, old, new = classic_only_group()
    new.leave()
    old.join().sync()

    stage.grow("orders", 5)
    stage.converge(old)

    assert indexes(old) == [0, 1, 2, 3, 4]
