"""What Kafka cannot be asked in a test: long timers, restarts, failed writes and our own limits."""

import pytest

from tests.coordinator.groups.streams.stage import (
    COUNTING,
    REBALANCE_MS,
    SESSION_MS,
    StreamsStage,
    Thread,
    statuses,
)
from wirebroker.config.settings import SettingError, Settings
from wirebroker.coordinator.groups.streams.configured_topology import MAX_INPUT_PARTITIONS
from wirebroker.coordinator.groups.streams.statuses import StatusCode
from wirebroker.coordinator.groups.streams.topology import MAX_SUBTOPOLOGIES, MAX_TOPIC_REFERENCES
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import streams_group_heartbeat as wire

SWEEP_MS = 600_000


def refused(code):
    return pytest.raises(ApiError, match=code)


def test_a_silent_members_tasks_go_to_the_others():
    stage = StreamsStage()
    talker, _ = stage.start("a", "b")
    stage.pass_time(SESSION_MS - 1)
    talker.beat()
    assert stage.members == ["a", "b"]

    stage.pass_time(1)

    stage.converge(talker)
    assert (stage.members, len(talker.owned.active)) == (["a"], 4)


def test_after_a_restart_a_member_has_its_groups_whole_session():
    stage = StreamsStage()
    stage.configure("session.timeout.ms", 60_000)
    stage.start("a")
    stage.pass_time(59_000)

    stage.crash()

    stage.pass_time(59_999)
    assert stage.state == "Stable"
    stage.pass_time(1)
    assert stage.state == "Empty"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_member_that_keeps_what_it_must_give_up_is_removed(restarts):
    stage = StreamsStage()
    (stubborn,) = stage.start("a")
    Thread(stage, "b").join()
    stubborn.beat()
    if restarts:
        stage.crash()
    stage.pass_time(REBALANCE_MS - 1)
    stubborn.beat(lets_go=False)

    stage.pass_time(1)

    assert stage.members == ["b"]


def test_a_member_that_gives_tasks_up_in_time_stays():
    stage = StreamsStage()
    stage.start("a", "b")
    stage.pass_time(2 * REBALANCE_MS)
    assert stage.members == ["a", "b"]


def test_a_static_members_tasks_wait_for_it_until_its_session_ends():
    stage = StreamsStage()
    static, other = Thread(stage, "a", instance_id="one"), Thread(stage, "b")
    static.join()
    other.join()
    static.beat()
    static.leave(-2)

    stage.pass_time(SESSION_MS - 1)
    other.beat()
    assert len(other.owned.active) == 2
    stage.pass_time(1)
    other.beat()
    assert len(other.owned.active) == 4


def test_a_static_member_may_not_come_back_under_another_members_id():
    stage = StreamsStage()
    (static := Thread(stage, "a", instance_id="one")).join()
    Thread(stage, "b").join()
    static.leave(-2)

    with refused("INVALID_REQUEST"):
        Thread(stage, "b", instance_id="one").join()
    static.join()
    assert sorted(stage.members) == ["a", "b"]


def test_an_assignment_whose_reply_was_lost_is_sent_again():
    stage = StreamsStage()
    stayer, leaver = stage.start("a", "b")
    leaver.leave()
    stayer.beat(hears=False)

    stayer.beat()

    assert len(stayer.owned.active) == 4
    assert stayer.beat().active_tasks is None


def test_an_eviction_that_cannot_be_written_is_tried_again():
    stage = StreamsStage()
    stage.start("a")
    stage.fill_disk()
    stage.pass_time(SESSION_MS)
    assert stage.members == ["a"]

    stage.disk.heal()
    stage.pass_time(1000)

    assert stage.state == "Empty"


def test_a_join_that_cannot_be_written_leaves_nothing_behind():
    stage = StreamsStage({"group.streams.initial.rebalance.delay.ms": 3000})
    (first := Thread(stage, "a")).join()
    first.beat()
    before = stage.member_bytes, stage.describe()
    stage.fill_disk()

    for group_id in ("g", "new"):
        with refused("STORAGE"):
            Thread(stage, "b", group_id=group_id).join(task_offsets=[wire.TaskOffset("1", 0, 7)])

    assert (stage.member_bytes, stage.describe()) == before
    assert list(stage.shard.groups) == ["g"]


def test_assignments_keep_their_interval_unless_the_clock_is_set_back():
    stage = StreamsStage({"group.streams.assignment.interval.ms": 1000})
    Thread(stage, "a").join()
    stage.pass_time(999)
    assert statuses((second := Thread(stage, "b")).join()) == [StatusCode.ASSIGNMENT_DELAYED]
    stage.pass_time(1)
    assert statuses(second.beat()) == []

    stage.clock.now_ms -= 100_000
    assert statuses(Thread(stage, "c").join()) == []


def test_endpoints_are_listed_while_a_source_topic_is_missing():
    stage = StreamsStage()
    (thread := Thread(stage, "a")).join(user_endpoint=wire.Endpoint("a", 1))
    stage.delete_topic("clicks")

    reply = thread.beat()

    assert statuses(reply) == [StatusCode.MISSING_SOURCE_TOPICS]
    assert reply.partitions_by_user_endpoint == [wire.EndpointToPartitions(wire.Endpoint("a", 1))]


