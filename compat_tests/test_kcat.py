"""kcat, which brings an older librdkafka than confluent-kafka's."""

import json

import pytest

from compat_tests.clients.catalog import CODECS
from compat_tests.clients.client import unique
from compat_tests.clients.records import Record, by_offset, now_ms, numbered, values
from compat_tests.harness.toolchains import require, run


@pytest.fixture
def kcat(bootstrap):
    command = [require("kcat"), "-b", bootstrap, "-X", "fetch.wait.max.ms=50"]
    return lambda *args, stdin="": run([*command, *args], stdin=stdin, timeout_s=60).stdout


def test_metadata_names_the_leader_of_each_partition(kcat, witness):
    topic = witness.new_topic(partitions=2)

    listing = json.loads(kcat("-L", "-J", "-t", topic))

    brokers = {broker["id"] for broker in listing["brokers"]}
    partitions = listing["topics"][0]["partitions"]
    assert sorted(each["partition"] for each in partitions) == [0, 1]
    assert {each["leader"] for each in partitions} <= brokers


@pytest.mark.kafka_sample
@pytest.mark.parametrize("codec", CODECS)
def test_records_come_back_as_sent(kcat, witness, codec):
    # Too small a limit for the records, unless kcat does compress them.
    topic = witness.new_topic(configs={} if codec == "none" else {"max.message.bytes": "5000"})
    value = "compressible " * 1000

    kcat("-P", "-t", topic, "-z", codec, "-K:", "-H", "via=kcat", stdin=f"a:{value}\nb:{value}\n")

    received = kcat("-C", "-t", topic, "-o", "0", "-e", "-f", "%o %k %h %s\n")
    assert received == f"0 a via=kcat {value}\n1 b via=kcat {value}\n"


@pytest.mark.parametrize("setting", ["acks=0", "acks=1", "acks=all", "enable.idempotence=true"])
def test_every_delivery_setting_stores_the_records(kcat, witness, setting):
    topic = witness.new_topic()

    kcat("-P", "-t", topic, "-X", setting, stdin="a\nb\n")

    assert values(witness.read(topic, 2)) == [b"a", b"b"]


def test_null_and_empty_stay_apart(kcat, witness):
    topic = witness.topic_with([Record(key=b"", value=None), Record(key=None, value=b"")])
    kcat("-P", "-t", topic, "-Z", "-K:", stdin="gone:\n")

    lengths = kcat("-C", "-t", topic, "-o", "0", "-e", "-f", "%K %S\n")

    assert lengths.splitlines() == ["0 -1", "-1 0", "4 -1"]


def test_reading_starts_at_a_time_or_counts_back_from_the_end(kcat, witness):
    start = now_ms() - 60_000
    topic = witness.topic_with([Record(b"%d" % n, timestamp=start + 10 * n) for n in range(4)])

    assert kcat("-Q", "-t", f"{topic}:0:{start + 11}") == f"{topic} [0] offset 2\n"
    assert kcat("-C", "-t", topic, "-o", f"s@{start + 11}", "-e") == "2\n3\n"
    assert kcat("-C", "-t", topic, "-o", "-1", "-e") == "3\n"


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_a_group_resumes_where_it_stopped(kcat, witness, assignor):
    topic = witness.topic_with(numbered(2, "old"))
    settings = [
        "-X",
        "auto.offset.reset=earliest",
        "-X",
        f"partition.assignment.strategy={assignor}",
    ]
    as_member = ["-G", unique("group"), *settings, "-e", topic]
    assert kcat(*as_member) == "old-0\nold-1\n"

    witness.write(topic, numbered(1, "new"))

    assert kcat(*as_member) == "new-0\n"


def test_a_transaction_commits_and_an_aborted_one_is_hidden(kcat, witness):
    topic = witness.new_topic()
    aborting = witness.producer(transactional_id=unique("txn"))
    aborting.begin()
    aborting.send(topic, [Record(b"aborted")])

    kcat("-P", "-t", topic, "-m", "30", "-X", f"transactional.id={unique('txn')}", stdin="kept\n")
    aborting.abort()

    assert by_offset(witness.read(topic, 1, read_committed=True)) == {1: b"kept"}
    assert kcat("-C", "-t", topic, "-o", "0", "-e") == "kept\n"


def test_producing_to_an_unknown_topic_creates_it(kcat, witness):
    topic = unique("auto")

    kcat("-P", "-t", topic, stdin="first\n")

    assert values(witness.read(topic, 1)) == [b"first"]
