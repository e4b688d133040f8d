"""A request for many topics is served in slices, and answered as if it were not."""

import pytest

from compat_tests.harness.brokers import Wirebroker
from tests.support.batches import batch, values_in
from tests.support.client import Client, fetch_request
from wirebroker.api.large_requests import SLICE_SIZE
from wirebroker.controller.dynamic_configs import MAX_RESOURCES
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_partition_reassignments as reassign
from wirebroker.protocol.messages import (
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
    elect_leaders,
    metadata,
)
from wirebroker.protocol.messages import incremental_alter_configs as configs

COUNT = 2 * SLICE_SIZE + 10
NAMES = [f"t{number}" for number in range(COUNT)]


@pytest.fixture
def client(start_broker):
    with Client(start_broker({"max.partitions": COUNT})) as connected:
        yield connected


def create(client, names, **fields):
    topics = [create_topics.CreatableTopic(name, 1, 1) for name in names]
    topics[-1].configs = [create_topics.CreatableTopicConfig("retention.ms", "5000000")]
    return client.call(create_topics.Request(topics, **fields)).topics


def test_many_topics_are_created_described_read_and_deleted_in_order(client):
    created = create(client, NAMES)
    assert [(each.name, each.error_code) for each in created] == [(name, 0) for name in NAMES]
    assert [each.name for each in client.call(metadata.Request(None)).topics] == NAMES

    asked = [describe_configs.DescribeConfigsResource(2, n, ["retention.ms"]) for n in NAMES]
    results = client.call(describe_configs.Request(asked)).results
    assert [each.configs[0].value for each in results] == ["604800000"] * (COUNT - 1) + ["5000000"]

    for name in NAMES[0], NAMES[-1]:
        client.produce(name, batch(name.encode()))
    request = fetch_request("")
    request.topics = [fetch_request(name).topics[0] for name in NAMES]
    read = [values_in(each.partitions[0].records) for each in client.call(request, 12).responses]
    assert read == [{0: b"t0"}, *[{}] * (COUNT - 2), {0: NAMES[-1].encode()}]

    doomed = [delete_topics.DeleteTopicState(name) for name in NAMES]
    doomed.append(delete_topics.DeleteTopicState(None, created[0].topic_id))  # Also by its id.
    deleted = client.call(delete_topics.Request(doomed)).responses
    expected = [("t0", ErrorCode.INVALID_REQUEST), *((name, 0) for name in NAMES[1:])]
    assert [(each.name, each.error_code) for each in deleted] == expected
    assert [each.name for each in client.call(metadata.Request(None)).topics] == ["t0"]


@pytest.mark.parametrize("validate_only", [True, False])
def test_max_partitions_counts_every_slice(client, validate_only):
    results = create(client, [*NAMES, "one-too-many"], validate_only=validate_only)
    assert [each.error_code for each in results] == [0] * COUNT + [ErrorCode.POLICY_VIOLATION]
    assert len(client.call(metadata.Request(None)).topics) == (0 if validate_only else COUNT)


