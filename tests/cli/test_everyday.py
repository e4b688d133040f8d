"""topics, produce, consume and groups, as a person or a script meets them."""

import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import partial

import pytest

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import settled
from tests.support.commands import WIREBROKER, command
from tests.support.witnesses import Librdkafka

HOSTILE = "[red]\x1b[2J\x9b\n:smile:"
DISARMED = r"[red]\x1b[2J\u009b\n:smile:"


@pytest.fixture(scope="module")
def witness(broker):
    return Librdkafka(broker.bootstrap_servers)


@pytest.fixture
def run(broker):
    return lambda *arguments, **more: command(*arguments, "-b", broker.bootstrap_servers, **more)


@pytest.fixture
def spawn(broker):
    # A shell that starts the tests in the background has them ignore Ctrl-C.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)

    @contextmanager
    def spawn(*arguments):
        words = [*WIREBROKER, *arguments, "-b", broker.bootstrap_servers]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(words, preexec_fn=heed_ctrl_c, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    return spawn


def test_topics_are_tables(run, witness):
    name = unique("orders")
    run("topics", "create", name, "--partitions", 2, "--config", "retention.ms=-1").succeeded()
    witness.write(name, b"a", partition=1)

    assert [name, "2", "1", "1"] in run("topics").rows()
    assert run("topics", "describe", name).rows() == [
        ["TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END"],
        [name, "0", "1", "1", "1", "0", "0"],
        [name, "1", "1", "1", "1", "0", "1"],
        [],
        ["TOPIC", "SETTING", "VALUE"],
        [name, "retention.ms", "-1"],
    ]


def test_shared_flags_may_come_before_the_subcommand(broker, witness):
    name = witness.new_topic()
    shown = command("topics", "-b", broker.bootstrap_servers, "--json", "describe", name)
    assert shown.objects()[0][0]["name"] == name


def test_internal_topics_are_listed_on_request(run, witness):
    witness.commit(unique("group"), witness.new_topic(), {0: 0})
    assert "__consumer_offsets" not in run("topics", "list").succeeded()
    assert "__consumer_offsets" in run("topics", "list", "--all").succeeded()


def test_what_is_already_so_fails_unless_allowed(run, witness):
    there, absent = witness.new_topic(), unique("absent")

    assert "already exists" in run("topics", "create", there).complaint()
    assert run("topics", "delete", absent).complaint() == f"There is no topic '{absent}'."
    assert run("topics", "create", there, "--if-not-exists", "--json").objects() == [
        {"topic": there, "created": False}
    ]
    assert run("topics", "delete", absent, there, "--if-exists").succeeded() == (
        f"Topic {absent} does not exist.\nDeleted topic {there}.\n"
    )


@pytest.mark.slow
def test_lines_become_records_however_they_end(run, witness):
    topic, lines = witness.new_topic(), b"\xef\xbb\xbfa\t1\r\n\r\nb\t\xff\t2\n\t"

    said = run("produce", topic, "--key-separator", r"\t", "-H", "via=a=b", stdin=lines)

    assert said.succeeded() == f"Wrote 3 records to {topic}.\n"
    assert [(m.key(), m.value(), m.headers()) for m in witness.read(topic)] == [
        (key, value, [("via", b"a=b")])
        for key, value in [(b"a", b"1"), (b"b", b"\xff\t2"), (b"", b"")]
    ]


@pytest.mark.slow
def test_a_bad_line_stops_the_input_there(run, witness):
    topic = witness.new_topic()

    said = run("produce", topic, "--key-separator", ":", stdin=b"a:1\nb\nc:3\n").complaint()

    assert said.startswith("standard input, line 2: it has no ':' after a key.")
    assert "1 record" in said
    assert witness.values(topic) == [b"1"]


@pytest.mark.slow
def test_json_lines_may_be_blank_or_end_in_any_way_and_plain_objects_are_explained(run, witness):
    topic = witness.new_topic()
    lines = b'{"value":"a"}\r \t\r\n{"value":"b","partition":0.0}\n{"id":1}'

    said = run("produce", topic, "--from-json", stdin=lines).complaint()

    assert said.startswith('standard input, line 4: a record must be a mapping with a "value"')
    assert "leave out --from-json" in said
    assert witness.values(topic) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("config", "warns"),
    [
        ("retention.ms=3600000", True),
        ("retention.ms=86400000", False),
        ("retention.ms=-1", False),
        ("cleanup.policy=compact", False),
        ("message.timestamp.type=LogAppendTime", False),
    ],
)
def test_the_first_record_that_is_older_than_retention_gets_a_warning(run, config, warns):
    topic, now_ms = unique("copy"), int(time.time() * 1000)
    run("topics", "create", topic, "--config", "retention.ms=3600000", "--config", config)
    ages_ms = 0, 7_200_000, 7_200_000
    records = [f'{{"key":"k","value":1,"timestamp":{now_ms - age}.0}}' for age in ages_ms]

    said = run("produce", topic, "--from-json", *records)

    assert said.out == f"Wrote 3 records to {topic}.\n"
    warnings = [line.partition(", so")[0] for line in said.err.splitlines()]
    assert (
        warnings
        == ["wirebroker: the values, line 2: this record is older than retention.ms"] * warns
    )


