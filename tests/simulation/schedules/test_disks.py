"""A replica's disk fails, fills, forgets or is replaced, and the others carry the partition."""

import pytest

from tests.support.fake_disk import Fault
from tests.support.simulator.scene import MIN_ISR_2, A, B, C, fetched, records, schedule
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch

SYNC_EACH = {"flush.messages": 1}
TWO_DIRECTORIES = {"log.dirs": "/data/one,/data/two"}


async def fail_the_next_sync_of(scene, node_id):
    await scene.create([A, B, C], SYNC_EACH | MIN_ISR_2)
    await scene.write(b"synced")
    disk = scene.cluster.hosts[node_id].disk
    disk.plan(Fault.FAILED_SYNC)
    result = await scene.send(records(b"in doubt"))
    assert disk.refusals == 1
    return result


@schedule(TWO_DIRECTORIES)
async def test_fsync_error_moves_the_lead_and_spares_the_other_directory(scene):
    await scene.create([A, B], topic="neighbour")

    result = await fail_the_next_sync_of(scene, A)

    assert result.error_code == ErrorCode.KAFKA_STORAGE_ERROR
    await scene.until(lambda: scene.state().leader == B, within_s=0.1)
    await scene.until_led_by(B)
    await scene.write(b"afterwards")
    await scene.write(b"still led by A", topic="neighbour", to=A)
    await scene.stays(lambda: scene.isr() == {B, C}, for_s=3)
    await scene.cluster.stop(A)


@schedule()
async def test_fsync_error_in_the_only_directory_stops_the_broker(scene):
    cluster = scene.cluster

    outcome = await scene.begin(fail_the_next_sync_of(scene, A)).outcome()

    assert isinstance(outcome, OSError) or outcome.error_code == ErrorCode.KAFKA_STORAGE_ERROR
    await scene.until(lambda: not cluster.is_running(A), within_s=0.1)
    node_id, failure = cluster.failures.pop()
    assert node_id == A
    assert "all log directories have failed" in str(failure)
    await scene.until_led_by(B)
    await scene.write(b"afterwards")


@schedule(TWO_DIRECTORIES)
async def test_fsync_error_on_a_follower_takes_it_out_of_the_isr(scene):
    result = await fail_the_next_sync_of(scene, B)

    assert result.error_code == 0
    assert (scene.state().leader, scene.isr()) == (A, {A, C})
    await scene.cluster.stop(B)


@schedule()
async def test_enospc_on_a_follower_costs_its_place_until_there_is_room(scene):
    await scene.create([A, B, C], MIN_ISR_2)
    await scene.write(b"everywhere")
    disk = scene.cluster.hosts[B].disk
    disk.plan(Fault.NO_SPACE)

    await scene.write(b"no room on B")

    assert disk.refusals
    assert (scene.isr(), scene.replica(B).log.end_offset) == ({A, C}, 1)
    disk.heal()
    await scene.until_isr(A, B, C)


@schedule()
async def test_power_cut_of_every_broker_loses_nothing_that_flush_messages_promised(scene):
    cluster = scene.cluster
    await scene.create([A, B, C], SYNC_EACH)
    await scene.write(b"first", b"second")
    assert [scene.replica(each).log.synced_offset for each in (A, B, C)] == [2, 2, 2]

    for each in cluster.ids:
        await cluster.cut_power(each)
    await cluster.start(*cluster.ids)

    assert [scene.replica(each).log.end_offset for each in (A, B, C)] == [2, 2, 2]


@schedule()
async def test_torn_tail_on_the_leader_is_copied_back_from_its_follower(scene):
    await scene.create([A, B])
    await scene.write(b"whole", b"torn")
    await scene.lose_unsynced_tail(A, scene.replica(A).log.segments[0].size - 1)
    scene.network.cut(A, B)

    await scene.cluster.start(A)

    assert scene.replica(A).log.end_offset == 1
    assert (scene.state().leader, scene.isr()) == (B, {B})


@pytest.mark.parametrize("victim", [A, B], ids=["leader", "follower"])
@pytest.mark.parametrize("fault", ["stop", "crash"])
@schedule({"replica.fetch.max.bytes": 200})
async def test_a_broker_that_lost_its_disk_copies_everything_again(scene, victim, fault):
    cluster = scene.cluster
    await scene.create([A, B, C], {"segment.ms": 5} | MIN_ISR_2)
    await scene.write(*(b"%d" % number for number in range(12)))
    assert len(scene.replica(victim).log.segments) > 1
    await getattr(cluster, fault)(victim)
    cluster.wipe(victim)

    cluster.launch(victim)
    await scene.until(lambda: victim not in scene.isr())
    await scene.until(lambda: victim in scene.isr())

    assert scene.replica(victim).log.end_offset == 12
    await scene.move_lead(victim)


@schedule()
async def test_a_disk_that_fails_as_its_follower_truncates_goes_offline(scene):
    cluster = scene.cluster
    await scene.create([A, B])
    await scene.write(b"committed")
    unsent = scene.network.hold(fetch.Request, target=A, replies=True)
    await scene.write(b"never committed", acks=1)
    await cluster.stop(A, hand_over=False)
    unsent.drop()
    await scene.until_led_by(B)
    diverging = scene.network.hold(
        fetch.Request,
        source=A,
        replies=True,
        where=lambda reply: any(data.diverging_epoch for data in fetched(reply)),
    )
    await cluster.start(A)
    await diverging.caught()

    cluster.hosts[A].disk.broken_path = scene.replica(A).log.path
    diverging.release()

    await scene.until(lambda: not cluster.is_running(A))
    assert "all log directories have failed" in str(cluster.failures.pop()[1])
