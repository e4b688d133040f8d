"""Each server's own format, and formats that the user describes."""

import json
from datetime import UTC, datetime

import pytest

from spark_examples.weblogs.formats.log_format import compile_format
from spark_examples.weblogs.formats.w3c import field_names
from spark_examples.weblogs.ordering import time_of
from spark_examples.weblogs.parsing import Dialect
from tests.pipeline.samples import CLF_TIME, EPOCH, ISO_TIME, REQUEST, SAMPLES, changed, in_docker
from tests.pipeline.test_parsing import parsed

pytestmark = pytest.mark.slow

SAVED = {
    "plain": str,
    "with a BOM and CRLF": "\ufeff{}\r".format,
    "in Docker": in_docker,
    "with CRLF in Docker": lambda line: in_docker(line + "\r"),
}
OWN_FORMATS = {
    "log_format main escape=default '$time_iso8601 $remote_addr $request_method '\n"
    "    '$scheme://$host$uri$is_args$args $status $upstream_addr ${request_time}s '\n"
    "    '$bytes_sent \"$http_user_agent\"';": (
        f"{ISO_TIME} 192.0.2.1 GET https://shop.example/cart?x=1 200 10.0.0.2:80, 10.0.0.3:80 "
        '0.025s 512 "a b"',
        {"scheme": "https", "upstream_addr": "10.0.0.2:80, 10.0.0.3:80"},
    ),
    r"$msec\t$host\t$remote_addr\t$request\t$uri\t$status\t$bytes_sent\t$request_time\t$agent": (
        f"{EPOCH}.000\tshop.example\t192.0.2.1\tGET /cart?x=1 HTTP/2\t/i.php\t200\t512\t0.025\ta b",
        {"uri": "/i.php"},
    ),
    r'LogFormat "%D|%v:%p %h %t %m %U%q %s %>s %B 100%% %T \"%{User-agent}i\" %{X-Id}o" mine': (
        f'25000|shop.example:443 192.0.2.1 [{CLF_TIME}] GET /cart?x=1 302 200 512 100% 0 "a b" 7',
        {"server_port": "443", "status_code": "302", "sent_http_x_id": "7"},
    ),
    r"%{%F %T}t;%V;%a;\"%r\";%s;%O;%{ms}T;%{User-Agent}i": (
        '2025-03-01 13:00:00;shop.example;192.0.2.1;"GET /cart?x=1 HTTP/1.0";200;512;25;a b',
        {},
    ),
}
OWN_JSON = {
    **{"when": ISO_TIME, "ip": "192.0.2.1", "method": "GET", "bytes": 512, "agent": "a b"},
    **{"http": {"code": 200}, "it's ${a}": 25000, "url.full": "http://shop.example/cart?x=1"},
    "request_time": 9,
}
OWN_KEYS = {"time": "when", "status": "http.code", "latency_us": "it's ${a}", "target": "url.full"}

NOON, CLOUDFRONT = REQUEST["time"], "CloudFront's JSON"
CADDY_WALL = changed("Caddy", {"ts": "2025/03/01 13:00:00.250000000", "duration": 25_000_000})
NO_STATUS = {"reason": "no status: the server logged a dash"}
# What a server's options, or an unusual request, make of its line.
VARIANTS = {
    **{
        changed("Caddy", {"ts": ts}): {"time": NOON + ".25"}
        for ts in (
            EPOCH * 1000 + 250.0,
            EPOCH * 10**9 + 250 * 10**6,
            "2025-03-01T13:00:00.250+0100",
        )
    },
    changed("Caddy", {"ts": CLF_TIME}): {"time": NOON},
    CADDY_WALL: {"reason": "time without a zone: give --time-zone"},
    **{
        changed("Caddy", {"duration": duration}): {"latency_ms": ms}
        for duration, ms in {
            **{0: 0, 0.00002: 0.02, 25: None, 25_000_000: None, "850µs": 0.85, "1.5s": 1500},
            **{"1m30.5s": 90_500, "2h0m1s": 7_201_000, "1m": None},
        }.items()
    },
    changed(
        CLOUDFRONT,
        {"cs-uri-stem": "/%7Eann/a%2520b", "cs-uri-query": "q=a+b%2526c%26%5B%5D%zz%"}
        | {"cs(User-Agent)": "%22caf%C3%A9%22%20(+x)%FF", "cs(Referer)": "http://a/%7e"},
    ): {
        **{"path": "/~ann/a%20b", "query": "q=a+b%26c%26[]%zz%", "referer": "http://a/~"},
        "user_agent": '"café" (+x)\ufffd',
    },
    changed(CLOUDFRONT, {"cs(User-Agent)": "a%2520b"}): {"user_agent": "a b"},
    changed(CLOUDFRONT, {"sc-status": "000"}): {"status": 0},
    changed(CLOUDFRONT, {"date": None, "time": None, "timestamp(ms)": f"{EPOCH}250"}): {
        "time": NOON + ".25"
    },
    changed(
        "Cloudflare in seconds", {"EdgeStartTimestamp": EPOCH, "EdgeEndTimestamp": EPOCH + 1}
    ): {"time": NOON, "latency_ms": 25},
    f'{ISO_TIME} tcp 192.0.2.1:1 10.0.0.2:80 0.001 0.001 0.001 - - 9 9 "- - - " "-" - -': NO_STATUS,
    f'192.0.2.1 - - [{CLF_TIME}] "GET / HTTP/1.1" - - "-" "-" 7 "-" "-" 0ms': NO_STATUS,
    f'http {ISO_TIME} shop 2001:db8::1:50000 - -1 -1 -1 400 - 0 9 "- - - " "-" - - - "-"': {
        **{"client": "2001:db8::1", "status": 400, "path": None, "latency_ms": None}
    },
    in_docker(changed("Caddy", {"a": "b" * 20_000})[:16384], end=""): {
        "reason": "the start of a line that Docker split at 16 KB"
    },
}


