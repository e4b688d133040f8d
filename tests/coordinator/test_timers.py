"""Each timer of a classic group, to the millisecond."""

from tests.coordinator.stage import REBALANCE_MS, SESSION_MS, Stage, code_of, is_waiting
from wirebroker.protocol.errors import ErrorCode

LONG_MS = 1_000_000


def test_a_session_runs_from_the_last_heartbeat_or_commit():
    stage = Stage()
    (member,) = stage.settle(None)
    stage.pass_time(SESSION_MS - 1)
    stage.heartbeat(member)
    stage.pass_time(SESSION_MS - 1)
    stage.commit(1, by=member)
    stage.pass_time(SESSION_MS - 1)
    assert stage.members == [member]
    stage.pass_time(1)
    assert (stage.state, stage.members, stage.group.generation) == ("Empty", [], 2)


def test_a_round_ends_at_the_longest_rebalance_timeout_without_those_who_missed_it():
    stage = Stage()
    stage.settle(None, session_ms=LONG_MS)
    newcomer = stage.join(rebalance_ms=5)
    stage.pass_time(REBALANCE_MS - 1)
    assert is_waiting(newcomer)
    stage.pass_time(1)
    assert stage.members == [newcomer.result().leader] == [newcomer.result().member_id]


def test_a_static_leader_that_misses_a_round_keeps_its_place_but_not_the_lead():
    stage = Stage()
    (absent,) = stage.settle("a", session_ms=LONG_MS)
    newcomer = stage.join()
    stage.pass_time(REBALANCE_MS)
    reply = newcomer.result()
    assert reply.leader == reply.member_id
    assert [member.member_id for member in reply.members] == [absent, reply.member_id]


def test_a_round_that_nobody_joins_lasts_until_the_static_sessions_end():
    stage = Stage()
    _, leaver = stage.settle("a", "b", rebalance_ms=0)
    stage.leave(leaver)
    stage.pass_time(SESSION_MS - 1)
    assert stage.state == "PreparingRebalance"
    stage.pass_time(1)
    assert stage.state == "Empty"


def test_a_first_join_waits_five_minutes_at_most_and_a_later_one_for_the_whole_round():
    stage = Stage()
    _, known = stage.settle(None, None, session_ms=LONG_MS, rebalance_ms=LONG_MS)
    first, later = stage.join(), stage.join(known)
    stage.pass_time(300_000 - 1)
    assert is_waiting(first)
    stage.pass_time(1)
    assert code_of(first) == ErrorCode.UNKNOWN_MEMBER_ID
    assert is_waiting(later)


def test_a_leader_that_heartbeats_but_never_assigns_is_removed():
    stage = Stage()
    leader, follower = stage.assemble(None, None, rebalance_ms=SESSION_MS + 5)
    sync = stage.sync(follower)
    stage.pass_time(SESSION_MS - 1)
    stage.heartbeat(leader)
    stage.pass_time(5)
    assert is_waiting(sync)
    stage.pass_time(1)
    assert (code_of(sync), stage.members) == (ErrorCode.REBALANCE_IN_PROGRESS, [follower])
    stage.pass_time(SESSION_MS)  # Its session, which had run out while it waited, runs again.
    assert stage.state == "Empty"


def test_a_follower_that_never_fetches_its_assignment_is_removed():
    stage = Stage()
    leader, _ = stage.assemble(None, None, session_ms=LONG_MS)
    stage.sync(leader)
    stage.pass_time(REBALANCE_MS - 1)
    assert stage.state == "Stable"
    stage.pass_time(1)
    assert (stage.state, stage.members) == ("PreparingRebalance", [leader])


def test_a_promised_id_holds_a_round_open_until_it_lapses():
    stage = Stage()
    (leader,) = stage.settle(None)
    stage.join(two_steps=True, session_ms=500)
    rejoin = stage.join(leader)
    stage.pass_time(499)
    assert is_waiting(rejoin)
    stage.pass_time(1)
    assert rejoin.result().generation_id == 2


def test_the_initial_delay_is_renewed_by_newcomers_up_to_the_rebalance_timeout():
    stage = Stage({"group.initial.rebalance.delay.ms": 3000})
    first = stage.join(rebalance_ms=7000)
    for pause_ms in (2999, 3000, 1000):
        stage.join()
        stage.pass_time(pause_ms)
        assert is_waiting(first)
    stage.pass_time(1)
    assert (first.result().generation_id, len(first.result().members)) == (1, 4)


def test_the_initial_delay_passes_once_for_a_lone_member_and_not_in_later_rounds():
    stage = Stage({"group.initial.rebalance.delay.ms": 3000})
    first = stage.join()
    stage.pass_time(2999)
    assert is_waiting(first)
    stage.pass_time(1)
    second = stage.join()
    stage.join(first.result().member_id)
    assert second.result().generation_id == 2


def test_after_a_crash_members_keep_their_assignment_and_get_a_whole_session():
    stage = Stage()
    silent, alive = stage.settle("a", None)
    stage.pass_time(SESSION_MS - 1)
    stage.crash()
    stage.pass_time(SESSION_MS - 1)
    assert (stage.heartbeat(alive), stage.group.members.leader.id) == (ErrorCode.NONE, silent)
    assert stage.sync(alive).result().assignment == alive.encode()
    stage.pass_time(1)
    assert (stage.state, stage.members) == ("PreparingRebalance", [alive])


def test_a_replaced_static_member_stays_fenced_after_a_crash():
    stage = Stage()
    (old,) = stage.settle("a")
    new = stage.join("", "a").result().member_id
    stage.crash()
    assert stage.heartbeat(old, "a") == ErrorCode.FENCED_INSTANCE_ID
    assert stage.heartbeat(new, "a") == ErrorCode.NONE
