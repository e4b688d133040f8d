"""The commands that change topics, offsets and transactions. With `--broker kafka`, on Kafka."""

import confluent_kafka
import pytest

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import assert_becomes, settled
from tests.support.commands import command

NOON_MS = 1_735_732_800_000  # 2025-01-01T12:00:00Z
FOREVER = {"retention.ms": "-1"}


@pytest.fixture
def run(bootstrap):
    return lambda *arguments: command(*arguments, "-b", bootstrap, "--timeout", 30)


@pytest.fixture
def topic(witness):
    """Partition 0 has the values 0 to 4, a minute apart from noon. Partition 1 has one record."""
    name, producer = witness.new_topic(2, FOREVER), witness.producer()
    for n in range(5):
        witness.write(
            name, b"%d" % n, producer=producer, partition=0, timestamp=NOON_MS + n * 60_000
        )
    witness.write(name, b"other", producer=producer, partition=1, timestamp=NOON_MS)
    return name


def committed(run, group):
    [[described]] = run("groups", "describe", group, "--json").objects()
    return [each["committed"] for each in described["offsets"]]


def test_alter_sets_and_deletes_configs_and_adds_partitions(run, witness, topic):
    changes = "--config", "segment.ms=600000", "--delete-config", "retention.ms", "--partitions", 3
    assert run("topics", "alter", topic, *changes).succeeded() == f"Altered topic {topic}.\n"
    assert witness.partitions(topic) == 3
    assert witness.setting(topic, "segment.ms") == "600000"
    assert witness.setting(topic, "retention.ms") == "604800000"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["--config", "segment.ms=600000", "--partitions", 1], "has 2 partitions"),
        (["--config", "segment.ms=soon", "--partitions", 3], "segment.ms"),
        (["--delete-config", "retention.mss", "--partitions", 3], "no config 'retention.mss'"),
        (["--config", "segment.ms=600000", "--delete-config", "segment.ms"], "both set and"),
        ([], "Nothing to change"),
    ],
)
def test_an_alter_that_is_refused_in_part_changes_nothing(run, witness, changes, cause):
    topic = witness.new_topic(2)
    assert cause in run("topics", "alter", topic, *changes).complaint()
    assert (witness.partitions(topic), witness.setting(topic, "segment.ms")) == (2, "604800000")


def test_truncate_deletes_before_an_offset_a_time_or_the_end(run, witness, topic):
    assert run("topics", "truncate", topic, "-p", 0, "--before", 1).rows()[1:] == [
        [topic, "0", "1"]
    ]
    run("topics", "truncate", topic, "--before", "2025-01-01T13:02:30+01:00").succeeded()
    assert witness.values(topic) == [b"3", b"4"]
    assert "ends at 5" in run("topics", "truncate", topic, "--before", 6).complaint()
    run("topics", "truncate", topic).succeeded()
    assert witness.values(topic) == []
    compacted = witness.new_topic(1, {"cleanup.policy": "compact"})
    assert "cleanup.policy" in run("topics", "truncate", compacted).complaint()


def test_reset_moves_a_group_within_the_log(run, topic):
    group = unique("group")
    for flags, expected in [
        (["--topic", topic, "--to", "Latest"], [5, 1]),
        (["--to", "earliest", "--dry-run"], [5, 1]),
        (["--shift-by", -2], [3, 0]),
        (["--to", "2025-01-01T12:00:01Z"], [1, 1]),
        (["--to", 4], [4, 1]),
        (["--to", "earliest", "-p", 1], [4, 0]),
        (["--to", "5m"], [5, 1]),
    ]:
        run("groups", "reset", group, *flags).succeeded()
        assert committed(run, group) == expected, flags
    assert "no zone" in run("groups", "reset", group, "--to", "2025-01-01 12:00").complaint()
    assert "not earliest" in run("groups", "reset", group, "--to", "begin").complaint()
    assert "name a topic" in run("groups", "reset", "absent", "--to", "latest").complaint()


