"""Real processes: what a share group keeps when they end, and what they load without one."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import settled
from tests.support import share_requests as asking
from tests.support.batches import batch
from tests.support.client import Client
from tests.support.share_requests import ACCEPT, REJECT, RELEASE, Session
from wirebroker.protocol.messages import find_coordinator, metadata

pytestmark = pytest.mark.slow


def client_of(broker, node_id):
    return Client(SimpleNamespace(host=broker.host, port=broker.port + node_id - 1))


def topic_named(broker, name):
    with Client(broker) as client:
        return client.call(metadata.Request([metadata.MetadataRequestTopic(name=name)])).topics[0]


@pytest.mark.parametrize(("brokers", "end"), [(1, "stop"), (1, "kill"), (3, "kill")])
def test_verdicts_and_delivery_counts_outlive_the_process(tmp_path, brokers, end):
    few = {"offsets.topic.num.partitions": 3, "share.coordinator.state.topic.num.partitions": 3}
    with Wirebroker(tmp_path, few, brokers) as broker:
        with Client(broker) as client:
            topic = topic_named(broker, client.create_topic())
            coordinator = client.call(find_coordinator.Request("g"), 3).node_id
        with client_of(broker, coordinator) as client:
            assert client.call(asking.resetting("g", topic.name, {0: 0})).error_code == 0
        with client_of(broker, topic.partitions[0].leader_id) as client:
            client.produce(topic.name, batch(b"a", b"b", b"c", b"d", b"e"))
            session = Session("g", "before", topic.topic_id)
            client.call(session.fetching(wait_ms=20_000))
            verdicts = {0: ACCEPT, 2: RELEASE, 3: REJECT}
            assert (
                asking.only_partition(client.call(session.acknowledging(verdicts))).error_code == 0
            )
            getattr(broker, end)()
        broker.start()

        def take():
            with client_of(broker, topic.partitions[0].leader_id) as client:
                reply = client.call(Session("g", "after", topic.topic_id).fetching(wait_ms=1000))
            return asking.deliveries_in(asking.only_partition(reply))

        assert settled(take) == {1: 1, 2: 2, 4: 1}
        assert (
            len(topic_named(broker, "__share_group_state").partitions[0].replica_nodes) == brokers
        )


def test_a_broker_loads_no_share_machinery_until_it_is_needed():
    program = (
        "import sys, wirebroker.server.broker, wirebroker.api.dispatch as d; d.find_apis();"
        "print(*(name for name in sys.modules if name.startswith('wirebroker.share.')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert loaded.split() == ["wirebroker.share.keys"]