def with_fields(lines):
    """As the shipper sends the last of them."""
    directives = (field_names(line.encode().removeprefix(b"\xef\xbb\xbf")) for line in lines)
    return lines[-1], [None, *filter(None, directives)][-1]


@pytest.fixture(scope="module")
def rows(spark):
    files = [list(map(save, lines)) for lines, _ in SAMPLES.values() for save in SAVED.values()]
    unanswered = SAMPLES["ELB"][0][0].replace("0.022 0.002 200", "-1 -1 504")
    others = {"unanswered": unanswered, "short": "2025-03-01 12:00:00 200"}
    fields = dict(map(with_fields, files)) | {others["short"]: "date time sc-status sc-bytes"}
    found = parsed(spark, [*fields, unanswered, *VARIANTS], Dialect(), fields)
    return found | {name: found[line] for name, line in others.items()}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_same_request(rows, name, way):
    lines, (form, key, value) = SAMPLES[name]
    row = rows[SAVED[way](lines[-1])]

    assert {column: row[column] for column in REQUEST} == REQUEST
    assert (row["format"], row["extra"][key]) == (form, value)
    assert not {"512", "192.0.2.1", "GET", "-"} & set(row["extra"].values())


@pytest.mark.parametrize("line", VARIANTS, ids=range(len(VARIANTS)))
def test_a_servers_other_spellings_are_read(rows, line):
    expected = {"reason": None, **VARIANTS[line]}

    assert {name: rows[line][name] for name in expected} == expected


def test_a_duration_in_an_unknown_unit_is_kept(rows):
    assert rows[changed("Caddy", {"duration": 25})]["extra"]["duration"] == "25"


@pytest.mark.full
def test_options_settle_caddys_wall_time_and_whole_duration(spark):
    row = parsed(spark, [CADDY_WALL], Dialect("Europe/Paris", "ns"))[CADDY_WALL]

    assert (row["time"], row["latency_ms"]) == (NOON + ".25", 25)


def test_files_are_merged_by_caddys_wall_time():
    assert time_of(CADDY_WALL.encode()) == EPOCH + 3600.25


def test_a_stage_that_did_not_end_leaves_the_latency_unknown(rows):
    assert (rows["unanswered"]["status"], rows["unanswered"]["latency_ms"]) == (504, None)


def test_a_w3c_line_must_have_the_fields_that_are_named(rows):
    assert rows["short"]["reason"] == "not the fields that #Fields names"


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_has_a_time_that_files_are_merged_by(name):
    noon = datetime(2025, 3, 1, 12, tzinfo=UTC).timestamp()
    assert time_of(SAMPLES[name][0][-1].encode()) in (noon, noon + 1)


@pytest.mark.full
def test_the_users_own_formats_and_keys_give_it_too(spark):
    dialect = Dialect("Europe/Paris", None, tuple(map(compile_format, OWN_FORMATS)), OWN_KEYS)
    extras = dict(OWN_FORMATS.values())
    lines = [*extras, *map(in_docker, extras), json.dumps(OWN_JSON), SAMPLES["ALB"][0][0]]

    for line, row in parsed(spark, lines, dialect).items():
        assert {column: row[column] for column in REQUEST} == REQUEST, line
        assert row["extra"] == extras.get(line, row["extra"])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("combined", "neither nginx's variables"),
        ('$remote_addr "$request" $status', "no time"),
        ("%t %r", "no status"),
        ("$msec $status", "no path"),
        ("$msec $uri $status$bytes_sent", "nothing separates status from bytes_sent"),
        ("%{%d.%m.%Y}t %r %s", "cannot be read"),
        ("log_format main '$msec $uri $status", "No closing quotation"),
    ],
)
def test_a_format_that_cannot_work_is_refused(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        compile_format(text)


def test_a_latency_that_cannot_be_read_is_kept_and_one_in_minutes_is_read(spark):
    odd = '{"time": "2025-03-01T12:00:00Z", "path": "/", "status": 200, "request_time": "0,250"}'
    slow = '::1 - - [01/Mar/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "-" 1m2.5s'

    found = parsed(spark, [odd, slow], Dialect())

    assert (found[odd]["latency_ms"], found[odd]["extra"]) == (None, {"request_time": "0,250"})
    assert found[slow]["latency_ms"] == 62_500
