"""Bad requests get a status and a message that names the cause."""

import json

import pytest

from wirebroker.devtools.web.body import MAX_BODY_BYTES

RECORDS = "/api/topics/known/records"
SEARCH = "/api/topics/known/search"


@pytest.fixture(scope="module", autouse=True)
def known(site):
    site.post("topics", name="known")
    yield
    assert site.get("topics/known/records") == []


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/api/faults", '{"api": ', "not JSON: Expecting value: line 1 column 9"),
        ("/api/faults", b'{"api": "\xff"}', "not JSON"),
        pytest.param("/api/faults", "[" * 100_000, "nested too deeply", id="deep"),
        ("/api/faults", "[]", "must be an object, not a list"),
        ("/api/faults", "", 'The field "api" is missing'),
        ("/api/faults", '{"api": "Fetch", "api": "Produce"}', '"api" is given twice'),
        ("/api/faults", '{"api": "Fetch", "delay": 5}', 'Did you mean "delay_ms"?'),
        ("/api/faults", '{"api": "Fetch", "delay_ms": "5"}', 'a whole number, not "5"'),
        ("/api/faults", '{"api": "Fetch", "delay_ms": true}', "a whole number, not true"),
        ("/api/faults", '{"api": "Fetch", "delay_ms": 1.5}', "a whole number, not 1.5"),
        ("/api/faults", '{"api": "Fetch", "drop": "all"}', '"request" or "response", not "all"'),
        ("/api/faults", '{"api": "Prodcue", "delay_ms": 5}', "Did you mean 'Produce'?"),
        ("/api/faults?api=Fetch", "{}", "in a JSON body"),
        ("/api/topics", '{"name": "a b"}', "a b"),
        ("/api/topics", '{"name": "\\ud800"}', "half of a surrogate pair"),
        ("/api/topics", '{"name": "a", "config": {"retention.ms": [5]}}', '"config.retention.ms"'),
        ("/api/groups/wait", '{"group": "g", "timeout_s": NaN}', "from 0 to 120, not NaN"),
        ("/api/brokers/one/stop", "", '"broker" must be a whole number, not "one"'),
        (RECORDS, '{"records": [{"value": "a"}, {"value": {"n": 1}}]}', '"records[1].value"'),
        (RECORDS, '{"records": [{"value": {"base64": "*"}}]}', "is not base64"),
        (RECORDS, '{"records": [{"value": "", "headers": [["a"]]}]}', "a name and a value"),
        (RECORDS, '{"records": [{"value": "", "kee": ""}]}', 'Did you mean "key"?'),
        (RECORDS, '{"records": [{"value": "", "headers": [["a", 3]]}]}', "headers[0][1]"),
        (RECORDS, '{"records": [{"value": "", "timestamp": "5"}]}', "a whole number or null"),
        (SEARCH, '{"limit": 1001}', "from 1 to 1000"),
        (SEARCH, '{"start": "0-5"}', '"start" must be a cursor'),
    ],
)
def test_a_bad_post_is_told_why(site, path, body, cause):
    reply = site.request("POST", path, body)
    assert reply.status == 400
    assert cause in reply.json["message"]


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", f"{RECORDS}?committed=yes", 400, "true or false"),
        ("GET", f"{RECORDS}?count=1&count=2", 400, "given twice"),
        ("GET", f"{RECORDS}?partitoin=1", 400, 'Did you mean "partition"?'),
        ("GET", f"{RECORDS}?partition=7", 404, "no partition 7"),
        ("POST", "/api/brokers/7/stop", 404, "no broker 7"),
        ("GET", "/api/nothing", 404, "/openapi.json"),
        ("GET", "/console/../app.py", 404, "There is no GET"),
        ("GET", "/api/cluster/reset", 405, "There is no GET"),
    ],
)
def test_a_bad_address_is_told_why(site, method, path, status, cause):
    reply = site.request(method, path)
    assert reply.status == status
    assert cause in reply.json["message"]


def test_fields_in_the_wrong_place_are_not_passed_over(site):
    reply = site.request("DELETE", "/api/faults", '{"id": 1}')
    assert (reply.status, reply.json["error"]) == (400, "INVALID_REQUEST")


@pytest.mark.parametrize(
    ("count", "size", "cause"),
    [(1, 2 * MAX_BODY_BYTES, "body is over"), (20_000, 0, "values"), (1, 2**21, "max.message")],
)
def test_too_much_is_refused(site, count, size, cause):
    reply = site.request("POST", RECORDS, json.dumps({"records": [{"value": "x" * size}] * count}))
    assert reply.status == 413
    assert cause in reply.json["message"]


@pytest.mark.full
def test_no_extreme_value_of_any_field_meets_a_bug(start_site):
    site = start_site()
    usual = {"topic": "t", "name": "n", "group": "g", "api": "Fetch", "timeout_s": 0, "ms": 0}
    usual |= {"records": [], "broker": 9, "partition": 0, "id": 9}
    extremes = [-(2**63), -1, 2**31, 2**63 - 1, 2**63, "", "\0", "x" * 40_000, "0:" + "9" * 19]
    site.post("topics/t/records", records=[{"value": ""}])
    for template, operations in site.description["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            names = list(body["schema"]["properties"]) if body else []
            names += [each["name"] for each in operation.get("parameters", ())]
            for name, extreme in ((name, each) for name in names for each in extremes):
                fields = {each: usual[each] for each in names if each in usual} | {name: extreme}
                if body is None or f"{{{name}}}" in template:
                    fields[name] = str(extreme).replace("\0", "%00")[:5000]
                path = template.format(**fields)
                rest = {n: v for n, v in fields.items() if f"{{{n}}}" not in template}
                if body:
                    reply = site.request("POST", path, json.dumps(rest))
                else:
                    query = "&".join(f"{n}={v}" for n, v in rest.items())
                    reply = site.request(method.upper(), f"{path}?{query}")
                assert reply.status not in (500, 503), (template, name, reply.text)
