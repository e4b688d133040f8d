"""A broker that starts can create its internal topics, whatever their settings are."""

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from wirebroker.config import definitions
from wirebroker.config.settings import SettingError, Settings
from wirebroker.controller.topics import MAX_PARTITIONS_PER_REQUEST
from wirebroker.testing import Cluster

TOPICS = {
    "offsets.topic": "__consumer_offsets",
    "transaction.state.log": "__transaction_state",
    "share.coordinator.state.topic": "__share_group_state",
}


def test_segments_below_a_topics_minimum_are_raised_to_it(caplog):
    config = {f"{prefix}.segment.bytes": 8000 for prefix in TOPICS}
    config |= {f"{prefix}.num.partitions": 1 for prefix in TOPICS}
    _, least, _ = definitions.TOPIC["segment.bytes"].limits
    with Cluster(config=config) as cluster:
        servers = {"bootstrap.servers": cluster.bootstrap_servers}
        admin = AdminClient(servers | {"allow.auto.create.topics": True})
        for prefix, topic in TOPICS.items():
            admin.list_topics(topic, timeout=30)
            (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
            assert described.result(30)["segment.bytes"].value == str(least)
            assert f"{prefix}.segment.bytes is 8000" in caplog.text


@pytest.mark.parametrize("prefix", TOPICS)
def test_more_partitions_than_a_request_may_add_stop_the_start(prefix):
    name = f"{prefix}.num.partitions"
    Settings({name: str(MAX_PARTITIONS_PER_REQUEST)})
    with pytest.raises(SettingError, match=f"{name}: use at most"):
        Settings({name: str(MAX_PARTITIONS_PER_REQUEST + 1)})