def test_a_consumer_resumes_from_a_reset_which_is_refused_while_it_runs(run, witness, topic):
    group = unique("group")
    run("groups", "reset", group, "--topic", topic, "--to", 3).succeeded()
    consumer = witness.consumer(group, client_id="billing")
    consumer.subscribe([topic])
    assert consumer.poll(30).value() == b"3"
    assert "members ('billing')" in run("groups", "reset", group, "--to", 0).complaint()
    assert "members ('billing')" in run("consume", topic, "--group", group).complaint()
    consumer.close()


def test_consume_takes_a_time_range(run, topic):
    flags = "--since", "2025-01-01T12:01:00Z", "--until", NOON_MS + 180_000, "--values"
    assert run("consume", topic, *flags).succeeded().split() == ["1", "2"]
    assert "before --since" in run("consume", topic, "--since", "1m", "--until", "2m").complaint()


def test_consume_goes_on_where_its_group_stopped(run, topic):
    flags = "--group", unique("group"), "--values"
    printed = [run("consume", topic, *flags, *more).succeeded() for more in (["-n", 2], [], [])]
    assert [each.split() for each in printed] == [["0", "1"], ["2", "3", "4", "other"], []]


def test_an_aborted_transaction_is_hidden_and_its_producer_fenced(run, witness):
    topic, name = witness.new_topic(), unique("transaction")
    producer = witness.transactional(name)
    producer.begin_transaction()
    witness.write(topic, b"hanging", producer=producer)
    witness.write(topic, b"held up")
    assert [name, "Ongoing"] in [row[:2] for row in run("transactions", "list").rows()]
    run("transactions", "abort", name).succeeded()
    assert_becomes(lambda: witness.values(topic), [b"held up"])
    with pytest.raises(confluent_kafka.KafkaException, match=r"(?i)fenced"):
        producer.commit_transaction()
    assert "no open transaction" in run("transactions", "abort", name).complaint()


def test_the_crc32_partitioner_agrees_with_librdkafka(run, witness):
    topic = witness.new_topic(7)
    for key in "ada", "grace", "é", "0":
        witness.write(topic, b"theirs", key=key)
        run("produce", topic, "--key", key, "--partitioner", "crc32", "ours").succeeded()
    places = {(each.key(), each.partition()) for each in witness.read(topic)}
    assert len(places) == 4
    assert len({partition for _, partition in places}) > 1


def seen(witness, topic):
    return [
        (m.partition(), m.key(), m.value(), m.headers(), m.timestamp()) for m in witness.read(topic)
    ]


def test_copy_creates_the_target_like_its_source(run, witness, topic, bootstrap):
    witness.write(topic, None, key=b"k", headers=[("h", b"1")], partition=1)
    target = unique("copy")
    copied = run("copy", topic, "--to", bootstrap, "--as", target)
    assert copied.succeeded() == f"Copied 7 records to {target}.\n"
    assert seen(witness, target) == seen(witness, topic)
    assert witness.setting(target, "retention.ms") == "-1"
    assert "onto itself" in run("copy", topic, "--to", bootstrap).complaint()


def test_copy_says_what_it_does_about_partition_counts_and_retention(run, witness, topic):
    narrow = witness.new_topic(1)
    outcome = run("copy", topic, "--as", narrow, "--last", 2)
    assert "has 2 partitions" in outcome.err
    assert "older than retention.ms" in outcome.err
    assert witness.values(narrow) == [b"3", b"4", b"other"]

    run("topics", "alter", topic, "--delete-config", "retention.ms").succeeded()
    outcome = run("copy", topic, "--as", target := unique("copy"), "--since", NOON_MS + 200_000)
    assert "gets retention.ms=-1" in outcome.err
    assert witness.values(target) == [b"4"]
    settled(lambda: witness.setting(target, "retention.ms") == "-1")