def test_offsets_expire_once_the_group_has_stopped_reading_their_topic():
    stage = StreamsStage({"offsets.retention.minutes": 1})
    for topic in ("clicks", "orders"):
        stage.commit(7, topic)
    (thread,) = stage.start("a")
    stage.crash()
    for _ in range(SWEEP_MS // 30_000):
        stage.pass_time(30_000)
        thread.beat()
    assert (stage.offset("clicks"), stage.offset("orders")) == (7, None)

    thread.leave()
    stage.pass_time(SWEEP_MS)

    assert (stage.offset("clicks"), stage.shard.groups, stage.member_bytes) == (None, {}, 0)


@pytest.mark.parametrize(
    ("settings", "limits"), [({"group.streams.max.size": 2}, {}), ({}, {"group_size": 2})]
)
def test_a_full_group_takes_back_its_members_and_no_others(settings, limits):
    stage = StreamsStage(settings, **limits)
    first, _ = stage.start("a", "b")
    with refused("GROUP_MAX_SIZE_REACHED"):
        Thread(stage, "c").join()
    assert first.join().member_epoch == stage.group.epoch


def test_a_full_shard_takes_no_new_group():
    stage = StreamsStage(groups=1)
    stage.start("a")
    with refused("POLICY_VIOLATION"):
        Thread(stage, "a", group_id="other").join()


@pytest.mark.parametrize(
    "bulk",
    [
        {"client_tags": [wire.KeyValue(str(n), "x" * 100) for n in range(100)]},
        {"task_offsets": [wire.TaskOffset("0", n, 0) for n in range(1000)]},
        {"task_end_offsets": [wire.TaskOffset("0", n, 0) for n in range(1000)]},
    ],
)
def test_what_members_say_of_themselves_is_bounded(bulk):
    stage = StreamsStage(member_bytes=100_000)
    (thread,) = stage.start("a")
    with refused("GROUP_MAX_SIZE_REACHED"):
        thread.beat(**bulk)
    stage.converge(thread)


def test_tasks_count_against_the_shards_memory():
    stage = StreamsStage(partitions=1000, member_bytes=100_000)
    with refused("GROUP_MAX_SIZE_REACHED"):
        Thread(stage, "a").join()


def _joining(groups):
    return [wire.Subtopology("0", ["clicks"], copartition_groups=groups)]


def _too_wide():
    wide = wire.TopicInfo("wide", MAX_INPUT_PARTITIONS)
    return [*COUNTING.subtopologies, wire.Subtopology("2", repartition_source_topics=[wide])]


@pytest.mark.parametrize(
    ("subtopologies", "limit"),
    [
        ([wire.Subtopology(str(n), ["clicks"]) for n in range(1001)], MAX_SUBTOPOLOGIES),
        ([wire.Subtopology("0", ["clicks"] * 10_001)], MAX_TOPIC_REFERENCES),
        (_joining([wire.CopartitionGroup()] * 10_000), MAX_TOPIC_REFERENCES),
        (_joining([wire.CopartitionGroup([0] * 10_000)]), MAX_TOPIC_REFERENCES),
        (_too_wide(), MAX_INPUT_PARTITIONS),
    ],
)
def test_a_topology_past_a_limit_is_told_which(subtopologies, limit):
    stage = StreamsStage()
    with refused(f"STREAMS_INVALID_TOPOLOGY.* {limit}\\b"):
        Thread(stage, "a").join(topology=wire.Topology(0, subtopologies))
    assert not stage.shard.groups


def test_a_broker_will_not_start_with_an_assignor_that_it_lacks():
    with pytest.raises(SettingError, match=r"com\.example\.Mine.*group\.streams\.assignors"):
        Settings({"group.streams.assignors": "sticky,com.example.Mine"})


def test_an_assignment_too_large_to_store_is_delayed_until_it_fits(caplog):
    stage = StreamsStage()
    stage.limit_batches(2000)
    stateless = wire.Topology(0, [wire.Subtopology("0", ["clicks"])])
    thread = Thread(stage, "a")
    thread.join(topology=stateless)

    stage.widen("clicks", 200)
    for _ in range(3):
        assert statuses(thread.beat()) == [StatusCode.ASSIGNMENT_DELAYED]
    assert (len(thread.owned.active), caplog.text.count("keeps its target assignment")) == (2, 1)

    stage.limit_batches(4000)
    stage.converge(thread)
    assert len(thread.owned.active) == 200


@pytest.mark.parametrize("cause", ["UNKNOWN_MEMBER_ID", "KAFKA_STORAGE_ERROR"])
def test_a_refused_request_to_stop_an_empty_group_does_not_stop_its_next_run(cause):
    stage = StreamsStage()
    (thread,) = stage.start("a")
    thread.leave()
    ask = thread.leave
    if cause == "KAFKA_STORAGE_ERROR":
        stage.fill_disk()
        ask = thread.join
    with refused(cause):
        ask(shutdown_application=True)
    stage.disk.fault = None

    assert statuses(Thread(stage, "b").join()) == []
