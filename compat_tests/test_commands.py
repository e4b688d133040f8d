"""wirebroker's everyday commands work on any Kafka."""

import json
import sys

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.records import values
from compat_tests.harness.toolchains import run
from compat_tests.harness.waiting import assert_becomes
from tests.support.witnesses import Librdkafka

pytestmark = [pytest.mark.slow, pytest.mark.kafka_sample]


def test_a_topic_and_a_group_from_start_to_end(bootstrap, witness):
    def wirebroker(*arguments, stdin=""):
        words = [sys.executable, "-m", "wirebroker", *arguments, "-b", bootstrap, "--json"]
        return [json.loads(line) for line in run(words, stdin=stdin).stdout.splitlines()]

    topic, group, other = unique("orders"), unique("billing"), Librdkafka(bootstrap)
    assert wirebroker("ping")[0]["ok"]

    wirebroker("topics", "create", topic, "--partitions", "1", "--config", "retention.ms=-1")
    wirebroker("produce", topic, stdin="a\nb\n")
    assert values(witness.read(topic, 2)) == [b"a", b"b"]
    other.write(topic, b"c")
    assert [each["value"] for each in wirebroker("consume", topic)] == ["a", "b", "c"]

    other.commit(group, topic, {0: 1})
    [[described]] = wirebroker("groups", "describe", group)
    assert (described["kind"], described["lag"]) == ("classic", 2)
    [[described]] = wirebroker("topics", "describe", topic)
    assert described["settings"] == {"retention.ms": "-1"}

    wirebroker("topics", "delete", topic)
    assert_becomes(lambda: other.partitions(topic), 0)
