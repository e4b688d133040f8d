"""Members, their assignments, and what the group coordinator keeps of them."""

from collections import Counter
from random import Random

import pytest

from tests.coordinator.stage import Stage
from wirebroker.coordinator.groups.share.assignor import assign, partitions_in
from wirebroker.metadata.image import PartitionState, TopicRemoved
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import share_group_heartbeat as wire

SESSION_MS = 45_000


def stage_with_partitions(settings=None, **limits):
    stage = Stage(settings, **limits)
    stage.change_metadata(*(PartitionState("orders", n, (1,), ("",), (1,), 1) for n in range(2)))
    return stage


def beat(stage, member_id, epoch=0, group_id="g"):
    """With the steps that the driver takes when the share coordinators agree."""
    shares, apply = stage.shard.shares, stage.hosted.apply
    request = wire.Request(group_id, member_id, epoch, None, None if epoch else ["orders"])
    response, needs_state = apply(shares.heartbeat(request, "client", "/127.0.0.1"))
    if needs_state:
        plan = apply(shares.plan_initialization(group_id))
        apply(shares.complete_initialization(group_id, plan.offsets, is_fenced=False))
    return response


def assigned_in(response):
    return [n for topic in response.assignment.topic_partitions for n in topic.partitions]


def test_the_first_assignment_does_not_wait_for_the_interval_but_the_next_does():
    stage = stage_with_partitions()
    first = beat(stage, "a", beat(stage, "a").member_epoch)
    assert assigned_in(first) == [0, 1]
    second = beat(stage, "b")
    assert assigned_in(second) == []
    stage.pass_time(1000)
    assert assigned_in(beat(stage, "b", second.member_epoch)) == [1]
    assert assigned_in(beat(stage, "a", first.member_epoch)) == [0]


def test_a_member_whose_reply_was_lost_is_told_again():
    stage = stage_with_partitions()
    epoch = beat(stage, "a").member_epoch
    beat(stage, "a", epoch)
    assert assigned_in(beat(stage, "a", epoch)) == [0, 1]


def test_a_group_survives_a_crash_and_then_its_silent_member_lapses():
    stage = stage_with_partitions()
    epoch = beat(stage, "a", beat(stage, "a").member_epoch).member_epoch
    beat(stage, "b")
    described = stage.shard.shares.describe("g")
    stage.crash()
    assert stage.shard.shares.describe("g") == described
    stage.pass_time(SESSION_MS - 1)
    beat(stage, "a", epoch)
    stage.pass_time(1)
    assert list(stage.group.members) == ["a"]


def test_a_deleted_topic_leaves_the_ledger_even_while_the_coordinator_is_away():
    stage = stage_with_partitions()
    beat(stage, "a")
    assert stage.shard.shares.has_state("g")
    stage.crash(TopicRemoved("orders"))
    stage.pass_time(0)
    assert not stage.shard.shares.has_state("g")


@pytest.mark.parametrize(
    ("settings", "limits", "group_id", "code"),
    [
        ({"group.share.max.size": 1}, {}, "g", "GROUP_MAX_SIZE_REACHED"),
        ({}, {"member_bytes": 2000}, "g", "GROUP_MAX_SIZE_REACHED"),
        ({}, {"groups": 1}, "other", "POLICY_VIOLATION"),
    ],
)
def test_growth_past_a_limit_is_refused_until_there_is_room(settings, limits, group_id, code):
    stage = stage_with_partitions(settings, **limits)
    beat(stage, "a")
    with pytest.raises(ApiError, match=code):
        beat(stage, "b", group_id=group_id)
    beat(stage, "a", -1)
    stage.hosted.apply(stage.shard.delete_group("g"))
    assert beat(stage, "b", group_id=group_id).member_epoch > 0


@pytest.mark.parametrize("seed", range(5))
def test_assignments_are_complete_even_and_sticky(seed):
    random, before = Random(seed), {}
    for _ in range(40):
        members = sorted(random.sample("abcdefghijklmnop", random.randint(1, 12)))
        partitions = {topic: range(random.randint(1, 6)) for topic in (b"x", b"y")}
        subscribers = dict.fromkeys(partitions, members)

        before = assign(partitions, subscribers, {each: before.get(each, {}) for each in members})

        hands = [partitions_in(each) for each in before.values()]
        sharing = -(-len(members) // len(partitions_in(partitions)))
        takers = Counter(place for hand in hands for place in hand)
        assert takers == dict.fromkeys(partitions_in(partitions), sharing)
        assert min(map(len, hands)) >= max(1, max(map(len, hands)) - 1)
        assert assign(partitions, subscribers, before) == before


def test_a_member_gets_only_what_it_subscribes_to():
    subscribers = {b"x": ["a", "b"], b"y": ["b"]}
    assigned = assign({b"x": [0], b"y": [0, 1]}, subscribers, {"a": {b"y": [0]}, "b": {}, "c": {}})
    assert assigned == {"a": {b"x": [0]}, "b": {b"x": [0], b"y": [0, 1]}, "c": {}}


def grow(stage, count):
    stage.change_metadata(
        *(PartitionState("orders", n, (1,), ("",), (1,), 1) for n in range(count))
    )


def test_a_new_partition_is_read_from_its_start_even_if_the_first_attempt_failed():
    stage = stage_with_partitions()
    beat(stage, "a")
    grow(stage, 3)

    plans = [stage.hosted.apply(stage.shard.shares.plan_initialization("g")) for _ in range(2)]

    assert [list(plan.offsets.values()) for plan in plans] == [[0], [0]]


def test_an_assignment_too_large_to_store_leaves_the_last_one_until_it_fits(caplog):
    stage = stage_with_partitions({"group.share.assignment.interval.ms": 0})
    stage.limit_batches(1500)
    beat(stage, "a")
    assert assigned_in(beat(stage, "a")) == [0, 1]

    grow(stage, 200)
    for _ in range(4):
        assert assigned_in(beat(stage, "a")) == [0, 1]
    assert caplog.text.count("keeps its target assignment") == 1

    stage.limit_batches(4000)
    assert len(assigned_in(beat(stage, "a"))) == 200


@pytest.mark.parametrize("crashes", [False, True])
def test_an_idle_groups_partitions_take_room_until_it_is_deleted(crashes):
    stage = stage_with_partitions(assigned=7)
    beat(stage, "a")
    assert assigned_in(beat(stage, "a")) == [0, 1]
    if crashes:
        stage.crash()
    with pytest.raises(ApiError, match="GROUP_MAX_SIZE_REACHED"):
        beat(stage, "b", group_id="h")

    beat(stage, "a", -1)
    beat(stage, "b", group_id="h")
    assert assigned_in(beat(stage, "b", group_id="h")) == []

    stage.hosted.apply(stage.shard.delete_group("g"))
    assert assigned_in(beat(stage, "b", group_id="h")) == [0, 1]
