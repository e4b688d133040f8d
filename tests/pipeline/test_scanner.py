"""Which lines are taken from files that grow, rotate and break."""

import codecs
import gzip
import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate, islice
from random import Random

import pytest

from spark_examples.weblogs import rotation
from spark_examples.weblogs.contract import MAX_LINE_BYTES
from spark_examples.weblogs.ordering import time_of
from spark_examples.weblogs.positions import PositionStore
from spark_examples.weblogs.scanner import Scanner

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


class Reader:
    """Restarts for each read, and keeps only what a shipper would have committed."""

    def __init__(self, *patterns):
        self.patterns, self.committed, self.complaints = list(map(str, patterns)), {}, []

    def read(self, follow=False, limit=None, after_first=None):
        ledger, texts = PositionStore(self.committed), []
        scanner = Scanner(
            self.patterns,
            ledger,
            is_following=follow,
            on_unreadable=lambda _, cause: self.complaints.append(cause),
        )
        while True:
            for text, size, tail, file in islice(scanner.scan(), limit):
                texts.append(text)
                position = file.advance([size], tail)
                self.committed[position.key] = position.encode()
                if after_first and len(texts) == 1:
                    after_first()
            self.committed |= ledger.unsaved
            if limit or not scanner.has_more:
                return texts


