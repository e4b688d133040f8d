"""Kafka's tools for moving replicas and leaders, on three brokers."""

import json
import random
import re

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.layout import Partition, create_placed, layout
from compat_tests.clients.records import Record, numbered
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes

pytestmark = pytest.mark.slow

TOOLS = {
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
}
TRICKLE, FLOOD = "1000", "1000000000"  # Bytes a second.


@pytest.fixture(scope="module")
def cluster(new_broker):
    settings = {"broker.rack": "a,b,c", "auto.leader.rebalance.enable": False}
    return new_broker(settings, brokers=3).start()


@pytest.fixture
def bootstrap(cluster):
    return cluster.bootstrap_servers


@pytest.fixture
def tool(bootstrap):
    def tool(name, *args, check=True):
        done = kafka_tool(
            TOOLS.get(name, name), "--bootstrap-server", bootstrap, *args, check=check
        )
        assert check or done.returncode == 1
        return done.stdout if check else done.stdout + done.stderr

    return tool


@pytest.fixture
def json_file(tmp_path):
    def json_file(**content):
        path = tmp_path / unique("json")
        path.write_text(json.dumps({"version": 1, **content}))
        return path

    return json_file


@pytest.fixture
def reassign(tool, json_file):
    def reassign(topic, targets, *flags, **options):
        moves = [{"topic": topic, "partition": n, "replicas": to} for n, to in enumerate(targets)]
        plan = "--reassignment-json-file", json_file(partitions=moves)
        return tool("reassign-partitions", *plan, *flags, **options)

    return reassign


@pytest.fixture
def placed(witness, bootstrap):
    def placed(*assignment):
        topic = create_placed(bootstrap, assignment)
        witness.await_topic(topic, len(assignment))
        return topic

    return placed


@pytest.fixture
def bulky(placed, witness):
    """A topic on broker 1 that takes a follower a dozen fetches, and its records."""
    topic, noise = placed([1]), random.Random(1)
    records = [Record(noise.randbytes(600_000)) for _ in range(12)]
    witness.write(topic, records)
    return topic, records


def bytes_held(cluster, node_id, topic):
    files = cluster.share_of(cluster.log_dir, node_id).glob(f"{topic}-0/*.log")
    return sum(file.stat().st_size for file in files)


def test_topics_describes_leaders_replicas_and_the_isr(tool, placed):
    topic = placed([2, 3, 1], [3, 1, 2])

    printed = tool("topics", "--describe", "--topic", topic)

    assert "PartitionCount: 2\tReplicationFactor: 3" in printed
    rows = re.findall(r"Partition: (\d)\tLeader: (\d)\tReplicas: (\S+)\tIsr: (\S+)", printed)
    assert rows == [("0", "2", "2,3,1", "2,3,1"), ("1", "3", "3,1,2", "3,1,2")]


@pytest.mark.full
def test_a_generated_plan_empties_a_broker(tool, reassign, json_file, placed, witness, cluster):
    topic, records = placed([1, 2], [1, 3]), numbered(10)
    witness.write(topic, records)
    which = "--topics-to-move-json-file", json_file(topics=[{"topic": topic}])

    printed = tool("reassign-partitions", "--generate", *which, "--broker-list", "2,3")
    current, proposed = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    assert [each["replicas"] for each in current["partitions"]] == [[1, 2], [1, 3]]
    targets = [each["replicas"] for each in proposed["partitions"]]
    assert "Successfully started partition reassignments" in reassign(topic, targets, "--execute")

    moved = [(target, {2, 3}) for target in targets]
    assert_becomes(lambda: [each[1:] for each in layout(cluster.bootstrap_servers, topic)], moved)
    assert reassign(topic, targets, "--verify").count("is completed.") == 2
    assert witness.read(topic, 10) == records
    assert_becomes(lambda: bytes_held(cluster, 1, topic), 0)


@pytest.mark.full
def test_a_throttle_holds_a_move_back_until_it_is_lifted(tool, reassign, bulky, witness, cluster):
    (topic, records), bootstrap = bulky, cluster.bootstrap_servers

    reassign(topic, [[2]], "--execute", "--throttle", TRICKLE)

    listed = tool("reassign-partitions", "--list")
    assert f"{topic}-0: replicas: 2,1. adding: 2. removing: 1." in listed
    assert "is still in progress" in reassign(topic, [[2]], "--verify")
    assert bytes_held(cluster, 2, topic) < bytes_held(cluster, 1, topic) / 2

    reassign(topic, [[2]], "--execute", "--additional", "--throttle", FLOOD)

    assert_becomes(lambda: layout(bootstrap, topic), [Partition(2, [2], {2})])
    assert witness.read(topic, len(records)) == records
    assert "is completed." in reassign(topic, [[2]], "--verify")
    key = "follower.replication.throttled.replicas"
    assert_becomes(lambda: witness.admin.topic_configs(topic)[key], "")


@pytest.mark.full
def test_a_cancelled_move_leaves_the_partition_as_it_was(tool, reassign, bulky, witness, cluster):
    (topic, records), bootstrap = bulky, cluster.bootstrap_servers
    reassign(topic, [[3]], "--execute", "--throttle", TRICKLE)
    assert "existing partition assignment" in reassign(topic, [[2]], "--execute", check=False)

    assert f"cancelled partition reassignment for: {topic}-0" in reassign(topic, [[3]], "--cancel")

    assert_becomes(lambda: layout(bootstrap, topic), [Partition(1, [1], {1})])
    assert "No partition reassignments found." in tool("reassign-partitions", "--list")
    assert witness.read(topic, len(records)) == records
    assert_becomes(lambda: bytes_held(cluster, 3, topic), 0)


@pytest.mark.full
def test_a_plan_that_may_not_change_the_replication_factor_is_refused(reassign, placed, bootstrap):
    topic = placed([1, 2])

    printed = reassign(
        topic, [[1]], "--execute", "--disallow-replication-factor-change", check=False
    )

    assert re.search(rf"{topic}-0: The replication factor .*from 2 to 1", printed)
    assert layout(bootstrap, topic) == [Partition(1, [1, 2], {1, 2})]


def test_preferred_leaders_are_elected_by_name_by_file_and_all_at_once(
    tool, reassign, json_file, placed, witness, bootstrap
):
    topic, records = placed(*[[1, 2, 3]] * 3), numbered(3)
    witness.write(topic, records)
    reassign(topic, [[2, 1, 3], [3, 2, 1], [2, 3, 1]], "--execute")
    second = json_file(partitions=[{"topic": topic, "partition": 1}])

    for which, partition, leaders in (
        (["--topic", topic, "--partition", "0"], 0, [2, 1, 1]),
        (["--path-to-json-file", second], 1, [2, 3, 1]),
        (["--all-topic-partitions"], 2, [2, 3, 2]),
    ):
        printed = tool("leader-election", "--election-type", "preferred", *which)
        assert re.search(rf"Successfully completed .*PREFERRED.* {topic}-{partition}", printed)
        assert_becomes(lambda: [each.leader for each in layout(bootstrap, topic)], leaders)

    assert witness.read(topic, 3) == records


@pytest.mark.full
def test_an_election_that_is_needless_or_impossible_is_told_apart(tool, placed):
    which = "--topic", placed([1, 2]), "--partition"

    needless = tool("leader-election", "--election-type", "unclean", *which, "0")
    absent = tool("leader-election", "--election-type", "preferred", *which, "1", check=False)

    assert "Valid replica already elected" in needless
    assert "UnknownTopicOrPartitionException" in absent
