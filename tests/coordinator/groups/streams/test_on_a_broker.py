"""The handlers' own part: creating internal topics, and the switch for the whole protocol."""

import pytest

from compat_tests.clients.client import unique
from tests.coordinator.groups.streams.stage import statuses
from tests.support.client import Client
from wirebroker.coordinator.groups.streams.statuses import StatusCode
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import find_coordinator, streams_group_describe
from wirebroker.protocol.messages import streams_group_heartbeat as wire

pytestmark = pytest.mark.slow


def join(client, group_id, *subtopologies):
    client.call(find_coordinator.Request(group_id), 3)
    request = wire.Request(group_id, "thread", rebalance_timeout_ms=60_000)
    request.topology = wire.Topology(0, subtopologies)
    request.active_tasks = request.standby_tasks = request.warmup_tasks = []
    return client.call(request)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (
            {"partitions": 1, "topic_configs": [wire.KeyValue("retention.ms", "long")]},
            "retention.ms",
        ),
        ({"partitions": 1, "replication_factor": 3}, "lenient.replication"),
        ({"partitions": 10_001}, "10000"),
    ],
)
def test_the_status_says_why_an_internal_topic_cannot_be_made(client, fields, cause):
    topic = wire.TopicInfo(unique("unmakeable"), **fields)

    reply = join(client, topic.name, wire.Subtopology("0", repartition_source_topics=[topic]))

    assert statuses(reply) == [StatusCode.MISSING_INTERNAL_TOPICS]
    assert cause in reply.status[0].status_detail


def test_streams_groups_can_be_turned_off(start_broker):
    with Client(start_broker({"group.coordinator.rebalance.protocols": "classic"})) as client:
        (described,) = client.call(streams_group_describe.Request(["app"])).groups
        codes = {join(client, "app").error_code, described.error_code}
    assert codes == {ErrorCode.UNSUPPORTED_VERSION}
