"""`wirebroker log dump` and `wirebroker log verify`, on what a real broker has written."""

import base64
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from compat_tests.harness.waiting import assert_becomes
from tests.replica import directories as dirs
from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.cli.main import main
from wirebroker.log.offline.problems import RecoveryAction
from wirebroker.records.batch import HEADER_BYTES, assemble_batch, read_header

HOSTILE = b'\x1b[2J\r\n"\\\xff\xe2\x80\xae\xc2\x9b caf\xc3\xa9'
BATCH_BYTES = len(batch(bytes(200)))
LOG = [sys.executable, "-m", "wirebroker", "log"]


def segment(offset, suffix=".log"):
    return f"{offset:020d}{suffix}"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """`plain-0` has offsets 0 to 11 in three segments; `mixed-0` has two transactions."""
    root = tmp_path_factory.mktemp("written")
    with dirs.running(root, {"log.dirs": root / "a"}) as (broker, client):
        client.create_topic("plain", 2, {"internal.segment.bytes": 1200, "index.interval.bytes": 1})
        for number in range(12):
            dirs.write(client, "plain", b"%0200d" % number, producer=(7, 0), sequence=number)
        dirs.write(client, "plain", b"elsewhere", 1, timestamps=[1500])
        client.create_topic("mixed")
        servers = {"bootstrap.servers": broker.bootstrap_servers}
        producer = Producer(servers | {"transactional.id": "tx", "compression.type": "zstd"})
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.produce("mixed", b"z" * 300, HOSTILE, headers=[("h", b"\0"), ("none", None)])
            producer.flush()
            end()
        assert_becomes(lambda: client.list_offset("mixed").offset, 4)
        consumer = Consumer(servers | {"group.id": "readers"})
        consumer.commit(offsets=[TopicPartition("plain", 0, 5)], asynchronous=False)
        consumer.close()
        del producer
    return root


@pytest.fixture
def data(written, tmp_path):
    return shutil.copytree(written / "a", tmp_path / "a")


@pytest.fixture
def log(capsys):
    def run(*arguments, status=0):
        actual = main(["log", *map(str, arguments)])
        printed = capsys.readouterr()
        assert actual == status, printed
        if "--json" in arguments:
            return [json.loads(line) for line in printed.out.splitlines()]
        return printed

    return run


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 0x40
    path.write_bytes(content)


def test_dump_shows_records_and_markers_with_control_characters_escaped(log, data):
    lines = log("dump", data / "mixed-0").out.splitlines()

    assert all(line.isprintable() for line in lines)
    assert lines[0] == str(data / "mixed-0" / segment(0))
    assert "codec=zstd" in lines[1]
    assert lines[2].endswith(
        rf'key="\x1b[2J\r\n\"\\\xff\u202e\u009b café" value="{"z" * 300}" '
        r'header "h"="\x00" header "none"=null'
    )
    assert [line.split()[2] for line in lines[4::4]] == ["marker=commit", "marker=abort"]
    printed = log("dump", data / "plain-1").out
    assert '0 1970-01-01T00:00:01.500Z key=null value="elsewhere"' in printed


def test_json_keeps_every_byte(log, data):
    lines = log("dump", data, "--topic", "mixed", "--json")

    first, _ = of_type(lines, "record")
    assert base64.b64decode(first["key"]["base64"]) == HOSTILE
    assert (first["value"], first["headers"]) == ("z" * 300, [["h", "\0"], ["none", None]])
    markers = [(each["offset"], each["marker"]) for each in of_type(lines, "marker")]
    assert markers == [(1, "commit"), (3, "abort")]


def test_dump_decodes_the_coordinators_records(log, data):
    def decoded(topic):
        lines = log("dump", data, "--topic", topic, "--json")
        return [record["decoded"] for record in of_type(lines, "record")]

    (commit,) = [each for each in decoded("__consumer_offsets") if each["kind"] == "OffsetCommit"]
    assert commit["key"] == {"group": "readers", "topic": "plain", "partition": 0}
    assert commit["value"]["offset"] == 5
    states = [each["value"]["transaction_status"] for each in decoded("__transaction_state")]
    assert states[:4] == ["EMPTY", "ONGOING", "PREPARE_COMMIT", "COMPLETE_COMMIT"]
    assert 'OffsetCommit key={"group": "readers"' in log("dump", data).out


def test_dump_filters(log, data):
    def offsets(*arguments):
        return [each["offset"] for each in of_type(log("dump", *arguments, "--json"), "record")]

    assert offsets(data, "--topic", "plain") == [*range(12), 0]
    assert offsets(data, "--topic", "plain", "--partition", 1) == [0]
    assert offsets(data / "plain-0", "--from-offset", 3, "--to-offset", 8) == [*range(3, 9)]
    assert offsets(data / "plain-0" / segment(4)) == [4, 5, 6, 7]


