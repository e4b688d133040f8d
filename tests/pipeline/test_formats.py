"""Each server's own format, and formats that the user describes."""

import json
from datetime import UTC, datetime

import pytest

from spark_examples.weblogs.formats.log_format import compile_format
from spark_examples.weblogs.formats.w3c import field_names
from spark_examples.weblogs.ordering import time_of
from spark_examples.weblogs.parsing import Dialect
from tests.pipeline.samples import CLF_TIME, EPOCH, ISO_TIME, REQUEST, SAMPLES, in_docker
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
    found = parsed(spark, [*fields, unanswered], Dialect(), fields)
    return found | {name: found[line] for name, line in others.items()}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_same_request(rows, name, way):
    lines, (form, key, value) = SAMPLES[name]
    row = rows[SAVED[way](lines[-1])]

    assert {column: row[column] for column in REQUEST} == REQUEST
    assert (row["format"], row["extra"][key]) == (form, value)
    assert not {"512", "192.0.2.1", "GET", "-"} & set(row["extra"].values())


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
