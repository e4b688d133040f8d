"""Retention and compaction, while a follower is behind or away."""

import pytest
import trio

from tests.support.simulator.ledger import ABORT, COMMIT, Entry, latest_by_key
from tests.support.simulator.scene import PATIENT, TOPIC, A, B, C, records, schedule
from tests.support.simulator.transacting import Transactor
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_records

PROMPT = {"log.retention.check.interval.ms": 200, "log.cleaner.backoff.ms": 200}
# A live producer's last batch would keep its marker anyway.
FORGETFUL = {"producer.id.expiration.ms": 100, "producer.id.expiration.check.interval.ms": 100}
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": 1,
    "min.cleanable.dirty.ratio": 0,
    "delete.retention.ms": 100,
}


async def delete_before(scene, offset, timeout_ms=5000):
    asked = delete_records.DeleteRecordsPartition(0, offset)
    request = delete_records.Request(
        [delete_records.DeleteRecordsTopic(TOPIC, [asked])], timeout_ms
    )
    return (await scene.client.call(scene.state().leader, request)).topics[0].partitions[0]


async def have_it_cleaned(scene, times=4):
    """Each time more than delete.retention.ms after the last."""
    for _ in range(times):
        await scene.write(b"at %f" % trio.current_time(), key=b"filler")
        await trio.sleep(0.3)


@schedule(PROMPT | PATIENT)
async def test_retention_overtakes_nothing_above_the_high_watermark(scene):
    await scene.create([A, B], {"segment.ms": 1, "retention.ms": 500})
    await scene.write(b"committed")
    scene.network.cut(A, B)
    for value in (b"second", b"third"):
        await trio.sleep(0.01)
        await scene.write(value, acks=1)
    log = scene.replica(A).log
    assert [segment.base_offset for segment in log.segments] == [0, 1, 2]

    await trio.sleep(2)

    assert (log.start_offset, scene.replica(A).high_watermark, log.end_offset) == (1, 1, 3)
    assert (await scene.client.fetch(A, TOPIC, 0)).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    scene.ledger.forfeit(TOPIC, [0])
    scene.network.mend(A, B)
    await scene.until(lambda: log.start_offset == 3)
    await scene.configure("retention.ms", -1)


@pytest.mark.parametrize("start", [2, 3, 5], ids=["between batches", "in a batch", "at the end"])
@schedule()
async def test_left_behind_follower_begins_again_at_the_leaders_start(scene, start):
    cluster = scene.cluster
    await scene.create([A, B])
    await scene.write(b"0")
    await cluster.stop(B)
    await scene.write(b"1")
    assert (await scene.send(records(b"2", b"3", b"4"))).error_code == 0
    assert (await delete_before(scene, start)).low_watermark == start
    scene.ledger.forfeit(TOPIC, range(start))
    scene.network.cut(A, B)
    await cluster.start(B)
    assert scene.replica(B).log.end_offset == 1

    scene.network.mend(A, B)
    await scene.until(scene.is_level)

    await cluster.crash(B)
    await cluster.start(B)
    assert (scene.replica(B).log.start_offset, scene.replica(B).log.end_offset) == (start, 5)
    await scene.until(scene.is_level)
    await scene.move_lead(B)
    assert await scene.values(B) == [b"2", b"3", b"4"][start - 2 :]


@schedule(PATIENT)
async def test_delete_records_waits_for_the_followers_and_outlives_the_leader(scene):
    await scene.create([A, B])
    await scene.write(b"deleted", b"kept")
    scene.network.cut(A, B)
    assert (await delete_before(scene, 1, 500)).error_code == ErrorCode.REQUEST_TIMED_OUT
    scene.network.mend(A, B)
    assert (await delete_before(scene, 1)).error_code == 0
    scene.ledger.forfeit(TOPIC, [0])

    await scene.cluster.crash(A)
    await scene.until_led_by(B)

    assert (await scene.client.fetch(B, TOPIC, 0)).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


@schedule(PROMPT)
async def test_missed_tombstone_is_kept_until_every_replica_has_it(scene):
    tombstone = Entry(b"key", None)
    await scene.create([A, B, C], COMPACTED)
    await scene.write(b"value", key=b"key")
    await scene.cluster.stop(B)
    await scene.write(None, key=b"key")

    await have_it_cleaned(scene)

    for each in (A, C):
        entries = await scene.entries(each)
        assert 0 not in entries
        assert entries[1] == tombstone
    await scene.cluster.start(B)
    await scene.until(scene.is_level)
    await scene.move_lead(B)
    assert b"key" not in latest_by_key(await scene.entries(B))
    await have_it_cleaned(scene)
    for each in (A, B, C):
        assert {entry.key for entry in (await scene.entries(each)).values()} == {b"filler"}


@pytest.mark.parametrize("outcome", [COMMIT, ABORT])
@schedule(PROMPT | FORGETFUL)
async def test_missed_marker_is_kept_until_every_replica_has_it(scene, outcome):
    await scene.create([A, B], COMPACTED)
    producer = await Transactor.coordinated_on(scene, [A, C])
    await producer.write(b"in the transaction", key=b"filler")
    await scene.cluster.stop(B)
    assert await producer.end(outcome) == 0

    await have_it_cleaned(scene, times=6)

    entries = await scene.entries(A)
    assert 0 not in entries
    assert entries[1].value == outcome
    await scene.cluster.start(B)
    await scene.until(scene.is_level)
    await scene.move_lead(B)
    assert (await scene.client.list_offset(B, TOPIC, isolation_level=1)).offset == 8
    await have_it_cleaned(scene)
    assert outcome not in await scene.values(A)


@pytest.mark.parametrize("fault", ["crash", "cut_power"])
@schedule(PROMPT | {"log.cleaner.enable": lambda node_id: "true" if node_id == A else "false"})
async def test_a_follower_keeps_a_compacted_logs_gaps_through_a_crash(scene, fault):
    cluster = scene.cluster
    await scene.create([A, B], COMPACTED | {"flush.messages": 1})
    await scene.write(b"before the checkpoint", key=b"zero")
    await cluster.stop(B)  # Beyond a checkpoint, a gap is otherwise a sign of damage.
    for number, key in enumerate([b"x", b"one", b"x", b"x", b"two", b"x", b"three"]):
        await scene.write(b"%d" % number, key=key)
    await trio.sleep(1)
    compacted = await scene.entries(A)
    assert list(compacted) == [0, 2, 5, 6, 7]
    await cluster.start(B)
    await scene.until(scene.is_level)
    assert scene.replica(B).log.recovery_point == 1

    await getattr(cluster, fault)(B)
    scene.network.cut(A, B)
    await cluster.start(B)

    assert scene.replica(B).log.end_offset == 8
    scene.network.mend(A, B)
    await scene.until(scene.is_level)
    await scene.move_lead(B)
    assert await scene.entries(B) == compacted
