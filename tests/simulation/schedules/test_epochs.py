"""Leader epochs decide what a replica keeps, whom a leader answers, and what it promises."""

import pytest

from tests.support.client import fetch_request, produce_request
from tests.support.simulator.scene import (
    MIN_ISR_2,
    PATIENT,
    TOPIC,
    A,
    B,
    C,
    fetched,
    records,
    schedule,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, list_offsets, offset_for_leader_epoch


@pytest.mark.parametrize("fault", ["stop", "crash"])
@schedule({"replica.high.watermark.checkpoint.interval.ms": 100})
async def test_stale_watermark_does_not_cut_a_restarted_follower(scene, fault):
    cluster = scene.cluster
    await scene.create([A, B], MIN_ISR_2)
    await scene.write(b"first")
    await scene.commit_behind_the_back_of(B, b"second")
    scene.network.cut(A, B)
    await scene.stays(lambda: scene.replica(B).high_watermark == 1, for_s=0.3)

    await getattr(cluster, fault)(B)
    await cluster.start(B)
    assert (scene.replica(B).high_watermark, scene.replica(B).log.end_offset) == (1, 2)

    await cluster.crash(A)
    cluster.wipe(A)
    cluster.heal()
    await cluster.start(A)
    await scene.until_led_by(B)
    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"first", b"second"]


@schedule()
async def test_unshared_epochs_are_cut_away_in_as_many_rounds_as_it_takes(scene):
    cluster = scene.cluster
    await scene.create([A, B], MIN_ISR_2)
    await scene.write(b"shared")
    await cluster.stop(B)
    await scene.write(b"a1", acks=1)
    epochs = [scene.state().leader_epoch]
    for leaving, coming, values in [(A, B, [b"b1", b"b2"]), (B, A, [b"a2"]), (A, B, [b"b3"])]:
        await cluster.stop(leaving)
        await cluster.start(coming)
        await scene.until_led_by(coming)
        await scene.write(*values, acks=1)
        epochs.append(scene.state().leader_epoch)

    await cluster.start(A)
    assert scene.replica(A).log.end_offset == 3  # Where B's first epoch ends too.
    await scene.until(scene.is_level)

    answers = [data for reply in scene.replies(fetch.Request, A, B) for data in fetched(reply)]
    partings = [(e.epoch, e.end_offset) for data in answers if (e := data.diverging_epoch)]
    assert partings == [(epochs[1], 3), (epochs[0], 1)]
    assert await scene.values(A) == [b"shared", b"b1", b"b2", b"b3"]


@pytest.mark.parametrize("replica_id", [-1, C], ids=["consumer", "follower"])
@pytest.mark.parametrize(
    ("ahead", "code"), [(-1, ErrorCode.FENCED_LEADER_EPOCH), (1, ErrorCode.UNKNOWN_LEADER_EPOCH)]
)
@schedule(PATIENT)
async def test_stale_fetcher_is_refused_and_commits_nothing(scene, replica_id, ahead, code):
    await scene.create([A, B, C])
    await scene.write(b"committed")
    await scene.move_lead(B)
    await scene.until(scene.is_level)
    scene.network.cut(B, C)
    await scene.write(b"not on C", acks=1)
    await scene.until(lambda: scene.replica(B).leader_state.followers[A].end_offset == 2)

    request = fetch_request(TOPIC, 2, replica_id=replica_id)
    request.topics[0].partitions[0].current_leader_epoch = scene.state().leader_epoch + ahead
    reply = await scene.client.call(B, request, 12)

    assert reply.responses[0].partitions[0].error_code == code
    assert scene.replica(B).high_watermark == 1


