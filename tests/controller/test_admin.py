"""Unregistering a broker, and what the quorum and feature APIs say in a cluster."""

import pytest
import trio

from tests.support.batches import batch, values_in
from tests.support.simulator.stage import simulate
from wirebroker.controller.backends.embedded.sqlite_store import SqliteStore
from wirebroker.host.real.machine import RealHost
from wirebroker.metadata.image import (
    NO_LEADER,
    BrokerRegistration,
    BrokerUnregistered,
    MetadataImage,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_partition_reassignments as reassignments
from wirebroker.protocol.messages import (
    api_versions,
    describe_cluster,
    describe_quorum,
    elect_leaders,
    metadata,
    unregister_broker,
    unregister_controller,
    update_features,
)

RECORD = batch(b"a", timestamps=[0])
REGISTERED = describe_cluster.Request(include_fenced_brokers=True)


async def unregister(cluster, node_id):
    """Through a broker that has to pass it on, if one is running."""
    await cluster.until(lambda: cluster.controller_id is not None)
    asked = max(filter(cluster.is_ready, cluster.ids), key=lambda n: n != cluster.controller_id)
    return (await cluster.client().call(asked, unregister_broker.Request(node_id))).error_code


async def retire(cluster, node_id):
    await cluster.stop(node_id)
    await cluster.until(lambda: cluster.registry.image.nodes[node_id].is_fenced)
    assert await unregister(cluster, node_id) == ErrorCode.NONE


@pytest.mark.slow
def test_partitions_go_on_with_an_unregistered_replica_and_can_be_moved_off_it():
    async def story(cluster):
        client = cluster.client()
        await client.create_topic("t", [[3, 1]])
        assert await unregister(cluster, 3) == ErrorCode.INVALID_REQUEST  # It is running.
        await retire(cluster, 3)
        assert await unregister(cluster, 3) == ErrorCode.BROKER_ID_NOT_REGISTERED

        await cluster.crash(cluster.controller_id)
        await cluster.start(*(n for n in (1, 2) if not cluster.is_running(n)))
        await cluster.until(lambda: cluster.replica(1, "t").is_leader)
        assert [b.broker_id for b in (await client.call(2, REGISTERED)).brokers] in ([1, 2], [2, 1])
        assert (await client.produce(1, "t", RECORD)).error_code == 0
        (partition,) = (await client.call(1, metadata.Request(None))).topics[0].partitions
        assert (partition.replica_nodes, partition.offline_replicas) == ([3, 1], [3])

        move = reassignments.ReassignableTopic(
            "t", [reassignments.ReassignablePartition(0, [1, 2])]
        )
        await client.admin(reassignments.Request(topics=[move]))
        await cluster.until(lambda: cluster.state("t").replicas == (1, 2))
        assert cluster.replica(2, "t").log.end_offset == 1

    simulate(story)


@pytest.mark.slow
def test_an_unregistered_broker_may_return_and_catches_up():
    async def story(cluster):
        await cluster.client().create_topic("t", [[1, 3]])
        await retire(cluster, 3)
        await cluster.client().produce(1, "t", RECORD)
        await cluster.start(3)
        await cluster.until(lambda: 3 in cluster.state("t").isr)
        assert cluster.replica(3, "t").log.end_offset == 1

    simulate(story)


@pytest.mark.slow
def test_unregistering_the_only_complete_replica_loses_nothing_unless_asked_to():
    async def story(cluster):
        client = cluster.client()
        for topic in ("kept", "given-up"):
            await client.create_topic(topic, [[3, 1]])
        await cluster.stop(1)
        await client.produce(3, "kept", RECORD)
        await retire(cluster, 3)
        await cluster.start(1)
        await trio.sleep(5)
        assert cluster.state("kept").leader == NO_LEADER

        await client.admin(
            elect_leaders.Request(1, [elect_leaders.TopicPartitions("given-up", [0])])
        )
        assert cluster.state("given-up").leader == 1
        await cluster.start(3)
        await cluster.until(lambda: len(cluster.state("kept").isr) == 2)
        assert values_in((await client.fetch(3, "kept")).records) == {0: b"a"}

    simulate(story)


@pytest.mark.trio
async def test_sqlite_forgets_that_broker_alone(tmp_path):
    store, image = SqliteStore(RealHost(), str(tmp_path / "metadata.sqlite")), MetadataImage()
    await store.load()
    for changes in (
        [BrokerRegistration(n, 1, (), None, ()) for n in (1, 10, 2)],
        [BrokerUnregistered(1)],
    ):
        image = image.apply(changes, image.version + 1)
        await store.commit(image, changes)
    assert sorted((await store.load()).nodes) == [2, 10]
    store.close()


@pytest.mark.slow
def test_every_broker_names_the_controller_as_the_quorum_also_after_a_failover():
    topic = describe_quorum.RequestedTopicData(
        "__cluster_metadata", [describe_quorum.RequestedPartitionData(0)]
    )

    async def term(cluster):
        client, active = cluster.client(), cluster.controller_id
        live = list(filter(cluster.is_ready, cluster.ids))
        await trio.sleep(1)
        for asked in live:
            reply = await client.call(asked, describe_quorum.Request([topic]))
            (quorum,) = reply.topics[0].partitions
            assert [voter.replica_id for voter in quorum.current_voters] == [active]
            assert (quorum.leader_id, reply.nodes[0].node_id) == (active, active)
            ends = {each.replica_id: each.log_end_offset for each in quorum.observers}
            assert ends == {each: quorum.high_watermark for each in live if each != active}
            replies = [await client.call(asked, unregister_controller.Request(n)) for n in live]
            assert [each.error_code for each in replies] == [
                ErrorCode.INVALID_REQUEST if n == active else ErrorCode.CONTROLLER_ID_NOT_REGISTERED
                for n in live
            ]
        return quorum.leader_epoch

    async def story(cluster):
        first = await term(cluster)
        await cluster.stop(cluster.controller_id)
        await cluster.until(lambda: cluster.controller_id is not None)
        assert await term(cluster) > first

    simulate(story)


def test_each_feature_is_supported_at_its_one_level_and_no_other_is_pretended(client):
    reply = client.call(api_versions.Request("tests", "1"))
    levels = {each.name: each.max_version_level for each in reply.finalized_features}
    supported = {
        each.name: (each.min_version, each.max_version) for each in reply.supported_features
    }
    assert supported == {name: (level, level) for name, level in levels.items()}
    assert levels["eligible.leader.replicas.version"] == 1

    for name, level in levels.items():
        for wanted, code in ((level, 0), (level - 1, ErrorCode.INVALID_UPDATE_VERSION)):
            downgrade = update_features.FeatureUpdateKey(name, wanted, upgrade_type=2)
            assert client.call(update_features.Request(1000, [downgrade])).error_code == code