def test_dump_goes_on_past_a_damaged_batch(log, data):
    flip(data / "plain-0" / segment(0), BATCH_BYTES + 100)

    lines = log("dump", data / "plain-0", "--json", status=1)

    assert [each["byte"] for each in of_type(lines, "damage")] == [BATCH_BYTES]
    assert [each["offset"] for each in of_type(lines, "record")] == [0, *range(2, 12)]


def test_a_closed_pipe_ends_it_quietly(data):
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run([*LOG, "dump", data], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)

    assert (ended.returncode, ended.stderr) == (141, b"")


def test_nothing_is_opened_for_writing_or_changed(log, data, monkeypatch):
    def state():
        return {path: path.stat().st_mtime_ns for path in (data, *data.rglob("*"))}

    def watched(path, flags, *rest, real_open=os.open):
        modes.add(flags & (os.O_ACCMODE | os.O_CREAT))
        return real_open(path, flags, *rest)

    (data / "plain-0" / segment(0, ".index")).unlink()
    before, modes = state(), set()
    monkeypatch.setattr(os, "open", watched)

    log("dump", data)
    log("verify", data, status=1)

    assert modes == {os.O_RDONLY}
    assert state() == before


def test_a_sound_directory_passes(log, data):
    assert log("verify", data).out.endswith("problems: 0\n")
    (totals,) = log("verify", data, "--topic", "plain", "--json")
    assert totals == {"type": "totals", "logs": 2, "batches": 13, "records": 13, "problems": 0}


def cut_short(path, size):
    path.write_bytes(path.read_bytes()[:size])


def append(path, content):
    path.write_bytes(path.read_bytes() + content)


def uncheckpointed(damage):
    def both(path):
        damage(path)
        (path.parent / "recovery-checkpoint").unlink()

    return both


def flipped(position):
    return lambda path: flip(path, position)


@pytest.mark.parametrize(
    ("name", "damage", "byte", "fate", "end_offset"),
    [
        (
            segment(8),
            lambda path: append(path, b"torn"),
            4 * BATCH_BYTES,
            RecoveryAction.TRUNCATED,
            12,
        ),
        (
            segment(8),
            lambda path: cut_short(path, -9),
            3 * BATCH_BYTES,
            RecoveryAction.TRUNCATED,
            11,
        ),
        (
            segment(4),
            lambda path: append(path, bytes(99)),
            4 * BATCH_BYTES,
            RecoveryAction.TRIMMED,
            12,
        ),
        (segment(4), flipped(BATCH_BYTES + 99), BATCH_BYTES, RecoveryAction.UNCHECKED, 12),
        (
            segment(4),
            uncheckpointed(flipped(BATCH_BYTES + 99)),
            BATCH_BYTES,
            RecoveryAction.TRUNCATED,
            5,
        ),
        (
            segment(4),
            uncheckpointed(flipped(BATCH_BYTES + 1)),
            BATCH_BYTES,
            RecoveryAction.TRUNCATED,
            5,
        ),
        (
            segment(4),
            lambda path: cut_short(path, BATCH_BYTES),
            BATCH_BYTES,
            RecoveryAction.TRUNCATED,
            5,
        ),
        (segment(4, ".index"), flipped(3), 0, RecoveryAction.REBUILT, 12),
        (segment(4, ".timeindex"), os.unlink, 0, RecoveryAction.REBUILT, 12),
        (segment(12, ".snapshot"), flipped(12), 0, RecoveryAction.REREAD, 12),
        (segment(4, ".snapshot"), flipped(12), 0, RecoveryAction.STATE_LOST, 12),
        ("recovery-checkpoint", flipped(5), 0, RecoveryAction.REREAD, 12),
        ("partition.metadata", flipped(0), 0, RecoveryAction.REWRITTEN, 12),
    ],
)
def test_verify_foretells_what_the_broker_does(log, data, name, damage, byte, fate, end_offset):
    path = data / "plain-0" / name
    damage(path)

    (problem,) = of_type(log("verify", data, "--json", status=1), "problem")

    assert (problem["file"], problem["byte"], problem["broker"]) == (str(path), byte, fate.value)
    with dirs.running(data.parent, {"log.dirs": data}) as (_, client):
        assert client.list_offset("plain").offset == end_offset
        client.fetch("plain", 4)
    assert (data / "set-aside").exists() == (
        fate is RecoveryAction.TRIMMED or "truncates" in fate.value
    )
    log("verify", data, status=int(fate in (RecoveryAction.UNCHECKED, RecoveryAction.STATE_LOST)))