@schedule()
async def test_stale_fetcher_learns_where_its_history_was_cut(scene):
    await scene.create([A, B], {"unclean.leader.election.enable": "true"})
    await scene.write(b"kept")
    await scene.cluster.stop(B)
    await scene.write(b"read, then lost")
    assert await scene.values(A) == [b"kept", b"read, then lost"]
    old_epoch = scene.state().leader_epoch
    await scene.cluster.crash(A)
    await scene.cluster.start(B)
    await scene.until_led_by(B)
    scene.ledger.forfeit(TOPIC, [1])
    await scene.write(b"in its place", b"and beyond")
    new_epoch = scene.state().leader_epoch

    async def end_of_old_epoch(believed_epoch):
        asked = offset_for_leader_epoch.OffsetForLeaderPartition(0, believed_epoch, old_epoch)
        topics = [offset_for_leader_epoch.OffsetForLeaderTopic(TOPIC, [asked])]
        reply = await scene.client.call(B, offset_for_leader_epoch.Request(-1, topics))
        (end,) = reply.topics[0].partitions
        return end.error_code, end.leader_epoch, end.end_offset

    assert await end_of_old_epoch(old_epoch) == (ErrorCode.FENCED_LEADER_EPOCH, -1, -1)
    assert await end_of_old_epoch(new_epoch + 1) == (ErrorCode.UNKNOWN_LEADER_EPOCH, -1, -1)
    assert await end_of_old_epoch(new_epoch) == (0, old_epoch, 1)


@schedule(PATIENT)
async def test_end_does_not_run_backwards_on_a_new_leader(scene):
    client = scene.client
    await scene.create([A, B, C])
    await scene.write(b"first")
    await scene.commit_behind_the_back_of(B, b"second")
    assert (await client.list_offset(A, TOPIC)).offset == 2
    scene.network.cut(B, C)
    await scene.cluster.crash(A)
    await scene.until_led_by(B)
    assert scene.replica(B).high_watermark == 1

    for isolation_level in (0, 1):
        latest = await client.list_offset(B, TOPIC, isolation_level=isolation_level)
        assert latest.error_code == ErrorCode.OFFSET_NOT_AVAILABLE
    topics = [list_offsets.ListOffsetsTopic(TOPIC, [list_offsets.ListOffsetsPartition(0, -1, -1)])]
    for_old_clients = await client.call(B, list_offsets.Request(-1, 0, topics), 4)
    assert for_old_clients.topics[0].partitions[0].error_code == ErrorCode.LEADER_NOT_AVAILABLE
    assert (await client.list_offset(B, TOPIC, timestamp=-2)).offset == 0

    scene.network.mend(B, C)
    await scene.until(lambda: scene.replica(B).high_watermark == 2)
    assert (await client.list_offset(B, TOPIC)).offset == 2


@schedule(PATIENT)
async def test_waiting_produce_is_refused_as_soon_as_the_lead_is_lost(scene):
    await scene.create([A, B])
    await scene.write(b"first")
    scene.network.cut(A, B)
    waiting = scene.begin(scene.send(records(b"only on A")))
    await scene.until(lambda: scene.replica(A).log.end_offset == 2)
    assert not waiting.is_done

    await scene.move_lead(B)

    await scene.until(lambda: waiting.is_done, within_s=0.1)
    assert (await waiting.outcome()).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER


@schedule(PATIENT)
async def test_waiting_produce_is_not_answered_by_a_later_term_of_its_leader(scene):
    await scene.create([A, B])
    await scene.create([A, C], topic="slow")
    await scene.write(b"first")
    scene.network.cut(A, B)
    scene.network.cut(A, C)
    # The request's other partition keeps it waiting through all that follows.
    request = produce_request(TOPIC, records(b"only on A"))
    request.topic_data += produce_request("slow", records(b"late")).topic_data
    waiting = scene.begin(scene.client.call(A, request, 11))
    await scene.until(lambda: scene.replica(A).log.end_offset == 2)

    await scene.move_lead(B)
    scene.network.mend(A, B)
    await scene.write(b"in its place")
    await scene.move_lead(A)
    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"first", b"in its place"]
    assert not waiting.is_done
    scene.network.mend(A, C)

    reply = await waiting.outcome()
    codes = {each.name: each.partition_responses[0].error_code for each in reply.responses}
    assert codes == {TOPIC: ErrorCode.NOT_LEADER_OR_FOLLOWER, "slow": 0}


@schedule()
async def test_a_leader_that_is_cut_off_acknowledges_nothing_and_loses_its_tail(scene):
    await scene.create([A, B, C])
    await scene.write(b"first")
    scene.cluster.isolate(A)
    await scene.until_led_by(B)
    await scene.write(b"on the others")
    assert scene.replica(A).is_leader

    result = await scene.send(records(b"only on A"), to=A, timeout_ms=10_000)

    assert result.error_code == ErrorCode.REQUEST_TIMED_OUT
    assert await scene.values(A) == [b"first"]
    scene.cluster.heal()
    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"first", b"on the others"]
