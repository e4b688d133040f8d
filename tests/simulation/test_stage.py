"""The stage does to brokers what it says, or the runs on it would prove nothing."""

import logging

import pytest
import trio

from tests.support.batches import batch, values_in
from tests.support.simulator.stage import simulate
from wirebroker.controller.backends.backend import SessionState
from wirebroker.metadata.image import TopicAdded
from wirebroker.protocol.messages import fetch, produce


def record(value):
    return batch(value, timestamps=[0])


async def with_topic(cluster, replicas=(1, 2, 3)):
    client = cluster.client()
    await client.create_topic("t", [list(replicas)])
    assert (await client.produce(replicas[0], "t", record(b"a"))).error_code == 0
    return client


@pytest.mark.parametrize("fault", ["stop", "crash", "cut_power"])
def test_a_follower_takes_over_and_the_old_leader_returns(fault):
    async def story(cluster):
        client = await with_topic(cluster)
        await getattr(cluster, fault)(1)
        await cluster.until(lambda: cluster.replica(2, "t").is_high_watermark_current)
        assert values_in((await client.fetch(2, "t")).records) == {0: b"a"}
        cluster.wipe(1)
        await cluster.start(1)
        await cluster.until(lambda: 1 in cluster.state("t").isr)
        assert cluster.replica(1, "t").log.end_offset == 1

    simulate(story)


def test_a_crash_is_no_clean_stop():
    async def story(cluster):
        await with_topic(cluster)
        operations = len(cluster.hosts[1].disk.operations)
        await cluster.crash(1)
        assert len(cluster.hosts[1].disk.operations) == operations
        assert 1 in cluster.registry.sessions

    simulate(story)


def test_only_a_power_cut_loses_what_was_not_synced():
    def kept(fault, seed):
        async def story(cluster):
            await with_topic(cluster, [1])
            await getattr(cluster, fault)(1)
            await cluster.start(1)
            return cluster.replica(1, "t").log.end_offset

        return simulate(story, seed=seed, brokers=1)

    assert {kept("crash", seed) for seed in range(4)} == {1}
    assert 0 in {kept("cut_power", seed) for seed in range(4)}


def test_a_paused_broker_does_nothing_until_it_is_resumed():
    async def story(cluster):
        client = await with_topic(cluster)
        with cluster.paused(3):
            operations = len(cluster.hosts[3].disk.operations)
            await client.produce(1, "t", record(b"b"), acks=1)
            await cluster.until(lambda: 3 not in cluster.registry.sessions)
            assert len(cluster.hosts[3].disk.operations) == operations
            assert cluster.replica(3, "t").log.end_offset == 1
        await cluster.until(lambda: 3 in cluster.state("t").isr)
        assert cluster.replica(3, "t").log.end_offset == 2

    simulate(story)


def test_a_held_reply_arrives_when_it_is_released():
    async def story(cluster):
        client = await with_topic(cluster)
        trap = cluster.network.hold(fetch.Request, source=2, target=1, replies=True)
        await client.produce(1, "t", record(b"b"), acks=1)
        (data,) = (await trap.caught()).response.responses[0].partitions
        assert values_in(data.records) == {1: b"b"}
        await trio.sleep(1)
        assert cluster.replica(2, "t").log.end_offset == 1
        trap.release()
        await cluster.until(lambda: cluster.replica(2, "t").log.end_offset == 2, within_s=0.1)

    simulate(story)


def test_a_dropped_request_takes_its_connection_with_it():
    async def story(cluster):
        client = await with_topic(cluster)
        trap = cluster.network.hold(produce.Request, where=lambda m: m.request.acks == 1)

        async def drop():
            await trap.caught()
            trap.drop()

        cluster.tasks.start_soon(drop)
        with pytest.raises(ConnectionResetError):
            await client.produce(1, "t", record(b"b"), acks=1)
        assert cluster.replica(1, "t").log.end_offset == 1

    simulate(story)


def test_an_isolated_controller_is_suspended_before_it_is_replaced():
    async def story(cluster):
        old = cluster.controller_id
        session = cluster.registry.sessions[old]
        cluster.isolate(old)
        await cluster.until(lambda: session.state is SessionState.SUSPENDED)
        assert cluster.registry.controller_id == old
        await cluster.until(lambda: cluster.controller_id not in (None, old))
        assert session.state is SessionState.SUSPENDED
        cluster.heal()
        await cluster.until(lambda: cluster.parts(old).metadata.broker_epoch > session.epoch)
        assert cluster.registry.image.version >> 32 == 2

    simulate(story)


def test_a_spoiled_commit_is_kept_in_part():
    async def story(cluster):
        cluster.registry.spoil_commit(0.5, lambda changes: isinstance(changes[0], TopicAdded))
        with pytest.raises(AssertionError, match="lost in the middle"):
            await cluster.client().create_topic("t", [[1]] * 6)
        assert len(cluster.registry.image.topics["t"].partitions) == 2

    simulate(story)


def test_a_logged_bug_fails_the_story_and_names_the_seed():
    async def story(cluster):
        logging.getLogger("wirebroker").error("Oops", exc_info=ValueError())

    with pytest.raises(AssertionError, match="bug logged: Oops\nThe seed was 7"):
        simulate(story, seed=7, brokers=1)
