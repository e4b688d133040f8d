"""The programs with which Kafka's own system tests load and check a broker."""

import json
import re

import pytest
from confluent_kafka.admin import AdminClient

from compat_tests.clients.client import unique
from compat_tests.clients.records import numbered, values
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes

pytestmark = pytest.mark.slow


def events(printed, name):
    found = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    return [event for event in found if event.get("name") == name]


@pytest.mark.full
def test_the_perf_tests_move_every_record(tool, witness):
    topic = witness.new_topic(partitions=2)
    load = ("--topic", topic, "--num-records", "2000")

    sent = tool("producer-perf-test", *load, "--record-size", "100", "--throughput", "-1")
    header, figures = tool("consumer-perf-test", *load, "--timeout", "60000").splitlines()[-2:]

    assert sent.splitlines()[-1].startswith("2000 records sent")
    row = dict(zip(header.split(", "), figures.split(", "), strict=True))
    assert row["data.consumed.in.nMsg"] == "2000"


@pytest.mark.full
def test_e2e_latency_gets_each_record_back(tool, witness):
    topic = witness.new_topic()
    load = ("--num-records", "20", "--record-size", "10", "--producer-acks", "all")

    printed = tool("e2e-latency", "--topic", topic, *load)

    assert re.search(r"Percentiles: 50th = \d+", printed)
    assert len(witness.read(topic, 20)) == 20


@pytest.mark.full
def test_the_verifiable_consumer_reads_and_commits_what_the_producer_wrote(tool, witness):
    topic, group = witness.new_topic(), unique("group")
    load = ("--topic", topic, "--max-messages", "20")

    sent = events(tool("verifiable-producer", *load), "producer_send_success")
    read = events(
        tool("verifiable-consumer", *load, "--group-id", group, "--verbose"), "record_data"
    )

    expected = [(n, str(n)) for n in range(20)]
    assert [(each["offset"], each["value"]) for each in sent] == expected
    assert [(each["offset"], each["value"]) for each in read] == expected
    assert witness.admin.group_offsets(group, topic) == {0: 20}


def test_the_client_compatibility_test_succeeds(tool, bootstrap):
    nodes = len(AdminClient({"bootstrap.servers": bootstrap}).list_topics(timeout=30).brokers)
    supported = ("offsets-for-times", "cluster-id", "create-topics", "describe-acls")
    supported += ("describe-configs", "idempotent-producer")
    claims = [word for each in supported for word in (f"--{each}-supported", "true")]
    claims += ["--expect-record-too-large-exception", "false", "--num-cluster-nodes", str(nodes)]
    program = "org.apache.kafka.tools.ClientCompatibilityTest"

    assert "SUCCESS." in tool(program, "--topic", unique("topic"), *claims)


@pytest.mark.parametrize(
    "mode", [[], pytest.param(["--group-mode", "--use-group-metadata"], marks=pytest.mark.full)]
)
def test_the_transactional_copier_copies_exactly_once_though_it_aborts(bootstrap, witness, mode):
    records = numbered(200)
    source, target, group = witness.topic_with(records), witness.new_topic(), unique("group")

    kafka_tool(
        "org.apache.kafka.tools.TransactionalMessageCopier",
        *("--broker-list", bootstrap, "--transactional-id", unique("txn")),
        *("--input-topic", source, "--input-partition", "0", "--output-topic", target),
        *("--consumer-group", group, "--transaction-size", "10", "--max-messages", "200"),
        *("--enable-random-aborts", *mode),
    )

    assert values(witness.read(target, 200, read_committed=True)) == values(records)
    assert_becomes(lambda: witness.admin.group_offsets(group, source), {0: 200})
