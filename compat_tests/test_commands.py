"""wirebroker's everyday commands work on any Kafka."""

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.records import values
from compat_tests.harness.waiting import assert_becomes
from tests.support.commands import command
from tests.support.witnesses import Librdkafka

pytestmark = [pytest.mark.slow, pytest.mark.kafka_sample]


def test_a_topic_and_a_group_from_start_to_end(bootstrap, witness):
    def wirebroker(*arguments):
        return command(*arguments, "-b", bootstrap, "--json", "--timeout", 40).objects()

    topic, group, other = unique("orders"), unique("billing"), Librdkafka(bootstrap)
    assert wirebroker("ping")[0]["ok"]

    wirebroker("topics", "create", topic, "--partitions", "1", "--config", "retention.ms=-1")
    wirebroker("produce", topic, "a", "b")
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
