"""Share groups, through Java's share consumer and Kafka's tools."""

from contextlib import ExitStack, closing

import pytest

from compat_tests.clients.client import unique
from compat_tests.clients.records import Record, numbered
from compat_tests.clients.share import ShareConsumer, ShareDriver
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import settled

pytestmark = pytest.mark.slow

_CONSOLE = "org.apache.kafka.tools.consumer.ConsoleShareConsumer"
_GROUPS = "org.apache.kafka.tools.consumer.group.ShareGroupCommand"
_EXPLICIT = {"share.acknowledgement.mode": "explicit"}
A, B, C = (f"record-{number}" for number in range(3))


@pytest.fixture(scope="module")
def broker(new_broker):
    return new_broker(
        {
            "group.share.heartbeat.interval.ms": 200,
            "group.share.min.heartbeat.interval.ms": 200,
            "group.share.min.record.lock.duration.ms": 1000,
            "group.share.record.lock.duration.ms": 60_000,
            "offsets.topic.num.partitions": 1,
            "share.coordinator.state.topic.num.partitions": 2,
        }
    ).start()


@pytest.fixture
def bootstrap(broker):
    return broker.bootstrap_servers


@pytest.fixture(scope="module")
def java():
    with closing(ShareDriver()) as driver:
        yield driver


@pytest.fixture
def new_group(java, bootstrap):
    def new_group(settings=None):
        group, earliest = unique("share"), {"share.auto.offset.reset": "earliest"}
        java.call("configure", group, bootstrap, settings=earliest | (settings or {}))
        return group

    return new_group


@pytest.fixture
def join(java, bootstrap):
    with ExitStack() as opened:

        def join(group, topic, settings=None):
            usual = {"bootstrap.servers": bootstrap, "group.id": group, "fetch.max.wait.ms": 100}
            consumer = ShareConsumer(java, topic, usual | (settings or {}))
            return opened.enter_context(closing(consumer))

        yield join


def test_what_was_polled_is_accepted_by_the_next_commit(witness, new_group, join):
    topic, group = witness.topic_with(numbered(3)), new_group()
    first = join(group, topic)
    assert first.take() == {A: 1, B: 1, C: 1}
    first.commit()
    first.close()

    witness.write(topic, [Record(b"later")])

    assert join(group, topic).take() == {"later": 1}


def test_only_a_released_record_comes_back_and_only_until_the_limit(witness, new_group, join):
    topic = witness.topic_with(numbered(3))
    consumer = join(new_group({"share.delivery.count.limit": 2}), topic, _EXPLICIT)
    consumer.take()
    consumer.acknowledge({A: "ACCEPT", B: "RELEASE", C: "REJECT"})
    assert consumer.take() == {B: 2}
    consumer.acknowledge({B: "RENEW"})
    assert consumer.take() == {B: 2}
    consumer.acknowledge({B: "RELEASE"})

    witness.write(topic, [Record(b"later")])

    assert consumer.take() == {"later": 1}


def test_consumers_share_one_partition_and_each_record_goes_to_one(witness, new_group, join):
    # More than they take, since Java's consumer at times fetches ahead of its next poll.
    topic, group = witness.topic_with(numbered(40)), new_group()
    four = {"max.poll.records": 4, "share.acquire.mode": "record_limit"}

    hands = [join(group, topic, four).take() for _ in range(3)]

    assert [len(hand) for hand in hands] == [4, 4, 4]
    assert list((hands[0] | hands[1] | hands[2]).values()) == [1] * 12


@pytest.mark.parametrize("how", ["closes", "stalls"])
def test_what_a_consumer_leaves_goes_to_another(witness, new_group, join, how):
    topic = witness.topic_with(numbered(3))
    group = new_group({"share.record.lock.duration.ms": 2000} if how == "stalls" else {})
    first = join(group, topic, _EXPLICIT)
    before = first.take()
    if how == "closes":
        first.close()

    after = join(group, topic).take()

    assert after.keys() == before.keys()
    assert after[A] > before[A]


def test_read_committed_leaves_out_what_was_aborted(witness, new_group, join):
    topic = witness.new_topic()
    producer = witness.producer(transactional_id=unique("txn"))
    for value, end in ((b"aborted", producer.abort), (b"committed", producer.commit)):
        producer.begin()
        producer.send(topic, [Record(value)])
        end()

    group = new_group({"share.isolation.level": "read_committed"})

    assert join(group, topic).take() == {"committed": 1}


def test_a_rejected_record_goes_to_the_dead_letter_topic(witness, new_group, join):
    topic, letters = witness.topic_with([Record(b"bad", b"key")]), unique("dlq.letters")
    witness.admin.create_topic(letters, 1, {"errors.deadletterqueue.group.enable": "true"})
    witness.await_topic(letters)
    group = new_group(
        {
            "errors.deadletterqueue.topic.name": letters,
            "errors.deadletterqueue.copy.record.enable": "true",
        }
    )
    consumer = join(group, topic, _EXPLICIT)

    consumer.acknowledge(dict.fromkeys(consumer.take(), "REJECT"))

    (letter,) = witness.read(letters, 1)
    assert (letter.key, letter.value) == (b"key", b"bad")
    assert [(name, value.decode()) for name, value in letter.headers] == [
        ("__dlq.errors.topic", topic),
        ("__dlq.errors.partition", "0"),
        ("__dlq.errors.offset", "0"),
        ("__dlq.errors.group", group),
        ("__dlq.errors.delivery.count", "1"),
        ("__dlq.errors.message", "Offset rejected by client."),
    ]


def test_a_consumer_goes_on_after_the_broker_is_killed(broker, witness, new_group, join):
    topic = witness.topic_with(numbered(3))
    consumer = join(new_group(), topic, _EXPLICIT)
    consumer.take()
    consumer.acknowledge({A: "ACCEPT", B: "RELEASE", C: "ACCEPT"})

    broker.kill()
    broker.start()

    assert consumer.take() == {B: 2}


@pytest.mark.full
def test_the_tools_consume_list_describe_reset_and_delete(bootstrap, witness, new_group, join):
    topic, group = witness.topic_with(numbered(3)), new_group()

    def tool(name, *args):
        return kafka_tool(name, "--bootstrap-server", bootstrap, *args).stdout

    def table(*args):
        lines = [line.split() for line in tool(_GROUPS, "--group", group, *args).splitlines()]
        header, *rows = (line for line in lines if line[:1] in (["GROUP"], [group]))
        return [dict(zip(header, row, strict=True)) for row in rows]

    printed = tool(_CONSOLE, "--topic", topic, "--group", group, "--max-messages", "3")
    assert printed.split() == [A, B, C]
    assert group in tool(_GROUPS, "--list").split()
    (offsets,) = table("--describe")
    assert (offsets["TOPIC"], offsets["LAG"]) == (topic, "0")

    table("--reset-offsets", "--topic", topic, "--to-earliest", "--execute")
    consumer = join(group, topic)
    assert consumer.take() == {A: 1, B: 1, C: 1}
    (member,) = table("--describe", "--members")
    assert (member["CLIENT-ID"], member["ASSIGNMENT"]) == (consumer.name, f"{topic}:0")
    consumer.close()

    deleted = tool(_GROUPS, "--group", group, "--delete-offsets", "--topic", topic)
    assert [topic, "Successful"] in [line.split() for line in deleted.splitlines()]
    assert topic not in tool(_GROUPS, "--group", group, "--describe")
    assert "was successful" in tool(_GROUPS, "--group", group, "--delete")
    settled(lambda: group not in tool(_GROUPS, "--list").split())