@pytest.mark.full
def test_json_carries_a_topic_into_another_unchanged(run, witness):
    source, copy = witness.new_topic(2), witness.new_topic(2)
    witness.write(source, b"\xff\n", None, b"", key=b"k", headers=[("h", None), ("h", b"\xfe")])
    witness.write(source, *(b"%d" % n * 100 for n in range(3000)), '{"base64":"é"}', partition=1)

    printed = run("consume", source, "--json").succeeded()
    positions = run("produce", copy, "--from-json", "--json", stdin=printed.encode()).objects()

    def whole(topic):
        messages = witness.read(topic)
        return [(m.partition(), m.key(), m.value(), m.headers(), m.timestamp()) for m in messages]

    assert whole(copy) == whole(source)
    assert [(p["partition"], p["offset"]) for p in positions] == [
        (m.partition(), m.offset()) for m in witness.read(copy)
    ]


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ([], "abcde"),
        (["-p", 1], "de"),
        (["-n", 4], "abcd"),
        (["--last", 1], "ce"),
        (["--offset", 3], ""),
        (["--offset", 1, "-p", 0], "bc"),
    ],
)
def test_consume_reads_the_part_that_is_asked_for(run, witness, flags, values):
    topic = witness.new_topic(2)
    run("produce", topic, "a", "b", "c", "-p", 0).succeeded()
    run("produce", topic, "-p", 1, "d", "e").succeeded()
    assert run("consume", topic, "--values", *flags).succeeded().split() == list(values)


def test_consume_refuses_a_place_that_does_not_exist(run, witness):
    consume = partial(run, "consume", witness.new_topic())
    assert "no partition 1" in consume("-p", 1).complaint()
    assert "no offset 1" in consume("--offset", 1).complaint()


def test_users_text_reaches_the_terminal_as_text(run, witness):
    topic, group = witness.new_topic(), unique(HOSTILE)
    witness.write(topic, HOSTILE, key=HOSTILE, headers=[(HOSTILE, HOSTILE)])
    witness.commit(group, topic, {0: 0})
    with closing(witness.consumer(group, client_id=HOSTILE)) as consumer:
        consumer.subscribe([topic])
        settled(lambda: consumer.poll(0.05))
        described = run("groups", "describe", group).succeeded()

    assert described.count(DISARMED) == 4
    assert run("consume", topic).succeeded().count(DISARMED) == 4
    assert run("consume", topic, "--values").succeeded() == f"{HOSTILE}\n"
    assert run("consume", topic, "--values", terminal=True).succeeded() == f"{DISARMED}\n"
    assert DISARMED in run("groups", "delete", group).succeeded()
    assert run("groups", "describe", group).complaint().isprintable()


@pytest.mark.slow
def test_follow_prints_what_comes_and_ctrl_c_is_quiet(spawn, witness):
    topic = witness.new_topic(2)
    witness.write(topic, b"old", partition=0)
    with (
        spawn("consume", topic, "-f", "--values") as consumer,
        spawn("produce", topic, "-p1") as typed,
    ):
        assert consumer.stdout.readline() == b"old\n"
        typed.stdin.write(b"new\n")
        typed.stdin.flush()
        assert consumer.stdout.readline() == b"new\n"
        for process in (consumer, typed):
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, b"")


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(spawn, witness):
    topic = witness.new_topic()
    witness.write(topic, *[b"x" * 100_000] * 5)
    with spawn("consume", topic) as consumer:
        consumer.stdout.readline()
        consumer.stdout.close()
        assert (consumer.wait(30), consumer.stderr.read()) == (141, b"")


def test_serve_parses_its_flags_without_the_other_commands_libraries():
    words = [sys.executable, "-X", "importtime", "-m", "wirebroker", "serve", "--help"]
    report = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "wirebroker.config.per_broker" in imported
    assert not imported & {"rich", "trio", "yaml", "wirebroker.client"}