@pytest.mark.parametrize("validate_only", [True, False])
def test_max_partitions_counts_every_slice_of_added_partitions(client, validate_only):
    names = NAMES[: COUNT // 2 + 1]
    create(client, names)
    grown = [create_partitions.CreatePartitionsTopic(name, 2, None) for name in names]
    results = client.call(create_partitions.Request(grown, 60_000, validate_only)).results
    fitting = COUNT - len(names)
    assert [each.error_code for each in results] == [0] * fitting + [ErrorCode.POLICY_VIOLATION] * 2
    counts = [len(each.partitions) for each in client.call(metadata.Request(None)).topics]
    assert counts == ([1] * len(names) if validate_only else [2] * fitting + [1, 1])


def test_many_topics_are_reassigned_and_have_elections(client):
    create(client, NAMES)
    moves = [reassign.ReassignableTopic(n, [reassign.ReassignablePartition(0, [1])]) for n in NAMES]
    moves[-1].partitions[0].replicas = [2]
    moved = client.call(reassign.Request(topics=moves)).responses
    codes = [each.partitions[0].error_code for each in moved]
    assert codes == [0] * (COUNT - 1) + [ErrorCode.INVALID_REPLICA_ASSIGNMENT]

    named = [elect_leaders.TopicPartitions(name, [0]) for name in NAMES]
    for topics, expected in (named, [ErrorCode.ELECTION_NOT_NEEDED]), (None, []):
        results = client.call(elect_leaders.Request(0, topics)).replica_election_results
        found = [(each.topic, [p.error_code for p in each.partition_result]) for each in results]
        assert found == [(name, expected) for name in NAMES]


def test_a_topics_entries_affect_each_other_however_far_apart(tmp_path):
    with Wirebroker(tmp_path, brokers=2) as cluster, Client(cluster) as client:
        on_first = [create_topics.CreatableReplicaAssignment(0, [1])]
        client.call(create_topics.Request([create_topics.CreatableTopic("x", -1, -1, on_first)]))
        entries = [("x", [2]), *((name, [1]) for name in NAMES), ("x", None)]
        topics = [
            reassign.ReassignableTopic(name, [reassign.ReassignablePartition(0, replicas)])
            for name, replicas in entries
        ]
        first, *_, last = client.call(reassign.Request(topics=topics)).responses
    codes = first.partitions[0].error_code, last.partitions[0].error_code
    assert codes == (0, ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)


def test_many_topics_configs_are_altered_each_by_itself(client):
    create(client, NAMES)
    values = ["1000"] * (COUNT - 1) + ["soon"]
    resources = [
        configs.AlterConfigsResource(2, name, [configs.AlterableConfig("retention.ms", 0, value)])
        for name, value in zip(NAMES, values, strict=True)
    ]
    results = client.call(configs.Request(resources)).responses
    assert [each.error_code for each in results] == [0] * (COUNT - 1) + [ErrorCode.INVALID_CONFIG]
    asked = [describe_configs.DescribeConfigsResource(2, n, ["retention.ms"]) for n in NAMES]
    results = client.call(describe_configs.Request(asked)).results
    assert [each.configs[0].value for each in results] == [*values[:-1], "5000000"]


@pytest.mark.slow
@pytest.mark.parametrize("validate_only", [True, False])
def test_the_limit_on_groups_with_configs_counts_every_slice(client, validate_only):
    def configure(numbers, **fields):
        edit = [configs.AlterableConfig("consumer.session.timeout.ms", 0, "50000")]
        groups = [configs.AlterConfigsResource(32, f"g{n}", edit) for n in numbers]
        return [e.error_code for e in client.call(configs.Request(groups, **fields)).responses]

    assert configure([0]) == [0]
    codes = configure(range(1, MAX_RESOURCES + 1), validate_only=validate_only)
    assert codes == [0] * (MAX_RESOURCES - 1) + [ErrorCode.POLICY_VIOLATION]


@pytest.mark.parametrize("validate_only", [True, False])
def test_names_in_one_request_do_not_collide_whichever_slices_hold_them(client, validate_only):
    results = create(client, ["a.b", *NAMES[:SLICE_SIZE], "a_b"], validate_only=validate_only)
    assert {each.error_code for each in results} == {0}


def test_an_idle_partition_that_changes_while_a_large_fetch_begins_still_completes_it(
    start_broker,
):
    broker = start_broker()
    with Client(broker) as consumer, Client(broker) as producer:
        idle, wide = consumer.create_topic(), consumer.create_topic(partitions=1500)
        request = fetch_request(wide, min_bytes=1, session_epoch=0)
        (moved,) = request.topics
        moved.partitions = [fetch_request(wide, 0, n).topics[0].partitions[0] for n in range(1500)]
        for offset in range(3):
            for topics in ([moved, *fetch_request(idle, offset).topics], []):  # It becomes idle.
                request.topics, request.max_wait_ms = topics, 0
                request.session_id = consumer.call(request, 12).session_id
                request.session_epoch += 1
            request.topics, request.max_wait_ms = [moved], 600_000
            consumer.send(request, 12)
            request.session_epoch += 1
            producer.produce(idle, batch(b"awaited"))
            (answer,) = consumer.receive().responses
            assert values_in(answer.partitions[0].records) == {offset: b"awaited"}
