"""A write that fails, or is not yet committed, and a shard that moves away."""

from contextlib import suppress
from random import Random

import pytest

from tests.coordinator.stage import SESSION_MS, Stage, code_of, is_waiting
from wirebroker.protocol.errors import ApiError, ErrorCode


@pytest.mark.parametrize("cause", [ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.MESSAGE_TOO_LARGE])
def test_an_assignment_that_cannot_be_stored_is_given_to_nobody(cause):
    stage = Stage()
    leader, follower = stage.assemble(None, None)
    waiting, share = stage.sync(follower), bytes(2_000_000)
    if cause == ErrorCode.KAFKA_STORAGE_ERROR:
        stage.fill_disk()
        share = b"small"
    with pytest.raises(ApiError, match=cause.name):
        stage.sync(leader, {follower: share})
    assert (code_of(waiting), stage.state) == (cause, "PreparingRebalance")

    stage.disk.heal()
    stage.join(leader)
    stage.join(follower)
    stage.sync(leader, {follower: b"second try"})
    assert stage.sync(follower).result().assignment == b"second try"


def test_a_static_member_is_not_fenced_by_a_successor_that_cannot_be_stored():
    stage = Stage()
    (old,) = stage.settle("a")
    stage.fill_disk()
    with pytest.raises(ApiError, match="STORAGE"):
        stage.join("", "a")
    assert stage.heartbeat(old, "a") == ErrorCode.NONE


def test_a_commit_that_cannot_be_stored_changes_nothing():
    stage = Stage()
    stage.commit(1)
    stage.fill_disk()
    with pytest.raises(ApiError, match="STORAGE"):
        stage.commit(2)
    assert stage.offset() == 1


def test_a_sweep_that_cannot_write_is_tried_again():
    stage = Stage()
    stage.commit(1, indexes=range(200))
    stage.fill_disk()
    stage.delete_topic("orders")
    stage.pass_time(30_000)
    assert (stage.offset(), stage.shard.offsets.count) == (None, 200)
    stage.disk.heal()
    stage.pass_time(10_000)
    assert stage.shard.offsets.count == 0


def test_no_member_learns_its_assignment_before_the_replicas_have_it():
    stage = Stage()
    leader, early, late = stage.assemble(None, None, None)
    replica, alone = stage.replica, stage.replica.state
    replica.update(alone._replace(replicas=(1, 2), isr=(1, 2)), replica.log.settings)
    answers = [stage.sync(early), stage.sync(leader), stage.sync(late)]
    assert all(map(is_waiting, answers))
    replica.update(alone, replica.log.settings)
    assert [code_of(answer) for answer in answers] == [ErrorCode.NONE] * 3


def test_a_shard_that_moves_away_refuses_those_who_wait():
    stage = Stage()
    stage.settle(None)
    answer, wakings = stage.join(), []
    with answer.is_ready.watch(lambda: wakings.append(code_of(answer))):
        stage.hosted.stop()
    assert wakings == [ErrorCode.NOT_COORDINATOR]


@pytest.mark.parametrize("seed", range(30))
def test_whatever_happens_every_request_is_answered_and_nothing_is_left_behind(seed):
    random = Random(seed)
    settings = {
        "group.initial.rebalance.delay.ms": random.choice([0, 3000]),
        "group.max.size": random.choice([2, 100]),
        "offsets.retention.minutes": 1,
    }
    stage, answers = Stage(settings, member_bytes=10_000), []
    stage.commit(0)

    def someone():
        roster = stage.group.members
        return random.choice([*stage.members, *roster.pending, ""])

    def join():
        names = random.sample(["range", "sticky", "other"], random.randint(1, 3))
        answer = stage.join(
            someone(),
            random.choice([None, None, "a", "b"]),
            protocols=dict.fromkeys(names, b""),
            rebalance_ms=random.choice([0, 5000, 20_000]),
            two_steps=random.random() < 0.3,
        )
        answers.append(answer)

    moves = {
        join: 30,
        lambda: answers.append(stage.sync(someone())): 20,
        lambda: stage.heartbeat(someone()): 5,
        lambda: stage.leave(someone()): 3,
        lambda: stage.pass_time(random.randrange(SESSION_MS // 2)): 8,
        stage.fill_disk: 2,
        stage.disk.heal: 5,
        lambda: (stage.disk.heal(), stage.crash()): 1,
    }
    for move in random.choices(list(moves), list(moves.values()), k=400):
        with suppress(ApiError):
            move()
    assert any(not is_waiting(answer) and code_of(answer) == ErrorCode.NONE for answer in answers)

    stage.disk.heal()
    capacity = stage.group.context.capacity
    stage.pass_time(2_000_000)
    assert not any(map(is_waiting, answers))
    assert (stage.shard.groups, capacity.member_bytes) == ({}, 0)