def test_verify_sees_inside_a_batch_whose_crc_is_right(log, data):
    path = data / "plain-1" / segment(0)
    content = path.read_bytes()
    path.write_bytes(
        assemble_batch(read_header(content), b"\x7e" + content[HEADER_BYTES + 1 :]).data
    )

    printed = log("verify", path, status=1).out

    assert (
        f"{path}, byte 0: a record's size does not fit its batch. {RecoveryAction.SERVED.value}"
        in printed
    )


def test_verify_compares_indexes_and_snapshots_with_the_log(log, data):
    path = data / "plain-0" / segment(0)
    *kept, last = (path.read_bytes()[n * BATCH_BYTES :][:BATCH_BYTES] for n in range(4))
    first = kept.pop(0)
    later = replace(read_header(first), max_timestamp=2**50)
    stranger = replace(read_header(last), producer_id=8)
    changed = (
        assemble_batch(later, first[HEADER_BYTES:]).data,
        assemble_batch(stranger, last[HEADER_BYTES:]).data,
    )
    path.write_bytes(b"".join([changed[0], *kept, changed[1]]))

    problems = of_type(log("verify", data, "--json", status=1), "problem")

    names = [os.path.basename(problem["file"]) for problem in problems]
    assert names == [segment(4, ".snapshot"), segment(0, ".timeindex")]


@pytest.mark.parametrize(
    ("removed", "complaint"),
    [(0, "from offset 0 up to here are missing"), (4, "next begins at 8"), (8, "short of 12")],
)
def test_verify_misses_a_segment(log, data, removed, complaint):
    (data / "plain-0" / segment(removed)).unlink()

    assert complaint in log("verify", data, status=1).out


def test_no_damage_makes_either_command_crash(capsys, data):
    random = Random(0)
    files = sorted(path for path in data.glob("*/*") if path.stat().st_size)
    for _ in range(100):
        path = random.choice(files)
        sound = path.read_bytes()
        content = bytearray(sound)
        content[random.randrange(len(sound))] ^= random.randrange(1, 256)
        size = read_header(sound).size if path.suffix == ".log" else 0
        if size and content[:size] != sound[:size] and random.random() < 0.8:
            content[:size] = assemble_batch(read_header(content), content[HEADER_BYTES:size]).data
        path.write_bytes(content)
        for command in ("dump", "verify"):
            assert main(["log", command, str(path.parent)]) in (0, 1)
        assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))
        path.write_bytes(sound)


@pytest.mark.parametrize("command", ["dump", "verify"])
def test_a_bad_path_or_a_newer_format_gets_one_line(log, data, command):
    def complaint(*arguments):
        printed = log(command, *arguments, status=1)
        assert not printed.out
        (line,) = printed.err.splitlines()
        return line

    assert complaint(data / "no\nsuch").endswith(r"no\nsuch: No such file or directory")
    assert "neither a data directory nor a partition's" in complaint(data.parent)
    assert "is not a segment" in complaint(data / "metadata.sqlite")
    assert "no log of topic plain, partition 9" in complaint(data, "--topic=plain", "--partition=9")
    meta = data / "meta.properties"
    meta.write_text(meta.read_text().replace("format=1", "format=2"))
    for path in (data, data / "plain-0", data / "plain-0" / segment(0)):
        assert f"{data} has data format 2" in complaint(path)


@pytest.mark.slow
def test_both_work_beside_a_broker_that_writes_deletes_and_compacts(log, start_broker):
    timers = ("log.retention.check.interval.ms", "log.flush.offset.checkpoint.interval.ms")
    broker = start_broker(dict.fromkeys([*timers, "log.cleaner.backoff.ms"], 10))
    small, stop = {"internal.segment.bytes": 1200}, threading.Event()

    def keep_writing():
        for number in itertools.count():
            for topic in ("expiring", "compacted"):
                dirs.write(client, topic, bytes(200), keys=[b"%d" % (number % 5)])
            if stop.is_set():
                return

    with Client(broker) as client, ThreadPoolExecutor() as pool:
        client.create_topic("expiring", configs=small | {"retention.bytes": 5000})
        client.create_topic("compacted", configs=small | {"cleanup.policy": "compact"})
        writing = pool.submit(keep_writing)
        try:
            last_offset = 0
            while last_offset < 300 and not writing.done():
                log("verify", broker.log_dir)
                records = of_type(log("dump", broker.log_dir, "--json"), "record")
                last_offset = max((record["offset"] for record in records), default=0)
        finally:
            stop.set()
        writing.result()
