"""Replicas clean on their own, so one may purge a tombstone or a marker that another needs."""

import pytest
import trio

from tests.simulation.schedules.test_cleaning import COMPACTED, FORGETFUL, have_it_cleaned
from tests.support.simulator.ledger import ABORT, COMMIT, latest_by_key
from tests.support.simulator.scene import A, B, C, D, fetched, schedule
from tests.support.simulator.transacting import Transactor
from tests.support.simulator.watcher import stored_entries
from wirebroker.controller.elections import ElectionType
from wirebroker.protocol.messages import fetch

ONLY_A_CLEANS = FORGETFUL | {
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.enable": lambda node_id: str(node_id == A).lower(),
    "replica.fetch.max.bytes": 1,  # One batch at a time.
}
ENDINGS = pytest.mark.parametrize("ending", ["tombstone", COMMIT, ABORT])


async def write_first_record(scene, ending):
    """At offset 0. Returns what writes its tombstone or its marker."""
    if ending == "tombstone":
        await scene.write(b"deleted", key=b"key")
        return lambda: scene.write(None, key=b"key")
    producer = await Transactor.coordinated_on(scene, [A, D])
    await producer.write(b"in the transaction", key=b"filler")
    return lambda: producer.end(ending)


async def purge_on_a(scene):
    await have_it_cleaned(scene, times=6)
    assert min(stored_entries(scene.replica(A))) > 1


async def check_settled_on(scene, node_id):
    """A transaction that had lost its marker would keep the replicas from being level."""
    await scene.until(scene.is_level, within_s=20)
    await scene.move_lead(node_id)
    assert list(latest_by_key(await scene.entries(node_id))) == [b"filler"]


async def raise_the_epoch_inside_a_gap(scene):
    await scene.cluster.stop(A)
    await scene.cluster.start(A)
    await have_it_cleaned(scene)


async def hand_over_to_a_copy(scene):
    assert await scene.reassign([C, B]) == 0
    await scene.until_led_by(C)


@ENDINGS
@schedule(ONLY_A_CLEANS)
async def test_a_follower_is_not_cut_where_an_epoch_began_inside_a_gap(scene, ending):
    await scene.create([A, B], COMPACTED)
    await (await write_first_record(scene, ending))()
    await purge_on_a(scene)
    held = stored_entries(scene.replica(B))
    await scene.cluster.stop(B)
    await raise_the_epoch_inside_a_gap(scene)
    await hand_over_to_a_copy(scene)

    await scene.cluster.start(B)

    await check_settled_on(scene, B)
    assert stored_entries(scene.replica(B)).items() >= held.items()


@schedule(ONLY_A_CLEANS)
async def test_a_follower_loses_exactly_its_diverged_records_inside_a_gap(scene):
    await scene.create([B, A], COMPACTED)
    await scene.write(b"first", b"second", key=b"filler")
    committed = stored_entries(scene.replica(B))
    trap = scene.network.hold(fetch.Request, target=B, replies=True)
    await scene.write(b"never committed", key=b"diverged", acks=1)
    await scene.cluster.stop(B, hand_over=False)
    trap.drop()
    await scene.until_led_by(A)
    await have_it_cleaned(scene)
    assert min(stored_entries(scene.replica(A))) > 2
    await hand_over_to_a_copy(scene)

    await scene.cluster.start(B)

    await check_settled_on(scene, B)
    assert stored_entries(scene.replica(B), 0, 3) == committed


@ENDINGS
@schedule(ONLY_A_CLEANS)
async def test_a_follower_that_lost_what_was_then_purged_copies_the_log_again(scene, ending):
    await scene.create([A, B], COMPACTED)
    end_it = await write_first_record(scene, ending)
    await trio.sleep(0.01)  # So that what follows is in later segments.
    await end_it()
    await purge_on_a(scene)
    _, *unsynced = scene.replica(B).log.segments
    assert scene.replica(B).log.synced_offset == 0

    await scene.cluster.crash(B)
    for segment in unsynced:  # As a power cut may.
        scene.cluster.hosts[B].disk.heal()
        scene.cluster.hosts[B].disk.remove(segment.path)
    await scene.cluster.start(B)

    await check_settled_on(scene, B)


def hold_after_the_first_batch(scene, follower, leader):
    return scene.network.hold(
        fetch.Request,
        source=follower,
        target=leader,
        replies=True,
        where=lambda reply: scene.replica(follower).log.end_offset and fetched(reply),
    )


async def hold_c_after_its_first_batch(scene, leader):
    trap = hold_after_the_first_batch(scene, C, leader)
    assert await scene.reassign([A, B, C]) == 0
    await trap.caught()
    return trap


