"""Who leads after a leader has gone, and what that may cost."""

import pytest
import trio

from tests.support.simulator.scene import MIN_ISR_2, TOPIC, A, B, C, D, records, schedule
from wirebroker.controller.elections import ElectionType
from wirebroker.metadata.image import NO_LEADER
from wirebroker.protocol.errors import ErrorCode

UNCLEAN = "unclean.leader.election.enable"


async def leave_only_a_stale_replica(scene, topic_configs=None):
    """A is cut off, alive, with a committed record that B lacks."""
    await scene.create([A, B], topic_configs)
    await scene.write(b"on both")
    scene.network.cut(A, B)
    await scene.write(b"only on A")
    assert scene.isr() == {A}
    scene.cluster.isolate(A)
    await scene.until(lambda: scene.state().leader != A)


def logged(scene, words):
    return sum(words in text for *_, text in scene.cluster.journal)


async def check_that_b_sets_the_history(scene):
    await scene.until_led_by(B)
    assert (
        logged(scene, f"Unclean leader election, so committed records may be lost: {TOPIC}-0") == 1
    )
    scene.ledger.forfeit(TOPIC, [1])
    await scene.write(b"in its place")
    being_sent = scene.replica(A).log.segments[0].file
    old_bytes = being_sent.read_at(0, being_sent.size())
    scene.cluster.heal()
    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"on both", b"in its place"]
    assert being_sent.read_at(0, being_sent.size()) == old_bytes


@schedule()
async def test_last_one_standing_gives_way_after_losing_its_tail(scene):
    cluster = scene.cluster
    await scene.create([A, C, B], MIN_ISR_2)
    await scene.write(b"on all")
    await cluster.stop(C)
    await scene.write(b"on A and B")
    await cluster.stop(B)
    await scene.write(b"only on A", acks=1)
    assert (scene.isr(), scene.state().elr) == ({A}, (B,))
    assert await scene.values(A) == [b"on all", b"on A and B"]

    await scene.lose_unsynced_tail(A)
    await cluster.start(A, C)
    assert scene.replica(A).log.end_offset == 0
    await scene.stays(lambda: scene.state().leader == NO_LEADER, for_s=2)
    assert (scene.state().elr, scene.state().last_known_elr) == ((B,), (A,))

    await cluster.start(B)
    await scene.until_led_by(B)
    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"on all", b"on A and B"]


@schedule()
async def test_last_one_standing_is_followed_at_once_by_a_live_eligible_replica(scene):
    await scene.create([A, B], MIN_ISR_2)
    await scene.write(b"on both")
    scene.network.cut(A, B)
    await scene.write(b"only on A", acks=1)
    await scene.until_isr(A)

    await scene.lose_unsynced_tail(A)

    await scene.until_led_by(B)
    assert scene.replica(B).log.end_offset == 1


@pytest.mark.parametrize("longest", [A, B])
@schedule()
async def test_when_every_eligible_replica_has_crashed_the_longest_log_leads(scene, longest):
    shortest = A + B - longest
    await scene.create([A, B], MIN_ISR_2)
    await scene.write(b"first")
    first_bytes = scene.replica(shortest).log.segments[0].size
    await scene.write(b"second")
    await scene.cluster.crash(longest)
    await scene.lose_unsynced_tail(shortest, first_bytes)

    await scene.cluster.start(shortest)
    assert scene.replica(shortest).log.end_offset == 1
    await scene.stays(lambda: scene.state().leader == NO_LEADER, for_s=2)
    await scene.cluster.start(longest)

    await scene.until(scene.is_level)
    assert scene.state().leader == longest
    assert not logged(scene, "Unclean leader election")


@schedule()
async def test_without_unclean_elections_a_partition_waits_for_its_last_leader(scene):
    await leave_only_a_stale_replica(scene)

    await scene.stays(lambda: scene.state().leader == NO_LEADER, for_s=10)
    refused = await scene.send(records(b"refused"), to=B)
    assert refused.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER

    scene.cluster.heal()
    await scene.until_led_by(A)
    await scene.until(scene.is_level)
    assert await scene.values(B) == [b"on both", b"only on A"]
    for news in (f"Without a leader: {TOPIC}-0", f"Broker {A} now leads"):
        assert logged(scene, news) == 1
    assert logged(scene, f"Broker {A} has rejoined") == logged(scene, f"Broker {A} has no session")
    assert not logged(scene, "Unclean leader election")


@schedule()
async def test_with_unclean_elections_a_stale_replica_leads(scene):
    await leave_only_a_stale_replica(scene, {UNCLEAN: "true"})

    await check_that_b_sets_the_history(scene)


@schedule()
async def test_switching_unclean_elections_on_ends_the_wait(scene):
    await leave_only_a_stale_replica(scene)
    assert scene.state().leader == NO_LEADER

    await scene.configure(UNCLEAN, "true")

    await check_that_b_sets_the_history(scene)


@schedule()
async def test_an_operator_can_elect_a_stale_replica(scene):
    await leave_only_a_stale_replica(scene)
    assert scene.state().leader == NO_LEADER
    assert await scene.elect(ElectionType.PREFERRED) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE

    assert await scene.elect(ElectionType.UNCLEAN) == 0

    assert await scene.elect(ElectionType.UNCLEAN) == ErrorCode.ELECTION_NOT_NEEDED
    await check_that_b_sets_the_history(scene)


@pytest.mark.parametrize("leader", [A, D], ids=["a plain broker", "the controller"])
@schedule()
async def test_controlled_shutdown_hands_over_before_the_broker_goes(scene, leader):
    await scene.create([leader, B, C], MIN_ISR_2)
    await scene.write(b"before")

    stopping = scene.begin(scene.cluster.stop(leader))
    await scene.until_led_by(B)

    assert scene.isr() == {B, C}
    redirected = await scene.send(records(b"too late"), to=leader)
    assert redirected.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert redirected.current_leader.leader_id == B
    await scene.write(b"during")
    assert not stopping.is_done
    await stopping.outcome()


@schedule()
async def test_controlled_shutdown_does_not_hand_over_to_a_stale_replica(scene):
    await scene.create([A, B])
    scene.network.cut(A, B)
    await scene.write(b"only on A")

    await scene.cluster.stop(A)

    await scene.until(lambda: scene.state().leader != A)
    assert (scene.state().leader, scene.state().elr) == (NO_LEADER, (A,))


@schedule({"auto.leader.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": 1})
async def test_the_preferred_leader_gets_the_lead_back_only_once_it_is_in_sync(scene):
    await scene.create([A, B])
    await scene.cluster.stop(A)
    await scene.write(b"while away")
    scene.network.cut(A, B)
    await scene.cluster.start(A)
    await trio.sleep(3)
    assert scene.state().leader == B

    scene.network.mend(A, B)

    await scene.until(lambda: scene.state().leader == A, within_s=2)
