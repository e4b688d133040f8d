"""Raw requests about partitions that move, or that are led elsewhere.

With `--broker kafka` the same is asked of three Apache Kafka nodes.
"""

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.clusters import cluster_of
from compat_tests.harness.waiting import assert_becomes, settled
from tests.support import three_brokers
from tests.support.batches import batch
from tests.support.client import produce_request
from tests.support.three_brokers import ask, client_of, describe, move, partitions, write
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_records, elect_leaders, fetch
from wirebroker.protocol.messages import incremental_alter_configs as incremental
from wirebroker.protocol.messages import list_partition_reassignments as listing

pytestmark = pytest.mark.slow

BROKER, SET, CANCEL = 4, 0, None


@pytest.fixture(scope="module")
def cluster(pytestconfig, tmp_path_factory):
    settings = {"broker.rack": "a,b,c", "auto.leader.rebalance.enable": False}
    kind, directory = pytestconfig.getoption("broker"), tmp_path_factory.mktemp("cluster")
    with cluster_of(kind, 3, directory, settings) as cluster:
        rate = incremental.AlterableConfig("leader.replication.throttled.rate", SET, "1")
        for node_id in cluster.addresses:
            resource = incremental.AlterConfigsResource(BROKER, str(node_id), [rate])
            reply = ask(cluster, incremental.Request([resource]), node_id)
            assert reply.responses[0].error_code == 0
        yield cluster


def await_state(cluster, topic, leader, replicas):
    def is_shown(states):
        return [(each.leader_id, each.replica_nodes) for each in states] == [(leader, replicas)]

    for node_id in cluster.addresses:
        settled(lambda node_id=node_id: partitions(cluster, topic, node_id), is_shown)
    with client_of(cluster, leader) as client:
        settled(lambda: client.list_offset(topic).error_code == 0)


def create(cluster, replicas, configs=None):
    topic = three_brokers.create(cluster, [replicas], configs)
    await_state(cluster, topic, replicas[0], replicas)
    return topic


@pytest.fixture
def stuck(cluster):
    """A topic on broker 1 that no other broker will finish copying."""
    topic = create(cluster, [1], {"leader.replication.throttled.replicas": "*"})
    write(cluster, topic, [b"x" * 600_000] * 8)
    return topic


def ongoing(cluster, topic, *mentions):
    asked = [listing.ListPartitionReassignmentsTopics(topic, each) for each in mentions or [[0]]]
    return [
        [(p.replicas, p.adding_replicas, p.removing_replicas) for p in each.partitions]
        for each in ask(cluster, listing.Request(topics=asked)).topics
    ]


def elect_preferred(cluster, topic):
    request = elect_leaders.Request(0, [elect_leaders.TopicPartitions(topic, [0])])
    return ask(cluster, request).replica_election_results[0].partition_result[0].error_code


def fetch_from(cluster, node_id, topic, version=16, leader_epoch=-1):
    asked = fetch.FetchPartition(0, leader_epoch, partition_max_bytes=1000)
    topics = [fetch.FetchTopic(topic, describe(cluster, topic).topic_id, [asked])]
    reply = ask(cluster, fetch.Request(topics=topics), node_id, version)
    return reply.responses[0].partitions[0], reply.node_endpoints


def hint_in(result, endpoints):
    leader = result.current_leader
    places = [(each.node_id, each.port, each.rack) for each in endpoints]
    return result.error_code, leader and (leader.leader_id, leader.leader_epoch), places


def test_a_move_is_listed_as_often_as_it_is_asked_for(cluster, stuck):
    assert move(cluster, stuck, [3, 2]) == [0]

    listed = [3, 2, 1], [2, 3], [1]
    assert ongoing(cluster, stuck, [0, 0, 7], [], [0]) == [[listed, listed], [listed]]
    assert stuck in [each.name for each in ask(cluster, listing.Request(topics=None)).topics]
    assert elect_preferred(cluster, stuck) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE


def test_a_cancelled_move_cannot_be_cancelled_again(cluster, stuck):
    move(cluster, stuck, [2])

    assert move(cluster, stuck, CANCEL) == [0]

    assert move(cluster, stuck, CANCEL) == [ErrorCode.NO_REASSIGNMENT_IN_PROGRESS]
    await_state(cluster, stuck, 1, [1])


