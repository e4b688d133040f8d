"""Whichever broker takes an admin request, every broker shows its effect by the time it replies."""

import pytest

from compat_tests.harness.brokers import Wirebroker
from tests.support.three_brokers import ask, create, describe, move, partitions
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    alter_configs,
    create_partitions,
    create_topics,
    delete_topics,
    describe_cluster,
    describe_configs,
    elect_leaders,
    metadata,
)
from wirebroker.protocol.messages import incremental_alter_configs as incremental

pytestmark = pytest.mark.slow

NODES = (1, 2, 3)
TOPIC, BROKER, LOGGER = 2, 4, 8
SET, DELETE = 0, 1

via_each_broker = pytest.mark.parametrize("via", NODES)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Wirebroker(tmp_path_factory.mktemp("cluster"), brokers=3) as cluster:
        yield cluster


def on_each(read):
    return [read(node_id) for node_id in NODES]


def alter(cluster, via, kind, name, key, value):
    edit = incremental.AlterableConfig(key, DELETE if value is None else SET, value)
    request = incremental.Request([incremental.AlterConfigsResource(kind, name, [edit])])
    return ask(cluster, request, via).responses[0].error_code


def setting(cluster, via, kind, name, key):
    resource = describe_configs.DescribeConfigsResource(kind, name, [key])
    (config,) = ask(cluster, describe_configs.Request([resource]), via).results[0].configs
    return config.value


def test_all_name_the_same_cluster_and_controller(cluster):
    replies = [
        ask(cluster, request, node_id)
        for request in (metadata.Request([]), describe_cluster.Request())
        for node_id in NODES
    ]

    ((_, controller),) = {(reply.cluster_id, reply.controller_id) for reply in replies}
    assert controller in NODES


@via_each_broker
def test_a_topic_is_created_grown_and_deleted(cluster, via):
    topic = create(cluster, [[2, 3]], node_id=via)
    assert on_each(lambda n: [p.leader_id for p in partitions(cluster, topic, n)]) == [[2]] * 3

    more = create_partitions.CreatePartitionsTopic(topic, 3, None)
    ask(cluster, create_partitions.Request([more]), via)
    assert on_each(lambda n: len(partitions(cluster, topic, n))) == [3] * 3

    ask(cluster, delete_topics.Request([delete_topics.DeleteTopicState(topic)]), via)
    codes = on_each(lambda n: describe(cluster, topic, n).error_code)
    assert codes == [ErrorCode.UNKNOWN_TOPIC_OR_PARTITION] * 3


@via_each_broker
def test_asking_about_a_topic_creates_it(cluster, via):
    topic = f"asked-of-{via}"

    ask(cluster, metadata.Request([metadata.MetadataRequestTopic(name=topic)]), via)

    assert on_each(lambda n: len(partitions(cluster, topic, n))) == [1] * 3


@via_each_broker
@pytest.mark.parametrize("version", [2, 7])
def test_a_refusal_comes_back_whole_at_the_version_asked(cluster, via, version):
    wanted = create_topics.CreatableTopic("too-wide", 1, 4)

    (result,) = ask(cluster, create_topics.Request([wanted]), via, version).topics

    assert result.error_code == ErrorCode.INVALID_REPLICATION_FACTOR
    assert "the 3 available" in result.error_message


@via_each_broker
def test_a_topics_settings_are_altered_both_ways(cluster, via):
    topic, key = create(cluster, [[1]]), "retention.ms"

    assert alter(cluster, via, TOPIC, topic, key, "1000") == 0
    assert on_each(lambda n: setting(cluster, n, TOPIC, topic, key)) == ["1000"] * 3

    whole = alter_configs.AlterConfigsResource(
        TOPIC, topic, [alter_configs.AlterableConfig(key, "7")]
    )
    ask(cluster, alter_configs.Request([whole]), via)
    assert on_each(lambda n: setting(cluster, n, TOPIC, topic, key)) == ["7"] * 3


@via_each_broker
def test_one_brokers_setting_goes_over_that_of_all(cluster, via):
    key = "log.retention.bytes"

    def values():
        return on_each(lambda n: setting(cluster, n, BROKER, str(n), key))

    assert alter(cluster, via, BROKER, "", key, "5000000") == 0
    assert values() == ["5000000"] * 3
    assert alter(cluster, via, BROKER, str(via), key, "7000000") == 0
    assert values() == ["7000000" if n == via else "5000000" for n in NODES]

    for name in ("", str(via)):
        assert alter(cluster, via, BROKER, name, key, None) == 0
    assert values() == ["-1"] * 3


@via_each_broker
@pytest.mark.parametrize(
    ("kind", "key", "value"), [(BROKER, "log.retention.bytes", "1"), (LOGGER, "root", "WARN")]
)
def test_a_broker_does_not_speak_for_another(cluster, via, kind, key, value):
    assert alter(cluster, via, kind, str(via % 3 + 1), key, value) == ErrorCode.INVALID_REQUEST


@via_each_broker
def test_a_log_level_is_set_by_the_broker_that_is_asked(cluster, via):
    name = "wirebroker.replica"

    assert alter(cluster, via, LOGGER, str(via), name, "ERROR") == 0
    assert setting(cluster, via, LOGGER, str(via), name) == "ERROR"

    assert alter(cluster, via, LOGGER, str(via), name, None) == 0
    assert setting(cluster, via, LOGGER, str(via), name) == "INFO"


@via_each_broker
def test_replicas_are_reordered_and_the_first_is_elected(cluster, via):
    topic = create(cluster, [[1, 2, 3]])

    assert move(cluster, topic, [3, 2, 1], node_id=via) == [0]
    assert on_each(lambda n: partitions(cluster, topic, n)[0].replica_nodes) == [[3, 2, 1]] * 3

    ask(cluster, elect_leaders.Request(0, [elect_leaders.TopicPartitions(topic, [0])]), via)
    assert on_each(lambda n: partitions(cluster, topic, n)[0].leader_id) == [3] * 3
