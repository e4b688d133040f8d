"""The console with a schema registry: decoded records, the Schemas page, and its faults."""

import json
from base64 import b64decode, b64encode
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.devtools.web.console.steps import confirm, expect_text, fill, in_one_process, press
from tests.devtools.web.site import request

pytestmark = in_one_process

ODD_SUBJECT = ':.stage:<img src=x onerror="document.title=1">/a b?#%:7'
PROTO = 'syntax = "proto3"; message First { string a = 1; } message Second { int32 b = 1; }'


def avro(name="Order", **types):
    fields = [{"name": field, "type": type} for field, type in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def register(site, subject, schema, **more):
    return site.post("schemas", subject=subject, schema=schema, **more)


def call_registry(site, method, path, **body):
    port = urlsplit(site.get("cluster")["schema_registry_url"]).port
    headers = {"Content-Type": "application/json"}
    return request(port, method, path, json.dumps(body) if body else None, headers).status


@pytest.fixture(scope="module")
def registry(new_site):
    with new_site(flags=["--registry-port", "0"]) as shared:
        yield shared


def test_records_are_decoded_exactly_or_shown_raw_with_the_reason(registry, visit, download):
    topic = registry.topic()
    schema = avro(n="long", x="double", m={"type": "map", "values": "string"})
    id = register(registry, f"{topic}-value", schema)["id"]
    register(registry, f"{topic}-key", '"string"')
    awkward = r'"<b>\"decoded\":{\"value\":]\\"'
    value = f'{{"n":{2**63 - 1},"x":1.0,"m":{{"10":{awkward},"2":""}}}}'
    subjects = {"subject": f"{topic}-value", "key_subject": f"{topic}-key"}
    registry.post(f"topics/{topic}/records", records=[{"key": "k\x7f", "value": value}], **subjects)
    page = visit(registry, f"topics/{topic}?live=1")
    expect(page.locator(".preview")).to_have_text(value)
    page.keyboard.type("j\n")
    pane = page.locator(".value")
    expect(pane.locator("pre")).to_contain_text(f'"n": {2**63 - 1}, "x": 1.0,')
    expect(pane).to_contain_text(f"{topic}-value version 1 · Avro · id {id}")
    expect(page.locator(".key pre")).to_have_text(r'"k\u007f"')
    assert page.locator("main b").count() == 0
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => (self.copied = text); }")
    press(pane, "Copy")
    assert page.evaluate("copied") == download(pane).read_text() == value
    press(pane, "Hex")
    expect(pane.locator("pre")).to_contain_text(f"000000 00 00 00 00 {id:02x} fe ff")
    (record,) = registry.get(f"topics/{topic}/records")
    assert download(pane).read_bytes() == b64decode(record["value"]["base64"])

    unknown = {"base64": b64encode(b"\0\0\0\x30\x39\xff").decode()}
    registry.post(f"topics/{topic}/records", records=[{"value": unknown}])
    page.locator(".record", has_text="not decoded").click()
    expect(pane.first).to_contain_text("The registry has no schema 12345.")
    expect(pane.first.locator("pre")).to_contain_text("00 00 00 30 39 ff")

    register(registry, f"{topic}-value", avro(n="long"))
    page.get_by_title(f"{topic}-value, version 1").click()
    expect_text(page, "2 versions")
    expect(page.locator("pre")).to_contain_text('"double"')


def test_the_form_encodes_under_the_topics_subjects_or_sends_plain_bytes(registry, visit):
    topic = registry.topic()
    register(registry, f"{topic}-key", '"long"')
    register(registry, f"{topic}-value", avro(n="long", old="string"))
    register(registry, f"{topic}-value", avro(n="long"))
    register(registry, "two messages", PROTO)
    page = visit(registry, f"topics/{topic}")
    dialog = page.get_by_role("dialog")
    press(page, "Produce")
    fill(page, Key="7", Value='{"n": "seven"}')
    press(page, "Send")
    expect(dialog.get_by_role("alert")).to_contain_text(f"not fit version 2 of {topic}-value")
    dialog.get_by_label("Version").select_option("1")
    fill(page, Value=f'{{"n": {2**53 + 1}, "old": "x"}}')
    confirm(page, "Send")

    press(page, "Produce")
    fill(page, **{"Value subject": "two messages", "Message": "Second", "Value": '{"b": 5}'})
    confirm(page, "Send")

    press(page, "Produce")
    fill(page, Key="k", Value="plain")
    dialog.get_by_label("Key format").select_option("Text")
    dialog.get_by_label("Value format").select_option("Text")
    confirm(page, "Send")

    first, second, plain = registry.get(f"topics/{topic}/records")
    assert first["decoded"]["value"] == {"n": 2**53 + 1, "old": "x"}
    assert first["decoded_key"]["value"] == 7
    assert (second["key"], second["decoded"]["value"]) == (None, {"b": 5})
    assert (plain["key"], plain["value"]) == ("k", "plain")