def test_a_move_is_redirected_and_its_size_is_that_of_its_target(cluster, stuck):
    move(cluster, stuck, [2])

    assert move(cluster, stuck, [2, 3], may_resize=False) == [ErrorCode.INVALID_REPLICATION_FACTOR]
    assert move(cluster, stuck, [3], may_resize=False) == [0]

    assert ongoing(cluster, stuck) == [[([3, 1, 2], [3], [1, 2])]]


def test_of_several_mentions_the_last_that_is_sound_counts(cluster, stuck):
    codes = move(cluster, stuck, [2], [3], [4], CANCEL)

    assert codes == [
        0,
        0,
        ErrorCode.INVALID_REPLICA_ASSIGNMENT,
        ErrorCode.NO_REASSIGNMENT_IN_PROGRESS,
    ]
    assert ongoing(cluster, stuck) == [[([3, 1], [3], [1])]]


def test_a_move_sent_back_where_it_began_ends_at_once(cluster, stuck):
    move(cluster, stuck, [2])

    assert move(cluster, stuck, [1]) == [0]

    # Kafka goes on waiting for the replica that it is both adding and removing.
    remaining = [] if isinstance(cluster, Wirebroker) else [[([1, 2], [2], [2])]]
    assert ongoing(cluster, stuck) == remaining


def test_only_a_new_leader_or_a_lost_replica_begins_an_epoch(cluster):
    topic, epochs = create(cluster, [1, 2]), []

    for target, leader in (([2, 1], 1), ([2, 1, 3], 1), ([3, 1], 1), ([3], 3)):
        move(cluster, topic, target)
        await_state(cluster, topic, leader, target)
        assert_becomes(lambda: ongoing(cluster, topic), [])
        epochs.append(partitions(cluster, topic)[0].leader_epoch)

    assert epochs == [0, 0, 1, 2]


@pytest.fixture(scope="module")
def handed_over(cluster):
    """Broker 2 has taken the lead from broker 1, and broker 3 has no replica."""
    topic = create(cluster, [1, 2])
    move(cluster, topic, [2, 1])
    assert elect_preferred(cluster, topic) == 0
    await_state(cluster, topic, 2, [2, 1])
    return topic


@pytest.mark.parametrize("node_id", [1, 3])
def test_a_refused_produce_names_the_leader_from_version_10(cluster, handed_over, node_id):
    def refusal(version):
        reply = ask(cluster, produce_request(handed_over, batch(b"v")), node_id, version)
        return hint_in(reply.responses[0].partition_responses[0], reply.node_endpoints)

    code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert refusal(10) == (code, (2, 1), [(2, cluster.addresses[2][1], "b")])
    assert refusal(9) == (code, None, [])


@pytest.mark.parametrize(
    ("node_id", "leader_epoch", "code"),
    [
        (3, -1, ErrorCode.NOT_LEADER_OR_FOLLOWER),
        (1, 0, ErrorCode.FENCED_LEADER_EPOCH),
        (2, 0, ErrorCode.FENCED_LEADER_EPOCH),
    ],
)
def test_a_refused_fetch_names_the_leader_from_version_16(
    cluster, handed_over, node_id, leader_epoch, code
):
    def refusal(version):
        return hint_in(*fetch_from(cluster, node_id, handed_over, version, leader_epoch))

    assert refusal(16) == (code, (2, 1), [(2, cluster.addresses[2][1], "b")])
    assert refusal(15) == (code, None, [])


def test_a_follower_serves_consumers_from_version_11(cluster, handed_over):
    codes = [fetch_from(cluster, 1, handed_over, version)[0].error_code for version in (10, 11)]

    assert codes == [ErrorCode.NOT_LEADER_OR_FOLLOWER, 0]


def test_records_are_deleted_by_the_leader_and_from_every_replica_before_it_replies(cluster):
    topic = create(cluster, [1, 2, 3])
    write(cluster, topic, [b"a", b"b", b"c"])
    cut = delete_records.DeleteRecordsTopic(topic, [delete_records.DeleteRecordsPartition(0, 2)])

    def outcome(node_id):
        (result,) = (
            ask(cluster, delete_records.Request([cut], 30_000), node_id).topics[0].partitions
        )
        return result.error_code, result.low_watermark

    assert outcome(2) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1)
    assert outcome(1) == (0, 2)
    for node_id in cluster.addresses:
        with client_of(cluster, node_id) as client:
            assert client.fetch(topic, 2).log_start_offset == 2