@pytest.fixture
def log(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture(autouse=True)
def no_wait_for_the_end_of_a_line(monkeypatch):
    monkeypatch.setattr(rotation, "_MID_LINE_S", 0)


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def joined(lines):
    return b"".join(line + b"\n" for line in lines)


def numbered(label, count):
    return [f"{label} {number} {'.' * 80}".encode() for number in range(count)]


def compress(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    path.unlink()


def stamped(second, label="a"):
    return f"{label} [{NOON + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S %z}]".encode()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bom_and_line_endings_go_and_all_else_stays(log, pack):
    log.write_bytes(pack(codecs.BOM_UTF8 + b"one\r\n\r\n\ncaf\xe9 \x00\r \nlast"))
    reader = Reader(log)

    assert reader.read() == [b"one", b"", b"", b"caf\xe9 \x00\r ", b"last"]
    assert reader.read() == []


def test_a_follower_waits_for_the_end_of_a_line(log):
    reader = Reader(log)
    append(log, b"one\ntw")
    assert reader.read(follow=True) == [b"one"]
    append(log, b"o\r")
    assert reader.read(follow=True) == []
    append(log, b"\n")
    assert reader.read(follow=True) == [b"two"]


def test_a_rotated_file_gives_up_its_unended_line_once_it_is_quiet(log, monkeypatch):
    reader = Reader(log)
    append(log, b"one\ntwo")
    reader.read(follow=True)
    log.rename(f"{log}.1")

    assert reader.read(follow=True) == []
    monkeypatch.setattr(rotation, "_SETTLING_S", -1)
    assert reader.read(follow=True) == [b"two"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_the_newline_of_a_line_already_shipped_is_no_line(log, ending):
    reader = Reader(log)
    append(log, b"one")
    reader.read()
    append(log, ending)
    assert reader.read() == []
    append(log, b"two\n")
    assert (reader.read(), reader.read()) == ([b"two"], [])


@pytest.mark.parametrize("excess", [0, 1, 3, 4, 5, 6, 5 * MAX_LINE_BYTES])
def test_a_long_line_is_cut_just_past_the_limit(log, excess):
    long = b"x" * (MAX_LINE_BYTES + excess)
    log.write_bytes(codecs.BOM_UTF8 + long + b"\r\n" + long + b"\nnext\n")
    reader = Reader(log)

    assert reader.read(limit=1) + reader.read() == [long[: MAX_LINE_BYTES + 1]] * 2 + [b"next"]


@pytest.mark.parametrize("seed", range(30))
def test_no_order_of_writes_rotations_and_restarts_skips_or_repeats(log, seed):
    chance, reader, written, read = Random(seed), Reader(log), [], []
    log.touch()
    reader.read()
    for step in range(30):
        action, rotated = chance.random(), log.with_name(f"{log.name}.{step}")
        plain = sorted(p for p in log.parent.glob("*.log.*") if p.suffix != ".gz")
        if action < 0.4:
            lines = numbered(step, chance.choice((1, 3, 70)))
            append(log, joined(lines))
            written += lines
        elif action < 0.5:
            log.rename(rotated)
            log.touch()
        elif action < 0.6:
            shutil.copy(log, rotated)
            read += reader.read(follow=True, limit=chance.choice((None, 2)))
            os.truncate(log, 0)
        elif action < 0.7 and plain:
            compress(chance.choice(plain))
        else:
            read += reader.read(follow=True, limit=chance.choice((None, 1, 50)))

    assert sorted(read + reader.read()) == sorted(written)


def test_a_file_that_is_truncated_and_refilled_in_mid_read_goes_on_from_its_copy(log):
    old, new = numbered("old", 5000), numbered("newer", 5000)
    log.write_bytes(joined(old))

    def copy_and_truncate():
        shutil.copy(log, f"{log}.1")
        log.write_bytes(joined(new))

    assert sorted(Reader(log).read(after_first=copy_and_truncate)) == sorted(old + new)


def test_a_copy_that_lacks_the_last_lines_shipped_is_not_shipped(log):
    reader, lines = Reader(log), numbered("a", 100)
    log.write_bytes(joined(lines))
    reader.read()
    log.with_name("access.log.1").write_bytes(joined(lines[:90]))
    log.write_bytes(b"new\n")

    assert reader.read() == [b"new"]


@pytest.mark.parametrize("shared", [1, 100])
def test_files_that_only_start_alike_are_both_shipped(tmp_path, shared):
    one, other = (numbered("same", shared) + numbered(label, 5) for label in "ab")
    (tmp_path / "a.log").write_bytes(joined(one))
    (tmp_path / "b.log").write_bytes(joined(other))
    reader = Reader(tmp_path / "*.log")

    assert sorted(reader.read()) == sorted(one + other)
    assert reader.read() == []


def test_a_shorter_file_with_the_same_long_start_is_not_taken_for_a_copy_in_silence(
    tmp_path, caplog
):
    (tmp_path / "a.log").write_bytes(joined(numbered("same", 200)))
    (tmp_path / "b.log").write_bytes(joined([*numbered("same", 100), b"other"]))

    assert len(Reader(tmp_path / "*.log").read()) == 200
    assert "b.log starts as" in caplog.text


def test_files_that_were_the_same_and_then_part_are_each_shipped_once(tmp_path):
    logs, reader = [tmp_path / "a.log", tmp_path / "b.log"], Reader(tmp_path / "*.log")
    for log in logs:
        log.write_bytes(b"health\n")
    read, written = reader.read(), [b"health"] * 2
    for step in range(3):
        for log in logs:
            append(log, joined(lines := numbered(f"{log.name} {step}", 100)))
            written += lines
        read += reader.read()

    assert sorted(read) == sorted(written)


@pytest.mark.parametrize(
    ("rotated", "is_found"),
    [("access.log.1", True), ("access.1.log", True), ("old/access.log.1", False)],
)
def test_the_rest_of_a_rotated_file_is_shipped_or_said_to_be_missing(
    log, caplog, rotated, is_found
):
    reader = Reader(log)
    log.write_bytes(b"one\n")
    log.with_name("access-8080.log").write_bytes(b"not asked for\n")
    reader.read()
    append(log, b"two\n")
    (log.parent / "old").mkdir()
    log.rename(log.parent / rotated)
    log.write_bytes(b"three\n")

    assert sorted(reader.read()) == [b"three", b"two"][: 1 + is_found]
    assert ("was not found" in caplog.text) != is_found


def test_a_line_that_is_still_being_written_is_left_for_the_next_run(log):
    reader = Reader(log)
    log.write_bytes(b"one\n12")

    assert reader.read(after_first=lambda: append(log, b"345\n")) == [b"one"]
    assert reader.read() == [b"12345"]


def test_a_log_that_lines_were_cut_out_of_is_named(log):
    reader, lines = Reader(log), numbered("a", 200)
    log.write_bytes(joined(lines))
    reader.read()
    log.write_bytes(joined(lines[:100] + lines[150:]))

    assert reader.read() == []
    assert "cut out of it" in reader.complaints[0]


def test_earlier_rotations_are_shipped_only_if_named(log):
    old = log.with_name("access.log.2.gz")
    old.write_bytes(gzip.compress(b"old\n"))
    os.utime(old, (time.time() - 60,) * 2)
    log.write_bytes(b"new\n")

    assert Reader(log).read() == [b"new"]
    assert sorted(Reader(f"{log}*").read()) == [b"new", b"old"]


def test_a_gzip_that_is_still_being_written_is_finished_later(log):
    lines = [Random(number).randbytes(40).hex().encode() for number in range(5000)]
    packed, reader = gzip.compress(joined(lines)), Reader(log)
    log.write_bytes(packed[: len(packed) // 2])

    first = reader.read(follow=True)
    assert not reader.complaints
    first += reader.read()
    assert "ended before" in reader.complaints[0]
    log.write_bytes(packed)
    assert first + reader.read() == lines


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("line\n".encode("utf-16"), "iconv"),
        (b"\x28\xb5\x2f\xfd...", "not by gzip"),
        (b"\x1f\x8b" + b"junk" * 9, "Unknown compression"),
        (bytes(9) + b"line\n", "O_APPEND"),
    ],
)
def test_a_file_that_is_no_log_is_named_and_the_others_are_shipped(log, content, complaint):
    log.write_bytes(content)
    log.with_name("good.log").write_bytes(b"good\n")
    reader = Reader(log.with_name("*.log"))

    assert reader.read() == [b"good"]
    assert complaint in reader.complaints[0]


@pytest.mark.parametrize("seed", range(5))
def test_merging_makes_no_line_later_than_it_was_in_its_file(tmp_path, seed):
    chance = Random(seed)
    for label, step in (("a", 1), ("b", 7), ("c", 40)):
        lines = [stamped(second - chance.randrange(60), label) for second in range(0, 900, step)]
        lines.insert(3, b"broken")
        lines.insert(5, stamped(10**10, label))
        (tmp_path / f"{label}.log").write_bytes(joined(lines))

    times = [t for line in Reader(tmp_path / "*.log").read() if (t := time_of(line)) > 0]

    assert len(times) == 900 + 129 + 23
    assert max(newest - t for newest, t in zip(accumulate(times, max), times, strict=True)) < 60


@pytest.mark.parametrize(
    "line",
    [
        b'::1 - - [01/Mar/2025:07:00:00 -0500] "GET / HTTP/1.1" 200 1',
        b'{"nested": {"time": 1}, "@timestamp": "2025-03-01T13:00:00.000+01:00"}',
        b'{"time": "", "time_local": "01/Mar/2025:12:00:00 +0000"}',
        b'{"ts": 1740830400.0}',
        b'{"timestamp": "1740830400000"}',
    ],
)
def test_each_kind_of_time_orders_a_line(line):
    assert time_of(line) == NOON.timestamp()