def test_a_subject_of_any_name_is_registered_checked_and_compared(registry, visit):
    register(registry, ":.stage:money:1", avro("Money", cents="long"))
    page = visit(registry)
    expect_text(page, registry.get("cluster")["schema_registry_url"])
    dialog = page.get_by_role("dialog")
    page.keyboard.press("8")
    press(page, "New subject")
    fill(page, Subject=ODD_SUBJECT, Schema=avro(total="Money", count="int"))
    press(dialog, "Check compatibility")
    expect(dialog.get_by_role("alert")).to_contain_text("Money")
    press(dialog, "Add a reference")
    fill(page, **{"Reference name": "Money", "Reference subject": "money:1"})
    confirm(page, "Register")
    first = registry.get("schemas/version", subject=ODD_SUBJECT)
    expect(page.locator("dd")).to_have_text(["1", str(first["id"]), "Avro", first["guid"]])

    press(page, "New version")
    expect(dialog.get_by_label("Schema")).to_have_value(first["schema"])
    fill(page, Schema=avro(total="Money", count="int", note="string"))
    press(dialog, "Register")
    expect(dialog.get_by_role("listitem")).to_contain_text("note")
    fill(page, Schema=avro(total="Money", count="long"))
    press(dialog, "Check compatibility")
    expect(dialog).to_contain_text("It is compatible under BACKWARD.")
    confirm(page, "Register")
    expect_text(page, "2 versions")
    page.get_by_label("Compare with").select_option("1")
    expect(page.locator("del, ins")).to_have_text(['- "type": "int"', '+ "type": "long"'])
    assert page.locator("main img").count() == 0

    page.get_by_role("link", name="money:1").click()
    expect(page.locator("pre")).to_contain_text("cents")
    page.keyboard.press("8")
    page.get_by_role("searchbox").fill("STAGE")
    names = page.locator("tbody a")
    expect(names).to_have_text([ODD_SUBJECT, ":.stage:money:1"])
    press(page, "Latest id")
    press(page, "Latest id")
    expect(names).to_have_text([":.stage:money:1", ODD_SUBJECT])


def test_a_long_schemas_difference_is_only_what_changed(registry, visit):
    fields = {f"f{n}": "int" for n in range(1000)}
    register(registry, "long", avro(**fields))
    register(registry, "long", avro(**fields | {"f500": "long"}))
    page = visit(registry, "schemas/long?version=1&compare=2")
    expect(page.locator("del, ins")).to_have_text(['- "type": "long"', '+ "type": "int"'])
    expect(page.locator(".line")).to_have_count(14)


def test_a_subject_follows_its_settings_its_deletion_and_a_reset(registry, visit):
    register(registry, "a/b", avro(before="int"))
    page = visit(registry, f"schemas/{quote('a/b', safe='')}?version=1")
    expect(page.locator("pre")).to_contain_text("before")
    registry.post("cluster/reset")
    register(registry, "a/b", avro(after="int"))
    assert call_registry(registry, "PUT", "/config/a%2Fb", compatibility="FULL") == 200
    expect(page.locator("pre")).to_contain_text("after")
    expect_text(page, "Compatibility FULL")
    assert call_registry(registry, "DELETE", "/subjects/a%2Fb") == 200
    expect_text(page, "This version is soft-deleted.")
    assert call_registry(registry, "DELETE", "/subjects/a%2Fb?permanent=true") == 200
    expect_text(page, "No such subject")


def test_a_fault_of_the_registry_is_added_and_shows_in_requests(registry, visit):
    page = visit(registry, "faults")
    press(page, "New fault")
    fill(page, Topic="left behind")
    page.get_by_label("API", exact=True).select_option("SchemaRegistry")
    page.get_by_label("Method").select_option("GET")
    fill(page, **{"HTTP status": "503", "Path": "/schemas/ids/*", "Times": "1"})
    confirm(page, "Add")
    expect(page.locator("tbody tr")).to_contain_text("HTTP 503method GETpath /schemas/ids/*")
    assert call_registry(registry, "GET", "/subjects") == 200
    assert call_registry(registry, "GET", "/schemas/ids/77") == 503
    page.keyboard.press("6")
    page.get_by_role("searchbox").fill("ids/77")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("GET /schemas/ids/77")


def test_without_a_registry_nothing_asks_for_schemas(site, visit):
    page, asked = visit(site, "brokers"), []
    page.on("request", lambda each: asked.append(urlsplit(each.url).path))
    page.keyboard.press("8")
    expect_text(page, "wirebroker serve --registry-port 8081")
    page.goto(f"{site.url}#/topics/{site.topic()}")
    press(page, "Produce")
    formats = page.get_by_label("Value format").locator("option")
    expect(formats).to_have_text(["Text", "JSON", "Hex", "Null"])
    assert any(each.startswith("/api/topics/") for each in asked)
    assert [each for each in asked if "schemas" in each] == []
