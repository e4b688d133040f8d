"""Lines as people have them, all parsed by one query."""

import json
from random import Random

import pytest

from spark_examples.weblogs.contract import MAX_LINE_BYTES
from spark_examples.weblogs.parsing import Dialect, parse
from tests.pipeline.samples import SAMPLES

pytestmark = pytest.mark.slow

NOON = "2025-03-01 12:00:00"


def text(
    start="192.0.2.1 - -",
    time="01/Mar/2025:12:00:00 +0000",
    request="GET / HTTP/1.1",
    rest="200 5",
):
    return f'{start} [{time}] "{request}" {rest}'


def record(**fields):
    return json.dumps({"time": "2025-03-01T12:00:00Z", "path": "/", "status": 200, **fields})


EVENTS = {
    text(): {"time": NOON, "client": "192.0.2.1", "user": None, "method": "GET", "path": "/"}
    | {"query": None, "status": 200, "bytes": 5, "latency_ms": None, "user_agent": None},
    text("2001:db8::1 - ann lee"): {"client": "2001:db8::1", "user": "ann lee"},
    text("shop.example:443 ::1 - -"): {"client": "::1"},
    text("::1 shop.example ann"): {"client": "::1", "host": "shop.example", "user": "ann"},
    text("203.0.113.7 ::1 - -"): {"host": None, "extra": {"first_field": "203.0.113.7"}},
    record(responsetime=0.025): {"latency_ms": 25},
    record(responseTime=25): {"latency_ms": 25},
    text("192.0.2.1:5000 - -"): {"client": "192.0.2.1:5000"},
    text(time="01/Mar/2025:17:30:00 +0530"): {"time": NOON},
    text(time="28/Feb/2025:23:00:00 -1300"): {"time": NOON},
    text(time="2025-03-01T13:00:00+01:00"): {"time": NOON},
    text(rest="304 -"): {"status": 304, "bytes": 0},
    text(request="GET /a b?c=d?e HTTP/2.0"): {"path": "/a b", "query": "c=d?e"},
    text(request="GET /$1"): {"path": "/$1"},
    text(request="-", rest="408 0"): {"method": None, "path": None, "status": 408},
    text(request=r"\x16\x03\x01", rest="400 0"): {"method": None, "path": None},
    text(request=r"GET /\"a\" HTTP/1.1"): {"path": '/"a"'},
    text(rest=r'200 5 "-" "a \"b\" \x22c\x22 \\x22 \\"'): {
        "referer": None,
        "user_agent": 'a "b" "c" \\x22 \\',
    },
    text(rest='200 5 "r" "' + '\\"' * 30_000 + '"'): {"user_agent": '"' * 30_000},
    text(rest='200 5 "r" "a" "x 1.000 y" 0.057 0.050'): {"referer": "r", "latency_ms": 57},
    text(rest='200 5 "r" "a" uct="0.001" rt=1.5'): {"latency_ms": 1500},
    text(rest='200 5 "r" "a" 1234'): {"latency_ms": None},
    text(rest='200 5 "r" "a" [upstream-80] [] 0.004'): {"latency_ms": 4},
    text(rest="200 5" + " a" * 30_000): {"bytes": 5},
    "\ufeff" + text() + " \r": {"client": "192.0.2.1", "bytes": 5},
    text(request="GET /caf\udce9/é HTTP/1.1"): {"path": "/caf\ufffd/é"},
    record(path="/a?b", method="PUT", bytes=7, duration_ms=1.5, ip="::1", other={"a": [1]}): {
        **{"time": NOON, "path": "/a", "query": "b", "method": "PUT", "bytes": 7},
        **{"latency_ms": 1.5, "client": "::1"},
    },
    record(path=None, request="POST /b HTTP/1.1", status="503", request_time="0.250"): {
        **{"method": "POST", "path": "/b", "status": 503, "latency_ms": 250, "bytes": None}
    },
    "203.0.113.7, " + text(): {"client": "203.0.113.7", "forwarded_for": "203.0.113.7, 192.0.2.1"},
    text(rest='200 5 "r" "a" "203.0.113.7, ::1"'): {
        **{"client": "192.0.2.1", "forwarded_for": "203.0.113.7, ::1"}
    },
    record(http_referrer="r", duration=5, Status=200): {"referer": "r", "latency_ms": None},
    record(path="/a", args="b", host="[::1]:80"): {"query": "b", "host": "[::1]"},
    record(status=404.0, size=10.0): {"status": 404, "bytes": 10},
    record(time=1740830400.25): {"time": NOON + ".25"},
    record(time=1740830400250): {"time": NOON + ".25"},
    record(time="01/Mar/2025:12:00:00 +0000"): {"time": NOON},
    record(time="2025-03-01 13:00:00.5+0100"): {"time": NOON + ".5"},
    record(request_time="NaN", user_agent='\\"'): {"latency_ms": None, "user_agent": '\\"'},
    "\ufeff " + record() + "\r": {"time": NOON},
    record(path="/X").replace("X", "\udcff"): {"path": "/\ufffd"},
}
NO_FORMAT, NO_OBJECT = "in no known format: give --log-format", "not one JSON object"
DEAD_LETTERS = {
    None: "blank line",
    "": "blank line",
    "\ufeff \t\r": "blank line",
    "\udcff\udcfe\0": NO_FORMAT,
    "\x1b[32m" + text(): NO_FORMAT,
    "# " + text(): "comment",
    "Mar 11 12:00:00 web nginx: " + text(): NO_FORMAT,
    text()[:50]: NO_FORMAT,
    text()[:50] + text(): NO_FORMAT,
    text() + text(): NO_FORMAT,
    text() + " " + text(): NO_FORMAT,
    text() + "\r" + text(): "lines that end in CR alone: convert them to LF",
    "#Version: 1.0\r#Fields: date": "lines that end in CR alone: convert them to LF",
    text(rest='200 5 "r" "cut sh'): NO_FORMAT,
    text(request="GET /a\nb"): NO_FORMAT,
    "a " * 30_000: NO_FORMAT,
    text(rest="200 5 ").ljust(MAX_LINE_BYTES + 1, "x"): f"longer than {MAX_LINE_BYTES} bytes",
    text(time="31/Feb/2025:12:00:00 +0000"): "bad time",
    text(time="01/Mar/0001:12:00:00 +0000"): "bad time",
    text(time="01/Mar/+999999999:12:00:00 +0000"): "bad time",
    text(time="01/Mar/2025:12:00:00 +9900"): "bad time",
    text(time="01/Mar/2025:12:00:00"): "bad time",
    text(rest="OK 5"): "bad status",
    text(rest="99999999999 5"): "bad status",
    text(rest="200 " + "9" * 30): "bad size",
    text(rest="200 -5"): "bad size",
    record()[:-1]: NO_OBJECT,
    record() + record(): NO_OBJECT,
    record() + "," + record(): NO_OBJECT,
    '{"a":' + "[" * 30_000: NO_OBJECT,
    "{}": "no time",
    record(time="2025-03-01T12:00:00"): "time without a zone: give --time-zone",
    record(time="now"): "bad time",
    record(time=1e300): "bad time",
    record(time=99999999999999): "bad time",
    record(time={"a": 1}): "bad time",
    record(path=None, request={"id": "/"}): "no request or path",
    record(path=None): "no request or path",
    record(status=200.5): "bad status",
    record(status=None): "bad status",
}


