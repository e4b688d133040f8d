"""Kafka's tools for looking after a cluster: its features, quorum, brokers and transactions."""

import re

import pytest
from confluent_kafka.admin import AdminClient

from compat_tests.clients.catalog import CONFLUENT_KAFKA
from compat_tests.clients.client import Witness, unique
from compat_tests.clients.errors import Code, refused
from compat_tests.clients.handles import LATEST
from compat_tests.clients.records import Record, numbered, values
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes, settled

pytestmark = pytest.mark.slow


def complaint(name, bootstrap, *args):
    done = kafka_tool(name, "--bootstrap-server", bootstrap, *args, check=False)
    assert done.returncode != 0, done.stdout
    return done.stdout + done.stderr


def cells(table):
    """The rows of a table whose cells end in tabs."""
    header, *lines = ([cell.strip() for cell in line.split("\t")] for line in table.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.fixture
def cluster(bootstrap):
    return AdminClient({"bootstrap.servers": bootstrap}).list_topics(timeout=30)


def test_features_describes_and_refuses_a_level_that_is_not_supported(tool, bootstrap):
    described = tool("features", "describe")

    levels = dict(re.findall(r"Feature: (\S+) .* FinalizedVersionLevel: (\S+)", described))
    assert levels["metadata.version"] == "4.4-IV2"
    assert (levels["transaction.version"], levels["eligible.leader.replicas.version"]) == ("2", "1")
    said = complaint("features", bootstrap, "upgrade", "--feature", "transaction.version=3")
    assert "Could not upgrade transaction.version to 3" in said


@pytest.mark.full
def test_features_upgrades_to_the_level_that_there_is(tool):
    said = tool("features", "upgrade", "--feature", "transaction.version=2")
    assert "transaction.version was upgraded to 2" in said


def test_metadata_quorum_shows_a_leader_that_is_the_only_voter(tool, cluster):
    printed = tool("metadata-quorum", "describe", "--status")

    status = dict(re.findall(r"(\w+): +(.*)", printed))
    assert status["ClusterId"] == cluster.cluster_id
    assert re.findall(r'"id": (\d+)', status["CurrentVoters"]) == [status["LeaderId"]]
    assert int(status["HighWatermark"]) > 0


@pytest.mark.full
def test_metadata_quorum_lists_every_broker_and_cannot_remove_a_voter(tool, bootstrap, cluster):
    rows = cells(tool("metadata-quorum", "describe", "--replication"))
    assert sorted(int(row["NodeId"]) for row in rows) == sorted(cluster.brokers)
    assert [row["Status"] for row in rows] == ["Leader"] + ["Observer"] * (len(rows) - 1)

    voter = ["--controller-id", rows[0]["NodeId"], "--controller-directory-id", "B" * 21 + "A"]
    said = complaint("metadata-quorum", bootstrap, "remove-controller", *voter)
    assert "UnsupportedVersionException" in said


@pytest.mark.full
def test_cluster_prints_the_id(bootstrap, cluster):
    printed = kafka_tool("cluster", "cluster-id", "--bootstrap-server", bootstrap).stdout
    assert printed == f"Cluster ID: {cluster.cluster_id}\n"


@pytest.mark.full
@pytest.mark.parametrize("command", ["unregister", "unregister-controller"])
def test_cluster_cannot_unregister_a_stranger(bootstrap, command):
    done = kafka_tool(
        "cluster", command, "--bootstrap-server", bootstrap, "--id", "99", check=False
    )
    assert done.returncode != 0
    assert re.search(r"\b99 is .*registered", done.stdout + done.stderr)


@pytest.mark.full
def test_cluster_unregisters_a_broker_that_has_left(new_broker):
    brokers = new_broker(brokers=3).start()
    brokers.stop()
    brokers.brokers = 2
    brokers.start()

    def tool(command, *args):
        server = ("--bootstrap-server", f"{brokers.host}:{brokers.port}")
        return kafka_tool("cluster", command, *server, *args).stdout

    def states():
        listed = tool("list-endpoints", "--include-fenced-brokers")
        return dict(re.findall(r"(?m)^(\d+) .* (\w*fenced)\b", listed))

    assert_becomes(states, {"1": "unfenced", "2": "unfenced", "3": "fenced"})
    assert tool("unregister", "--id", "3") == "Broker 3 is no longer registered.\n"
    assert_becomes(states, {"1": "unfenced", "2": "unfenced"})


@pytest.mark.full
def test_broker_api_versions_finds_the_admin_apis_usable(tool):
    printed = tool("broker-api-versions")

    usable = dict(re.findall(r"(\w+)\(\d+\): [\d to]+ \[usable: (\d+)\]", printed))
    wanted = {"DescribeQuorum": "2", "ListTransactions": "2", "UpdateFeatures": "2"}
    assert wanted.items() <= usable.items()


@pytest.mark.full
def test_groups_lists_a_group_with_its_type(tool, witness):
    group = witness.group_that_read(witness.topic_with(numbered(1)), 1)

    listed = [line.split() for line in tool("groups", "--list").splitlines()]
    assert [group, "Classic", "consumer"] in listed


def test_transactions_lists_describes_and_aborts_an_open_one(tool, witness):
    topic, name = witness.topic_with(numbered(2)), unique("txn")
    producer = witness.producer(transactional_id=name)
    producer.begin()
    producer.send(topic, [Record(b"stuck")])
    witness.write(topic, [Record(b"behind it")])
    place = ("--topic", topic, "--partition", "0")

    (listed,) = cells(tool("transactions", "list", "--transactional-id-pattern", f"{name[:-1]}."))
    (described,) = cells(tool("transactions", "describe", "--transactional-id", name))
    producers = cells(tool("transactions", "describe-producers", *place))

    assert (listed["TransactionalId"], listed["TransactionState"]) == (name, "Ongoing")
    assert described["TopicPartitions"] == f"{topic}-0"
    starts = {row["ProducerId"]: row["CurrentTransactionStartOffset"] for row in producers}
    assert starts == {listed["ProducerId"]: "2"}
    assert witness.admin.offset_at(topic, LATEST, read_committed=True) == 2

    tool("transactions", "abort", *place, "--start-offset", "2")

    assert values(witness.read(topic, 3, read_committed=True))[2:] == [b"behind it"]


@pytest.mark.full
def test_transactions_terminates_one_by_its_id(tool, witness):
    topic, name = witness.new_topic(), unique("txn")
    producer = witness.producer(transactional_id=name)
    producer.begin()
    producer.send(topic, [Record(b"stuck")])

    tool("transactions", "forceTerminateTransaction", "--transactionalId", name)

    assert_becomes(lambda: witness.admin.offset_at(topic, LATEST, read_committed=True), 2)
    with refused(Code.PRODUCER_FENCED, Code.INVALID_PRODUCER_EPOCH):
        producer.commit()


@pytest.mark.full
def test_configs_lists_the_groups_that_have_settings(tool):
    group, setting = unique("group"), "share.session.timeout.ms=50000"
    tool("configs", "--group", group, "--alter", "--add-config", setting)

    settled(
        lambda: tool("configs", "--entity-type", "groups", "--describe"),
        lambda printed: re.search(f"{group} are:\n +{setting}", printed),
    )


@pytest.mark.full
def test_configs_sets_a_default_for_all_brokers_that_topics_inherit(new_broker, driver_of):
    broker = new_broker().start()
    with Witness(driver_of(CONFLUENT_KAFKA, "witness"), broker.bootstrap_servers) as witness:
        topic = witness.new_topic()
        everyone = ("--bootstrap-server", broker.bootstrap_servers, "--broker-defaults")

        kafka_tool("configs", *everyone, "--alter", "--add-config", "message.max.bytes=1000")

        assert_becomes(lambda: witness.admin.topic_configs(topic)["max.message.bytes"], "1000")
        with refused(Code.MESSAGE_TOO_LARGE):
            witness.write(witness.new_topic(), [Record(bytes(2000))])