@ENDINGS
@schedule(ONLY_A_CLEANS)
async def test_a_copy_begun_from_an_uncleaned_leader_is_not_finished_from_a_purged_one(
    scene, ending
):
    await scene.create([B, A], COMPACTED)
    await (await write_first_record(scene, ending))()
    await purge_on_a(scene)
    trap = await hold_c_after_its_first_batch(scene, B)
    assert list(stored_entries(scene.replica(C))) == [0]

    assert await scene.elect(ElectionType.PREFERRED) == 0
    await scene.until_led_by(A)
    trap.drop()

    await check_settled_on(scene, C)


@schedule(ONLY_A_CLEANS)
async def test_a_copy_carries_its_sources_purge_offset_through_a_crash(scene):
    await scene.create([A, B], COMPACTED | {"flush.messages": 1})
    await (await write_first_record(scene, "tombstone"))()
    await purge_on_a(scene)
    assert await scene.reassign([A, B, C]) == 0
    await scene.until(scene.is_level)

    await scene.cluster.cut_power(C)
    await scene.cluster.start(C)

    assert [scene.replica(each).log.purge_offset for each in (A, B, C)] == [2, 0, 2]


@schedule(ONLY_A_CLEANS)
async def test_half_a_copy_that_is_elected_uncleanly_leaves_its_followers_in_peace(scene):
    await scene.create([A, B], COMPACTED)
    await scene.write(b"kept", key=b"kept")
    await (await write_first_record(scene, "tombstone"))()
    await have_it_cleaned(scene, times=6)
    trap = await hold_c_after_its_first_batch(scene, A)
    lost = range(1, scene.replica(A).log.end_offset)
    assert scene.replica(C).log.purge_offset == 3
    for each in (B, A):
        await scene.cluster.stop(each)
    trap.drop()

    assert await scene.elect(ElectionType.UNCLEAN) == 0
    scene.ledger.forfeit("t", lost)
    await scene.until_led_by(C)

    assert scene.replica(C).log.purge_offset == 1
    await scene.cluster.start(A, B)


@schedule(ONLY_A_CLEANS)
async def test_half_a_copy_finished_from_an_unclean_leader_survives_an_ordinary_truncation(scene):
    await scene.create([A], COMPACTED)
    await scene.write(b"kept", key=b"kept")
    await have_it_cleaned(scene, times=6)
    await (await write_first_record(scene, "tombstone"))()
    await have_it_cleaned(scene, times=6)
    traps = [hold_after_the_first_batch(scene, each, A) for each in (B, C)]
    assert await scene.reassign([A, B, C]) == 0
    for trap in traps:
        await trap.caught()
    lost = range(1, scene.replica(A).log.end_offset)
    await scene.cluster.stop(A)
    for trap in traps:
        trap.drop()
    assert await scene.elect(ElectionType.UNCLEAN) == 0
    scene.ledger.forfeit("t", lost)
    await scene.until_led_by(B)
    await scene.cluster.start(A)
    await scene.until(scene.is_level)
    await scene.write(b"acknowledged", key=b"later")

    to_a = scene.network.hold(fetch.Request, source=A, target=B, replies=True)
    await scene.write(b"never committed", key=b"tail", acks=1)
    await scene.until(lambda: scene.replica(C).log.end_offset == 3)
    to_c = scene.network.hold(
        fetch.Request,
        source=C,
        target=A,
        replies=True,
        where=lambda reply: any(data.records for data in fetched(reply)),
    )
    await scene.cluster.stop(B, hand_over=False)
    to_a.drop()
    await scene.until_led_by(A)
    await scene.until(lambda: scene.replica(C).log.end_offset < 3)
    await scene.cluster.stop(A, hand_over=False)
    to_c.drop()

    await scene.until_led_by(C)
    assert await scene.values(C) == [b"kept", b"acknowledged"]
    await scene.cluster.start(A, B)


@pytest.mark.parametrize("meanwhile", ["stop", "crash", "change the policy"])
@schedule(ONLY_A_CLEANS)
async def test_a_follower_compacted_by_records_that_an_unclean_leader_lacks_is_copied_again(
    scene, meanwhile
):
    await scene.create([A, B], COMPACTED)
    await scene.write(b"replaced", key=b"filler")
    await scene.write(b"kept", key=b"kept")
    await scene.cluster.stop(B)
    await have_it_cleaned(scene)
    lost = range(2, scene.replica(A).log.end_offset)
    assert 0 not in stored_entries(scene.replica(A))
    if meanwhile == "change the policy":
        await scene.configure("cleanup.policy", "delete")
    await (scene.cluster.crash if meanwhile == "crash" else scene.cluster.stop)(A)
    await scene.cluster.start(B)
    await scene.until(lambda: scene.state().leader != A, within_s=30)
    assert await scene.elect(ElectionType.UNCLEAN) == 0
    scene.ledger.forfeit("t", lost)

    await scene.cluster.start(A)

    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"replaced", b"kept"]
