"""What must not get stuck, pile up or go unsaid."""

import pytest
import trio

from tests.support.simulator.scene import MIN_ISR_2, A, B, D, records, schedule
from wirebroker.controller.elections import ElectionType
from wirebroker.protocol.messages import fetch


@schedule()
@pytest.mark.parametrize("is_automatic", [True, False])
async def test_an_unclean_election_of_the_new_replica_ends_a_reassignment(scene, is_automatic):
    await scene.create([A], MIN_ISR_2)
    await scene.cluster.stop(A)
    assert await scene.reassign([B]) == 0

    if is_automatic:
        await scene.configure("unclean.leader.election.enable", "true")
    else:
        assert await scene.elect(ElectionType.UNCLEAN) == 0

    await scene.until_led_by(B)
    assert (scene.state().replicas, scene.state().is_reassigning) == ((B,), False)
    await scene.write(b"taken")


@schedule()
async def test_acks_1_waits_for_the_leaders_sync_and_not_for_followers(scene):
    await scene.create([A, B], MIN_ISR_2 | {"flush.messages": 1})
    await scene.write(b"on both")
    await scene.cluster.stop(B)

    assert (await scene.send(records(b"on A"), acks=1)).error_code == 0
    assert (scene.replica(A).log.synced_offset, scene.replica(A).high_watermark) == (2, 1)


@schedule({"max.incremental.fetch.session.cache.slots": 3})
async def test_a_follower_keeps_to_one_session_however_often_it_gains_a_partition(scene):
    await scene.create([A, B])
    await scene.write(b"x")
    for number in range(10):
        await scene.create([A, B], topic=f"t{number}")
        await trio.sleep(0.05)
    await trio.sleep(2)

    last = scene.requests(fetch.Request, B, A)[-1].request
    assert last.session_epoch > 0
    assert not last.topics


@schedule()
async def test_a_broker_that_cannot_reach_the_controller_says_so_once(scene):
    await scene.create([B])
    await scene.write(b"x")
    await scene.cluster.stop(A)
    scene.network.cut(A, D)
    scene.cluster.launch(A)
    await trio.sleep(60)

    assert sum("Cannot reach the controller" in text for *_, text in scene.cluster.journal) == 1
    scene.network.mend(A, D)
    await scene.until(lambda: scene.cluster.is_ready(A))


@schedule()
async def test_the_controllers_address_is_not_blamed_while_the_registry_is_away(scene):
    await scene.create([B])
    await scene.write(b"x")
    scene.cluster.registry.go_down()
    await trio.sleep(60)

    assert not any("advertised.listeners" in text for *_, text in scene.cluster.journal)
    scene.cluster.heal()