def parsed(spark, lines, dialect, w3c_fields=None):
    def literal(text):
        return "NULL" if text is None else f"X{text.encode(errors='surrogateescape').hex()!r}"

    rows = ", ".join(
        f"({n}L, {literal(line)}, {literal((w3c_fields or {}).get(line))})"
        for n, line in enumerate(lines)
    )
    records = spark.sql(
        "SELECT X'ff' AS key, value, 0 AS partition, offset, now() AS timestamp, "
        "array(named_struct('key', 'fields', 'value', binary(fields))) AS headers "
        f"FROM VALUES {rows} AS lines(offset, value, fields)"
    )
    found = parse(records, dialect).selectExpr(
        "*",
        "string(event_time) AS time",
        "hex(concat_ws('', source, path, host, map_keys(extra), map_values(extra))) AS stored",
    )
    found = found.drop("event_time", "line").collect()
    return {lines[row.offset]: row.asDict() for row in found}


def mangled(count):
    chance, lines = Random(1), [line for line in EVENTS if len(line) < 300]
    lines += [sample[-1] for sample, _ in SAMPLES.values()]
    for _ in range(count):
        line = chance.choice(lines)
        cut = chance.randrange(len(line))
        junk = chance.choice(("", "9" * 25, "-", '"', "\\", "\udc80", "\0", "e99", "[", " ", "."))
        yield line[:cut] + junk + line[cut + chance.randrange(3) :]


@pytest.fixture(scope="module")
def rows(spark):
    return parsed(spark, [*EVENTS, *DEAD_LETTERS, *mangled(1000)], Dialect())


@pytest.mark.parametrize("line", EVENTS, ids=lambda line: ascii(line[-60:]))
def test_a_line_gives_its_fields(rows, line):
    expected = {"reason": None, **EVENTS[line]}

    assert {name: rows[line][name] for name in expected} == expected


@pytest.mark.parametrize("line", DEAD_LETTERS, ids=lambda line: ascii(line)[-60:])
def test_a_line_that_cannot_be_used_says_why(rows, line):
    assert rows[line]["reason"] == DEAD_LETTERS[line]


def test_a_mangled_line_is_a_whole_event_or_a_dead_letter(rows):
    events = [rows[line] for line in mangled(1000) if rows[line]["reason"] is None]

    assert 100 < len(events) < 900
    for event in events:
        assert "1990" < event["time"] < "2200"
        assert 0 <= event["status"] <= 999
        bytes.fromhex(event["stored"] or "").decode()  # Parquet's other readers insist on UTF-8.


@pytest.mark.full
def test_options_settle_what_a_line_leaves_open(spark):
    local, zoned, apache = record(time="2025-03-01 13:00:00"), record(), text(rest="200 5 1234")

    rows = parsed(spark, [local, zoned, apache], Dialect("Europe/Paris", "us"))

    assert (rows[local]["time"], rows[zoned]["time"]) == (NOON, NOON)
    assert rows[apache]["latency_ms"] == 1.234
