"""A fetch session skips its idle partitions, and must still report what happens to them."""

import pytest
import trio

from tests.support.client import fetch_request
from tests.support.simulator.scene import LAG_S, TOPIC, A, B, C, fetched, schedule
from wirebroker.log.replication_checkpoint import read_replication_checkpoint
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_records, fetch


class Session:
    """A consumer's, on broker A, at offset 1 of the topic."""

    def __init__(self, scene, version):
        self._scene, self._version = scene, version
        self._id = self._epoch = 0

    async def fetch(self, **fields):
        request = fetch_request(TOPIC, 1, session_id=self._id, session_epoch=self._epoch, **fields)
        if self._epoch:
            request.topics = []
        else:
            request.topics[0].topic_id = self._scene.replica(A).log.topic_id
            request.topics[0].partitions[0].current_leader_epoch = self._scene.state().leader_epoch
        reply = await self._scene.client.call(A, request, self._version)
        assert reply.session_id
        self._id, self._epoch = reply.session_id, self._epoch + 1
        return [data for topic in reply.responses for data in topic.partitions]


async def idle_session(scene, version=12):
    await scene.create([A, B])
    await scene.write(b"read already")
    session = Session(scene, version)
    assert len(await session.fetch()) == 1
    assert await session.fetch() == await session.fetch() == []
    return session


async def write(scene):
    await scene.write(b"new")


async def move_leader(scene):
    await scene.move_lead(B)


async def delete_topic(scene):
    await scene.delete()
    scene.ledger.forfeit(TOPIC, [0])


@pytest.mark.parametrize("is_waiting", [False, True], ids=["between fetches", "during a fetch"])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (write, ErrorCode.NONE),
        (move_leader, ErrorCode.FENCED_LEADER_EPOCH),
        (delete_topic, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
    ],
)
@schedule()
async def test_a_change_to_an_idle_partition_is_reported(scene, change, code, is_waiting):
    session, began_at = await idle_session(scene), trio.current_time()
    if is_waiting:
        waiting = scene.begin(session.fetch(min_bytes=1, max_wait_ms=4000))
        await trio.sleep(0.1)
    await change(scene)

    (data,) = await (waiting.outcome() if is_waiting else session.fetch())

    assert (data.error_code, bool(data.records)) == (code, not code)
    assert trio.current_time() - began_at < 3


@schedule()
async def test_a_recreated_topic_is_not_read_through_an_idle_session(scene):
    session = await idle_session(scene, version=13)
    await delete_topic(scene)
    await scene.create([A, B])
    await scene.write(b"one", b"two")

    (data,) = await session.fetch()

    assert (data.error_code, bool(data.records)) == (ErrorCode.INCONSISTENT_TOPIC_ID, False)


@schedule()
async def test_a_new_log_start_offset_of_an_idle_partition_is_reported(scene):
    session = await idle_session(scene)
    trimmed = delete_records.DeleteRecordsTopic(
        TOPIC, [delete_records.DeleteRecordsPartition(0, 1)]
    )
    await scene.client.call(A, delete_records.Request([trimmed], 5000))
    scene.ledger.forfeit(TOPIC, [0])

    assert [data.log_start_offset for data in await session.fetch()] == [1]
    assert await session.fetch() == []


@schedule()
async def test_a_wait_for_several_writes_to_an_idle_partition_ends_with_the_last(scene):
    session = await idle_session(scene)
    waiting = scene.begin(session.fetch(min_bytes=1500, max_wait_ms=4000))
    for value in (b"a", b"b"):
        await trio.sleep(0.2)
        await scene.write(value * 1000)
    written_at = trio.current_time()

    (data,) = await waiting.outcome()

    assert len(data.records) > 2000
    assert trio.current_time() - written_at < 0.1


@schedule()
async def test_a_follower_of_an_idle_partition_counts_as_caught_up_until_its_last_fetch(scene):
    await scene.create([A, B, C])
    await scene.write(b"everywhere")
    await trio.sleep(5 * LAG_S)
    assert not scene.requests(fetch.Request, B, A)[-1].request.topics
    scene.network.cut(A, B)
    cut_at = trio.current_time()

    await scene.write(b"not on B")

    assert LAG_S - 0.6 <= trio.current_time() - cut_at <= 1.5 * LAG_S + 0.1
    assert scene.isr() == {A, C}


@schedule({"replica.fetch.wait.max.ms": 5000, "replica.lag.time.max.ms": 30_000})
async def test_a_new_partition_joins_a_followers_session_at_once_and_alone(scene):
    await scene.create([A, B])
    await scene.write(b"first")
    await trio.sleep(0.1)
    earlier, began = len(scene.requests(fetch.Request, B, A)), trio.current_time()
    await scene.create([A, B], topic="new")
    await scene.write(b"not delayed", topic="new")
    assert trio.current_time() - began < 1
    later = [each.request for each in scene.requests(fetch.Request, B, A)[earlier:]]
    assert all(request.session_epoch > 0 for request in later)
    named = {topic.topic_id for request in later for topic in request.topics}
    assert named == {scene.replica(A, "new").log.topic_id}


@schedule({"replica.lag.time.max.ms": 30_000})
async def test_a_response_to_an_earlier_epoch_is_discarded_and_the_session_goes_on(scene):
    await scene.create([A, B], topic="idle")
    await scene.create([A, B, C])
    await scene.write(b"first")
    await scene.until(lambda: scene.replica(B).high_watermark == 1)
    trap = scene.network.hold(
        fetch.Request,
        source=B,
        target=A,
        replies=True,
        where=lambda message: any(each.high_watermark == 2 for each in fetched(message)),
    )
    await scene.write(b"second")
    await trap.caught()
    earlier, epoch = len(scene.requests(fetch.Request, B, A)), scene.state().leader_epoch
    await scene.reassign([A, B])
    await scene.until(lambda: scene.replica(B).state.leader_epoch > epoch)

    trap.release()

    await trio.sleep(2)
    assert scene.replica(B).high_watermark == 2
    later = [each.request for each in scene.requests(fetch.Request, B, A)[earlier:]]
    assert all(request.session_epoch > 0 for request in later)


@schedule({"max.incremental.fetch.session.cache.slots": 1})
async def test_a_follower_takes_a_consumers_session_whose_wait_then_ends(scene):
    await scene.create([A])
    await scene.write(b"read already")
    session = Session(scene, 12)
    await session.fetch(), await session.fetch()
    waiting = scene.begin(session.fetch(min_bytes=1, max_wait_ms=4000))
    await trio.sleep(0.1)
    began_at = trio.current_time()

    await scene.create([A, B], topic="replicated")

    assert await waiting.outcome() == []
    assert trio.current_time() - began_at < 1
    await trio.sleep(2)
    assert scene.requests(fetch.Request, B, A)[-1].request.session_epoch > 0


@schedule({"replica.high.watermark.checkpoint.interval.ms": 100})
async def test_the_checkpoint_keeps_an_idle_high_watermark_and_drops_a_deleted_one(scene):
    async def checkpointed():
        await trio.sleep(0.5)
        return sorted(read_replication_checkpoint(directory).offsets.values())

    for topic in (TOPIC, "idle"):
        await scene.create([A, B], topic=topic)
        await scene.write(b"first", topic=topic)
    directory = scene.replica(A).log.directory
    assert await checkpointed() == [1, 1]
    await scene.write(b"second")
    assert await checkpointed() == [1, 2]
    await scene.delete()
    scene.ledger.forfeit(TOPIC, [0, 1])
    assert await checkpointed() == [1]
