"""Who is in the ISR, and what the high watermark waits for while that changes."""

import pytest
import trio

from tests.support.simulator.scene import LAG_S, MIN_ISR_2, PATIENT, A, B, C, D, records, schedule
from wirebroker.metadata.image import BrokerRegistration
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.internal import FetchImage, ListLogEnds
from wirebroker.protocol.messages import alter_partition, broker_heartbeat, fetch


def proposed_isr(message):
    (asked,) = message.request.topics[0].partitions
    return {member.broker_id: member.broker_epoch for member in asked.new_isr_with_epochs}


def verdict(response):
    return response.error_code or response.topics[0].partitions[0].error_code


async def hold_request_to_drop_b(scene):
    """A hears no more from the controller, so that it cannot know what becomes of the request."""
    await scene.create([A, B, C])
    await scene.write(b"everywhere")
    trap = scene.network.hold(alter_partition.Request, source=A)
    scene.network.hold(FetchImage, source=A, replies=True)
    scene.network.cut(A, B)
    await scene.write(b"not on B", acks=1)
    assert proposed_isr(await trap.caught()).keys() == {A, C}
    return trap


@schedule()
async def test_the_isr_drops_a_follower_after_the_lag_time_and_takes_it_back(scene):
    await scene.create([A, B, C])
    await scene.write(b"everywhere")
    scene.network.cut(A, B)
    cut_at = trio.current_time()

    await scene.write(b"not on B")

    assert LAG_S - 0.01 <= trio.current_time() - cut_at <= 1.5 * LAG_S + 0.1
    assert scene.isr() == {A, C}
    scene.network.mend(A, B)
    await scene.until(lambda: scene.isr() == {A, B, C}, within_s=0.1)
    assert scene.replica(B).log.end_offset == 2
    assert scene.state().leader_epoch == 0


@schedule()
async def test_a_follower_that_keeps_pace_stays_in_sync_though_never_at_the_end(scene):
    await scene.create([A, B])
    await scene.write(b"first")
    fetches = scene.network.hold(fetch.Request, source=B, target=A)
    for turn in range(6 * LAG_S):
        held = await fetches.caught()
        await scene.write(b"%d" % turn, acks=1)
        await trio.sleep(0.5)
        assert scene.replica(B).log.end_offset < scene.replica(A).log.end_offset
        fetches.release(held)

    assert scene.state().partition_epoch == 0


@schedule()
async def test_stale_isr_change_of_a_deposed_leader_is_fenced(scene):
    trap = await hold_request_to_drop_b(scene)
    await scene.move_lead(C)
    assert scene.replica(A).is_leader
    assert scene.replica(A).high_watermark == 1

    assert verdict(await scene.release_for_reply(trap)) == ErrorCode.FENCED_LEADER_EPOCH
    assert B in scene.isr()


@schedule()
async def test_stale_isr_change_does_not_undo_a_later_one(scene):
    trap = await hold_request_to_drop_b(scene)
    await scene.cluster.stop(C)
    assert (scene.state().leader_epoch, scene.isr()) == (0, {A, B})

    assert verdict(await scene.release_for_reply(trap)) == ErrorCode.INVALID_UPDATE_VERSION
    assert scene.isr() == {A, B}


@schedule()
async def test_stale_isr_change_in_doubt_waits_for_the_member_that_it_drops(scene):
    trap = await hold_request_to_drop_b(scene)
    replies = scene.network.hold(alter_partition.Request, source=A, replies=True)
    await scene.stays(lambda: scene.replica(A).high_watermark == 1, for_s=1)
    trap.release()
    assert verdict((await replies.caught()).response) == 0
    replies.drop()
    assert scene.isr() == {A, C}

    await scene.stays(lambda: scene.replica(A).high_watermark == 1, for_s=1)

    scene.cluster.heal()
    scene.network.cut(A, B)
    await scene.write(b"without B")
    assert scene.replica(B).log.end_offset == 1


@schedule()
async def test_stale_isr_change_in_doubt_waits_for_the_member_that_it_adds(scene):
    await scene.create([A, B])
    scene.network.cut(A, B)
    await scene.write(b"first")
    assert scene.isr() == {A}
    scene.network.hold(FetchImage, source=A, replies=True)
    replies = scene.network.hold(alter_partition.Request, source=A, replies=True)
    scene.network.mend(A, B)
    await replies.caught()
    replies.drop()
    scene.network.cut(A, B)
    assert (scene.isr(), scene.replica(A).state.isr) == ({A, B}, (A,))

    result = await scene.send(records(b"not on B"), timeout_ms=5 * LAG_S * 1000)

    assert result.error_code == ErrorCode.REQUEST_TIMED_OUT
    await scene.cluster.crash(A)
    await scene.until_led_by(B)
    assert await scene.values(B) == [b"first"]


