"""The stand-ins for kafka-topics and the console tools, beside a real client and Kafka's own."""

import subprocess

import pytest

from compat_tests.clients.client import unique
from compat_tests.harness import toolchains
from compat_tests.harness.waiting import settled
from tests.container.image import Image
from tests.support.witnesses import Librdkafka

pytestmark = pytest.mark.slow

CLASSES = {
    "topics": "TopicCommand",
    "console-producer": "ConsoleProducer",
    "console-consumer": "consumer.ConsoleConsumer",
}


def properties(*pairs):
    return [word for pair in pairs for word in ("--property", pair)]


@pytest.fixture(scope="module")
def witness(broker):
    return Librdkafka(broker.bootstrap_servers)


@pytest.fixture(scope="module")
def words(tmp_path_factory, broker):
    image = Image(tmp_path_factory.mktemp("root"))

    def words(name, *arguments, of_kafka=False):
        tool = [image.root / "usr" / "bin" / f"kafka-{name}"]
        if of_kafka:
            toolchains.require("java")
            jars = f"{toolchains.kafka_jars()}/*"
            tool = ["java", "-cp", jars, f"org.apache.kafka.tools.{CLASSES[name]}"]
        return [*tool, "--bootstrap-server", broker.bootstrap_servers, *map(str, arguments)]

    return words


@pytest.fixture
def tool(words):
    def tool(*arguments, stdin=b"", of_kafka=False):
        command = words(*arguments, of_kafka=of_kafka)
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        lines = done.stdout.decode().splitlines()
        return [line for line in lines if not line.startswith("Option --property is deprecated")]

    return tool


# Kafka's own tools show that what is expected here is what they do.
either = pytest.mark.parametrize(
    "of_kafka", [False, pytest.param(True, marks=pytest.mark.full)], ids=["ours", "kafka"]
)


@either
def test_topics_are_described_in_kafkas_layout(tool, of_kafka):
    name = unique("orders")
    tool("topics", "--create", "--topic", name, "--partitions", 2, "--config", "retention.ms=5000")

    summary, *partitions = tool(
        "topics", "--describe", "--topic", f"no,{name}.*", of_kafka=of_kafka
    )

    title, topic_id, *shape = summary.split("\t")
    assert (title, len(topic_id.removeprefix("TopicId: "))) == (f"Topic: {name}", 22)
    assert shape == ["PartitionCount: 2", "ReplicationFactor: 1", "Configs: retention.ms=5000"]
    assert partitions == [
        f"\tTopic: {name}\tPartition: {n}\tLeader: 1\tReplicas: 1\tIsr: 1\tElr: \tLastKnownElr: "
        for n in range(2)
    ]


@pytest.mark.full
def test_a_topic_of_several_pages_is_described_whole_and_deleted(tool):
    topic = ["--topic", unique("wide")]
    tool("topics", "--create", *topic, "--partitions", 2001)
    assert len(tool("topics", "--describe", *topic)) == 2002
    assert tool("topics", "--describe", *topic, "--under-replicated-partitions") == []
    tool("topics", "--delete", *topic)
    assert (
        tool("topics", "--list", *topic) == tool("topics", "--delete", *topic, "--if-exists") == []
    )


@either
def test_the_console_producer_writes_each_line(tool, witness, of_kafka):
    topic = witness.new_topic()
    reader = properties(
        "parse.key=true",
        "key.separator==",
        "parse.headers=true",
        "null.marker=N",
        "ignore.error=true",
    )
    lines = b"h:1,g:N\tk=v=1\r\nN\tN=N\r\r \n"

    tool("console-producer", "--topic", topic, *reader, stdin=lines, of_kafka=of_kafka)

    assert [(m.headers(), m.key(), m.value()) for m in witness.read(topic)] == [
        ([("h", b"1"), ("g", None)], b"k", b"v=1"),
        (None, None, None),
        (None, None, b""),
        (None, None, b" "),
    ]


@either
def test_the_console_consumer_prints_the_columns_that_are_asked_for(tool, witness, of_kafka):
    topic = witness.new_topic()
    witness.write(topic, b"a", key=b"k", headers=[("h", b"1"), ("g", None)])
    witness.write(topic, None, b"unread")
    columns = ("timestamp", "partition", "offset", "headers", "key")
    formatter = properties(*(f"print.{each}=true" for each in columns), "key.separator=|")
    flags = "--topic", topic, "--from-beginning", "--max-messages", 2

    printed = tool("console-consumer", *flags, *formatter, of_kafka=of_kafka)

    first, second, _ = (message.timestamp()[1] for message in witness.read(topic))
    assert printed == [
        f"CreateTime:{first}|Partition:0|Offset:0|h:1,g:null|k|a",
        f"CreateTime:{second}|Partition:0|Offset:1|NO_HEADERS|null|null",
    ]


@pytest.mark.full
@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ([], ""),
        (["--consumer-property", "auto.offset.reset=earliest"], "abc"),
        (["--partition", 1, "--offset", 0], "bc"),
        (["--partition", 1, "--offset", 1], "c"),
    ],
)
def test_the_console_consumer_starts_where_it_is_told_and_ends_when_idle(
    tool, witness, flags, values
):
    topic = witness.new_topic(2)
    witness.write(topic, b"a", partition=0)
    witness.write(topic, b"b", b"c", partition=1)
    assert tool("console-consumer", "--topic", topic, "--timeout-ms", 100, *flags) == list(values)


@pytest.mark.full
def test_the_console_consumer_creates_its_topic_and_waits_for_records(words, tool, witness):
    topic = unique("later")
    command = words("console-consumer", "--topic", topic, "--from-beginning", "--max-messages", 1)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as consumer:
        try:
            settled(lambda: tool("topics", "--list", "--topic", topic))
            witness.write(topic, b"new")
            assert consumer.communicate(timeout=60) == (
                b"new\n",
                b"Processed a total of 1 messages\n",
            )
        finally:
            consumer.kill()
