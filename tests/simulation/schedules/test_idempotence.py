"""A producer's sequence, and its id, outlive the broker that it first spoke to."""

import pytest

from tests.support.simulator.scene import PATIENT, TOPIC, A, B, C, D, records, schedule
from wirebroker.metadata.image import ProducerIdsAllocated
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import init_producer_id, produce

PRODUCER = (7, 0)


def numbered(sequence):
    return records(b"%d" % sequence, producer=PRODUCER, sequence=sequence)


@pytest.mark.parametrize("fault", ["crash", "stop", "move"])
@schedule()
async def test_lost_reply_is_given_again_by_the_next_leader(scene, fault):
    await scene.create([A, B, C])
    batches = [numbered(sequence) for sequence in range(5)]
    replies = scene.network.hold(produce.Request, replies=True)
    for data in batches:
        sending = scene.begin(scene.send(data))
        replies.drop(await replies.caught())
        assert isinstance(await sending.outcome(), ConnectionResetError)
    replies.disarm()

    await (scene.move_lead(B) if fault == "move" else getattr(scene.cluster, fault)(A))
    await scene.until_led_by(B)

    results = [await scene.send(data) for data in batches]
    assert [(each.error_code, each.base_offset) for each in results] == [(0, n) for n in range(5)]
    assert (await scene.send(numbered(6))).error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert (await scene.send(numbered(5))).base_offset == 5


@schedule(PATIENT)
async def test_lost_reply_is_not_given_again_before_the_batch_is_committed(scene):
    await scene.create([A, B, C])
    data = numbered(0)
    scene.network.cut(A, C)
    scene.network.cut(B, C)
    assert (await scene.send(data, timeout_ms=100)).error_code == ErrorCode.REQUEST_TIMED_OUT
    await scene.move_lead(B)
    assert scene.replica(B).log.end_offset == 1

    assert (await scene.send(data, timeout_ms=100)).error_code == ErrorCode.REQUEST_TIMED_OUT

    scene.network.mend(B, C)
    assert (await scene.send(data)).base_offset == 0


@schedule(PATIENT)
async def test_a_batch_that_was_cut_away_is_no_duplicate(scene):
    await scene.create([A, B])
    assert (await scene.send(numbered(0))).error_code == 0
    scene.network.cut(A, B)
    data = numbered(1)
    assert (await scene.send(data, timeout_ms=100)).error_code == ErrorCode.REQUEST_TIMED_OUT
    await scene.move_lead(B)
    scene.network.mend(A, B)
    await scene.write(b"in its place")
    await scene.move_lead(A)

    assert (await scene.send(data)).base_offset == 2


@schedule({"log.retention.check.interval.ms": 200})
async def test_forgotten_producer_is_still_known_to_the_next_leader(scene):
    await scene.create([A, B], {"retention.ms": 100})
    data = numbered(0)
    assert (await scene.send(data)).error_code == 0
    await scene.until(lambda: scene.replica(B).log.segments[0].base_offset == 1)
    await scene.configure("retention.ms", -1)

    await scene.cluster.stop(A)

    assert (await scene.send(data)).base_offset == 0
    scene.ledger.forfeit(TOPIC, [0])
    assert (await scene.send(numbered(2))).error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert (await scene.send(numbered(1))).base_offset == 1


@pytest.mark.parametrize("kept", [0, 1], ids=["lost", "kept"])
@schedule()
async def test_reused_id_never_comes_of_a_doubtful_commit_or_a_new_controller(scene, kept):
    cluster, ids = scene.cluster, []

    async def take_an_id_from_each():
        for each in cluster.ids:
            reply = await scene.client.call(each, init_producer_id.Request(None))
            assert reply.error_code == 0
            ids.append(reply.producer_id)

    await scene.create([A, B])
    await scene.write(b"first")
    await take_an_id_from_each()
    term = scene.registry.controller_epoch
    scene.registry.spoil_commit(kept, lambda changes: isinstance(changes[0], ProducerIdsAllocated))
    for each in (A, D):
        await cluster.crash(each)
        await cluster.start(each)
        await take_an_id_from_each()

    assert scene.registry.controller_epoch == term + 2
    assert len(set(ids)) == len(ids)
