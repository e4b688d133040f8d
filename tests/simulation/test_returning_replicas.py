"""A replica comes back with a log that its leader can no longer compare with its own."""

import pytest
import trio

from tests.support.batches import batch
from tests.support.simulator.host import true_time_ms
from tests.support.simulator.stage import simulate
from tests.support.simulator.watcher import stored_entries
from wirebroker.protocol.messages import alter_partition_reassignments as reassignments
from wirebroker.protocol.messages import delete_records, elect_leaders, fetch

COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": 500,
    "min.cleanable.dirty.ratio": 0,
    "delete.retention.ms": 100,
}
QUICK_CLEANER = {"log.cleaner.backoff.ms": 200}


def record(key, value=b"value", **fields):
    return batch(value, keys=[key], timestamps=[true_time_ms()], **fields)


async def write(cluster, records, acks=-1):
    leader = cluster.state("t").leader
    await cluster.until(lambda: cluster.replica(leader, "t").is_leader)
    result = await cluster.client().produce(leader, "t", records, acks=acks)
    assert result.error_code == 0
    return result.base_offset


async def lose_the_lead_with(cluster, *unshared):
    """Broker 1 alone gets these, and stops."""
    trap = cluster.network.hold(fetch.Request, target=1, replies=True)
    for records in unshared:
        await write(cluster, records, acks=1)
    await cluster.stop(1, hand_over=False)
    trap.drop()
    await cluster.until(lambda: cluster.state("t").leader == 2)


def deletion(offset, timeout_ms=5000):
    wanted = [delete_records.DeleteRecordsPartition(0, offset)]
    return delete_records.Request([delete_records.DeleteRecordsTopic("t", wanted)], timeout_ms)


async def delete_before(cluster, offset):
    response = await cluster.client().call(2, deletion(offset))
    assert response.topics[0].partitions[0].low_watermark == offset


async def reassign(cluster, replicas):
    topics = [
        reassignments.ReassignableTopic("t", [reassignments.ReassignablePartition(0, replicas)])
    ]
    response = await cluster.client().admin(reassignments.Request(topics=topics))
    assert response.responses[0].partitions[0].error_code == 0


def keys_on(cluster, node_id):
    return [entry.key for entry in stored_entries(cluster.replica(node_id, "t")).values()]


@pytest.mark.parametrize("unshared", [1, 2])
def test_an_unshared_batch_below_the_leaders_start_is_not_taken_for_written(unshared):
    async def story(cluster):
        await cluster.client().create_topic("t", [[1, 2, 3]])
        await write(cluster, record(b"shared"))
        lost = [record(b"lost", producer=(7, 0), sequence=n) for n in range(unshared)]
        await lose_the_lead_with(cluster, *lost)
        await write(cluster, record(b"other"))
        await delete_before(cluster, 2)
        await cluster.start(1)
        await cluster.until(lambda: 1 in cluster.state("t").isr)
        await cluster.client().admin(elect_leaders.Request(0, None))
        assert cluster.state("t").leader == 1
        assert await write(cluster, lost[0]) == 2

    simulate(story)


def test_a_replica_in_sync_keeps_its_producers_when_all_records_are_deleted():
    async def story(cluster):
        await cluster.client().create_topic("t", [[1, 2, 3]])
        await write(cluster, record(b"shared", producer=(7, 0)))
        await trio.sleep(1)
        trap = cluster.network.hold(fetch.Request, source=3, target=2)
        await cluster.stop(1)
        await trap.caught()
        cluster.tasks.start_soon(delete_before, cluster, 1)
        await cluster.until(lambda: cluster.replica(2, "t").log.start_offset == 1)
        trap.release()
        await cluster.until(lambda: cluster.replica(3, "t").log.start_offset == 1)
        assert list(cluster.replica(3, "t").log.producers.states) == [7]

    simulate(story)


def test_a_leader_that_has_recovered_a_compacted_copy_still_finds_where_logs_part():
    async def story(cluster):
        await cluster.client().create_topic("t", [[1, 2, 3]], COMPACTED)
        await write(cluster, record(b"shared"))
        await lose_the_lead_with(cluster, record(b"lost"))
        await cluster.stop(3)
        cluster.wipe(3)
        for _ in range(4):
            await write(cluster, record(b"busy"))
            await trio.sleep(1)
        assert 1 not in stored_entries(cluster.replica(2, "t"))
        cluster.settings["log.cleaner.enable"] = "false"
        await cluster.start(3)
        await cluster.until(lambda: 3 in cluster.state("t").isr)
        await cluster.stop(2)
        await cluster.crash(3)
        await cluster.start(3)
        await cluster.start(1)
        await cluster.until(lambda: 1 in cluster.state("t").isr)
        assert b"lost" not in keys_on(cluster, 1)

    simulate(story, settings=QUICK_CLEANER)


@pytest.mark.parametrize("absence", ["stop", "isolate"])
def test_a_replica_taken_away_and_given_back_while_absent_brings_no_deleted_key_back(absence):
    async def story(cluster):
        await cluster.client().create_topic("t", [[1, 2, 3]], COMPACTED)
        await write(cluster, record(b"deleted"))
        await (cluster.stop(3) if absence == "stop" else cut_off(cluster, 3))
        await reassign(cluster, [1, 2])
        await write(cluster, record(b"deleted", None))
        while b"deleted" in keys_on(cluster, 1):
            await write(cluster, record(b"busy"))
            await trio.sleep(1)
        await reassign(cluster, [1, 2, 3])
        cluster.heal()
        if absence == "stop":
            await cluster.start(3)
        await cluster.until(lambda: 3 in cluster.state("t").isr)
        assert b"deleted" not in keys_on(cluster, 3)

    async def cut_off(cluster, node_id):
        cluster.isolate(node_id)
        await cluster.until(lambda: cluster.registry.image.nodes[node_id].is_fenced)

    simulate(story, settings=QUICK_CLEANER)


def test_a_log_that_is_empty_because_all_was_deleted_is_still_the_longest():
    async def story(cluster):
        await cluster.client().create_topic("t", [[2, 3]], {"min.insync.replicas": 2})
        await write(cluster, first := record(b"first"))
        await write(cluster, record(b"second"))
        cluster.network.cut(2, 3)
        cluster.tasks.start_soon(cluster.client().call, 2, deletion(2, timeout_ms=0))
        await cluster.until(lambda: cluster.replica(2, "t").log.start_offset == 2)
        await trio.sleep(0.1)
        path = cluster.replica(3, "t").log.segments[0].path
        for node_id in cluster.ids:
            await cluster.crash(node_id)
        disk = cluster.hosts[3].disk
        disk.overwrite(path, disk.contents(path)[path][: len(first)])
        cluster.heal()
        await cluster.start(*cluster.ids)
        await cluster.until(lambda: len(cluster.state("t").isr) == 2)
        await trio.sleep(0.1)
        assert await write(cluster, record(b"third")) == 2

    simulate(story)
