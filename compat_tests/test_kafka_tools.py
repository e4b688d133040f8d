"""The command-line tools that come with Apache Kafka."""

import json

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.handles import share_out
from compat_tests.clients.records import Record, now_ms, numbered, one_in_each
from compat_tests.harness.waiting import assert_becomes

pytestmark = pytest.mark.slow


def rows(table):
    header, *lines = (line.split() for line in table.splitlines() if line.strip())
    return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.mark.kafka_sample
def test_the_console_consumer_prints_what_the_console_producer_read(tool):
    topic = unique("console")

    tool("console-producer", "--topic", topic, stdin="hello\nwörld\n")

    printed = tool("console-consumer", "--topic", topic, "--from-beginning", "--max-messages", "2")
    assert printed.splitlines()[-2:] == ["hello", "wörld"]


def test_topics_creates_lists_grows_and_deletes(tool, witness):
    topic = unique("topic")

    tool("topics", "--create", "--topic", topic, "--partitions", "2", "--config", "retention.ms=-1")
    witness.await_topic(topic, partitions=2)
    assert topic in tool("topics", "--list").splitlines()
    assert witness.admin.topic_configs(topic)["retention.ms"] == "-1"

    tool("topics", "--alter", "--topic", topic, "--partitions", "3")
    assert_becomes(lambda: witness.admin.topics()[topic], 3)

    tool("topics", "--delete", "--topic", topic)
    assert_becomes(lambda: witness.admin.topics().get(topic), None)


def test_configs_adds_deletes_and_describes_with_synonyms(tool, witness):
    topic = witness.new_topic(configs={"retention.ms": "86400000"})
    changes = ["--add-config", "cleanup.policy=[compact,delete]", "--delete-config", "retention.ms"]

    tool("configs", "--topic", topic, "--alter", *changes)

    _title, *described = tool("configs", "--topic", topic, "--describe").splitlines()
    assert [line.strip() for line in described] == [
        "cleanup.policy=compact,delete sensitive=false synonyms={"
        "DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, "
        "DEFAULT_CONFIG:log.cleanup.policy=delete}"
    ]


@pytest.mark.parametrize(("time", "offset"), [("latest", 3), ("max-timestamp", 1)])
def test_get_offsets_finds_special_times(tool, witness, time, offset):
    start = now_ms() - 60_000
    topic = witness.topic_with([Record(b"v", timestamp=start + ms) for ms in (1, 3, 2)])

    assert tool("get-offsets", "--topic", topic, "--time", time) == f"{topic}:0:{offset}\n"


def test_delete_records_moves_the_earliest_offset(tool, witness, tmp_path):
    topic = witness.topic_with(numbered(5))
    plan = tmp_path / "plan.json"
    cut = {"topic": topic, "partition": 0, "offset": 2}
    plan.write_text(json.dumps({"version": 1, "partitions": [cut]}))

    assert "low_watermark: 2" in tool("delete-records", "--offset-json-file", plan)

    assert tool("get-offsets", "--topic", topic, "--time", "earliest") == f"{topic}:0:2\n"


def test_consumer_groups_shows_a_live_groups_lag(tool, witness):
    topic = witness.topic_with(one_in_each(range(2)), partitions=2)
    group = witness.group_that_read(topic, 2)
    witness.write(topic, numbered(3, partition=1))
    member = witness.consumer(topic, group=group)
    share_out(2, member)

    assert group in tool("consumer-groups", "--list").splitlines()
    described = rows(tool("consumer-groups", "--describe", "--group", group))

    assert {row["PARTITION"]: row["LAG"] for row in described} == {"0": "0", "1": "3"}
    assert {row["CLIENT-ID"] for row in described} == {member.client_id}


def test_consumer_groups_resets_offsets_and_deletes_a_group(tool, witness):
    topic = witness.topic_with(numbered(3))
    group = witness.group_that_read(topic, 3)
    rewind = ["--reset-offsets", "--topic", topic, "--shift-by", "-2", "--execute"]

    tool("consumer-groups", "--group", group, *rewind)
    assert witness.admin.group_offsets(group, topic) == {0: 1}

    tool("consumer-groups", "--group", group, "--delete")
    assert group not in witness.admin.groups()