@schedule(PATIENT)
async def test_early_joiner_waits_until_it_has_reached_the_start_of_the_epoch(scene):
    await scene.create([A, B, C, D])
    await scene.write(b"first")
    await scene.until(scene.is_level)
    await scene.cluster.stop(C)
    await scene.commit_behind_the_back_of(B, b"not on C")
    scene.network.hold(fetch.Request, source=D, target=B)  # This keeps B's watermark back.
    await scene.cluster.crash(A)
    await scene.until_led_by(B)
    to_c = scene.network.hold(fetch.Request, source=C, target=B, replies=True)
    await scene.cluster.start(C)
    await to_c.caught()
    leader = scene.replica(B)
    assert leader.leader_state.followers[C].end_offset == leader.high_watermark == 1

    await scene.stays(lambda: scene.isr() == {B, D}, for_s=1)

    to_c.release()
    await scene.until_isr(B, C, D)
    assert scene.replica(C).log.end_offset == 2


@schedule()
async def test_bounced_broker_is_not_stopped_by_its_former_request_to_stop(scene):
    cluster = scene.cluster
    await scene.create([A, B, C])
    await scene.write(b"first")
    old_epoch = scene.broker_epoch(A)
    trap = scene.network.hold(broker_heartbeat.Request, source=A, count=1)
    scene.begin(cluster.stop(A))
    assert (await trap.caught()).request.want_shut_down
    await cluster.cut_power(A)
    await cluster.start(A)
    await scene.until(scene.is_level)
    assert scene.broker_epoch(A) > old_epoch

    assert (await scene.release_for_reply(trap)).error_code == ErrorCode.STALE_BROKER_EPOCH
    assert scene.registry.image.nodes[A].is_active
    assert scene.isr() == {A, B, C}


@schedule()
async def test_bounced_broker_has_its_former_isr_change_refused(scene):
    trap = await hold_request_to_drop_b(scene)
    await scene.cluster.cut_power(A)
    scene.cluster.launch(A)
    await scene.until(lambda: scene.broker_epoch(A) > trap.messages[0].request.broker_epoch)

    assert verdict(await scene.release_for_reply(trap)) == ErrorCode.STALE_BROKER_EPOCH
    assert B in scene.isr()


@schedule()
async def test_bounced_broker_does_not_answer_for_its_former_self(scene):
    await scene.create([A, B])
    await scene.write(b"first")
    old_epoch, topic_id = scene.broker_epoch(B), scene.replica(B).log.topic_id
    await scene.cluster.crash(B)
    await scene.cluster.start(B)

    stale = await scene.client.call(B, ListLogEnds(old_epoch, [topic_id], [0]))
    current = await scene.client.call(B, ListLogEnds(scene.broker_epoch(B), [topic_id], [0]))

    assert stale.error_code == ErrorCode.STALE_BROKER_EPOCH
    assert (current.error_code, list(current.end_offsets)) == (0, [1])


@pytest.mark.parametrize("loses", ["its disk", "its tail"])
@schedule()
async def test_empty_disk_is_not_added_by_a_request_from_before(scene, loses):
    cluster = scene.cluster
    await scene.create([A, B])
    scene.network.cut(A, B)
    await scene.write(b"first")
    trap = scene.network.hold(alter_partition.Request, source=A, count=1)
    scene.network.mend(A, B)
    old_epoch = proposed_isr(await trap.caught())[B]
    assert old_epoch == scene.broker_epoch(B)
    scene.network.cut(A, B)
    scene.network.hold(alter_partition.Request, source=A)
    await scene.lose_unsynced_tail(B)
    await scene.until(lambda: scene.registry.image.nodes[B].is_fenced)
    if loses == "its disk":
        cluster.wipe(B)
    # The request queues right behind B's registration, before anything else outdates it.
    scene.registry.hold_commits(lambda changes: isinstance(changes[-1], BrokerRegistration))
    cluster.launch(B)
    await trio.sleep(0.1)
    answer = scene.begin(scene.release_for_reply(trap))
    await trio.sleep(0.1)
    scene.registry.release_commits()

    assert verdict(await answer.outcome()) == ErrorCode.INELIGIBLE_REPLICA
    await scene.until(lambda: scene.replica(B))
    assert scene.broker_epoch(B) > old_epoch
    assert (scene.isr(), scene.replica(B).log.end_offset) == ({A}, 0)


@schedule()
async def test_thin_isr_refuses_before_the_append(scene):
    await scene.create([A, B, C], MIN_ISR_2)
    await scene.cluster.stop(C)
    await scene.write(b"on two")
    await scene.cluster.stop(B)
    await scene.until_isr(A)

    result = await scene.send(records(b"refused"))

    assert result.error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    assert scene.replica(A).log.end_offset == 1


@pytest.mark.parametrize("follower_returns", [False, True])
@schedule()
async def test_thin_isr_after_the_append_succeeds_only_with_a_second_copy(scene, follower_returns):
    await scene.create([A, B], MIN_ISR_2)
    await scene.write(b"on two")
    scene.network.cut(A, B)
    waiting = scene.begin(scene.send(records(b"on one"), timeout_ms=5 * LAG_S * 1000))
    await scene.until_isr(A)
    await scene.stays(lambda: not waiting.is_done, for_s=1)
    assert await scene.values(A) == [b"on two"]

    if follower_returns:
        scene.network.mend(A, B)
    code = (await waiting.outcome()).error_code

    expected = (0, 2) if follower_returns else (ErrorCode.REQUEST_TIMED_OUT, 1)
    assert (code, scene.replica(B).log.end_offset) == expected
