"""Consumer groups on whole brokers, in the simulator."""

import pytest

from tests.support.simulator.client import GROUP
from tests.support.simulator.consumer_groups import GROUP_ID, AssignedMember
from tests.support.simulator.plan import TOPIC
from tests.support.simulator.stage import simulate
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import consumer_group_describe, consumer_group_heartbeat

pytestmark = pytest.mark.slow


async def rounds(*members):
    for _ in range(3):
        for member in members:
            await member.heartbeat()
    return [(m.epoch, [list(topic.partitions) for topic in m.owned]) for m in members]


@pytest.mark.parametrize("fault", ["stop", "cut_power"])
def test_a_new_coordinator_goes_on_from_the_middle_of_a_rebalance(fault):
    async def story(cluster):
        client, owners = cluster.client(), {}
        await client.create_topic(TOPIC, [[1, 2, 3]] * 2)
        first = AssignedMember(cluster, "first", owners, subscribed_topic_regex=f"{TOPIC}.*")
        second = AssignedMember(cluster, "second", owners)
        assert await rounds(first) == [(2, [[0, 1]])]
        assert await rounds(second) == [(3, [])]

        await getattr(cluster, fault)(await client.find_coordinator(1, GROUP_ID, GROUP))

        assert await rounds(second) == [(3, [])]
        assert await rounds(first, second) == [(3, [[0]]), (3, [[1]])]

    settings = {"group.consumer.assignment.interval.ms": 0, "offsets.topic.replication.factor": 3}
    simulate(story, settings=settings)


def test_a_broker_that_is_told_not_to_serve_them_says_so():
    async def story(cluster):
        client = cluster.client()
        beat = await client.call(1, consumer_group_heartbeat.Request("g", "m"))
        described = await client.call(1, consumer_group_describe.Request(["g"]))

        for reply in (beat, *described.groups):
            assert reply.error_code == ErrorCode.UNSUPPORTED_VERSION
            assert "group.coordinator.rebalance.protocols" in reply.error_message

    simulate(story, settings={"group.coordinator.rebalance.protocols": "classic"})
