"""Raw requests to the brokers of one `wirebroker serve --brokers N`, each to the one named."""

import uuid
from contextlib import suppress
from types import SimpleNamespace

from compat_tests.harness.waiting import settled
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol.messages import alter_partition_reassignments as alter
from wirebroker.protocol.messages import create_topics, metadata


def client_of(cluster, node_id):
    host, port = cluster.addresses[node_id]
    return Client(SimpleNamespace(host=host, port=port))


def ask(cluster, request, node_id=None, version=None):
    """Without `node_id`, the first broker that is running."""
    if node_id is not None:
        with client_of(cluster, node_id) as client:
            return client.call(request, version)
    for each in cluster.addresses:
        with suppress(ConnectionRefusedError):
            return ask(cluster, request, each, version)
    raise AssertionError("no broker is listening")


def create(cluster, assignment, configs=None, node_id=None):
    name = f"topic-{uuid.uuid4().hex[:12]}"
    placed = [create_topics.CreatableReplicaAssignment(*each) for each in enumerate(assignment)]
    settings = [create_topics.CreatableTopicConfig(*pair) for pair in (configs or {}).items()]
    wanted = create_topics.CreatableTopic(name, -1, -1, placed, settings)
    (result,) = ask(cluster, create_topics.Request([wanted]), node_id).topics
    assert result.error_code == 0, result.error_message
    return name


def describe(cluster, topic, node_id=None):
    asked = [metadata.MetadataRequestTopic(name=topic)]
    return ask(cluster, metadata.Request(asked, allow_auto_topic_creation=False), node_id).topics[0]


def partitions(cluster, topic, node_id=None):
    return describe(cluster, topic, node_id).partitions


def await_full_isr(cluster, topic):
    settled(
        lambda: partitions(cluster, topic),
        lambda states: all(set(each.isr_nodes) == set(each.replica_nodes) for each in states),
    )


def move(cluster, topic, *targets, node_id=None, may_resize=True):
    """Names partition 0 once for each target, and returns the error codes."""
    mentions = [alter.ReassignablePartition(0, target) for target in targets]
    request = alter.Request(60_000, may_resize, [alter.ReassignableTopic(topic, mentions)])
    return [each.error_code for each in ask(cluster, request, node_id).responses[0].partitions]


def leader_of(cluster, topic, partition=0):
    return client_of(cluster, partitions(cluster, topic)[partition].leader_id)


def write(cluster, topic, values, partition=0):
    with leader_of(cluster, topic, partition) as leader:
        for value in values:
            assert leader.produce(topic, batch(value), partition).error_code == 0


def read(cluster, topic, partition=0):
    with leader_of(cluster, topic, partition) as leader:
        data = leader.fetch(topic, 0, partition)
    assert data.error_code == 0
    return list(values_in(data.records).values())


def segments(cluster, node_id, topic, partition=0):
    """That replica's batches, end to end."""
    directory = cluster.share_of(cluster.log_dir, node_id) / f"{topic}-{partition}"
    return b"".join(path.read_bytes() for path in sorted(directory.glob("*.log")))
