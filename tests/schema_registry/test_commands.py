"""The commands that take `--registry`."""

import json
import socket

import pytest

from tests.devtools.web.site import Site
from tests.schema_registry.api import Api, optional, record
from tests.support.commands import command
from wirebroker.testing import Cluster

pytestmark = pytest.mark.slow

MONEY = record("cents", name="Money")
ORDER = record({"name": "total", "type": "Money"})


@pytest.fixture
def run(cluster):
    flags = "-b", cluster.bootstrap_servers, "--registry", cluster.schema_registry_url
    return lambda *arguments, **more: command(*arguments, *flags, **more)


@pytest.fixture
def schemas(cluster):
    return lambda *words: command("schemas", *words, "--registry", cluster.schema_registry_url)


def test_produce_encodes_and_consume_decodes(cluster, run):
    cluster.register_schema("t-value", record("a"))
    cluster.register_schema("keys", '"string"')
    run("produce", "t", '{"a": 1}', "-k", "ü", "--key-subject", "keys").succeeded()
    failed = run("produce", "t", stdin=b'{"a": 2}\r\n \n{"a": "x"}\n{"a": 4}\n').complaint()
    assert failed.startswith("standard input, line 3: the value does not fit version 1 of t-value")
    assert failed.endswith("Wrote 1 record to t.")
    cluster.produce("t", b"\0\0\0\0\x09?")

    values = run("consume", "t", "--values")
    assert values.out == '{"a":1}\n{"a":2}\n\0\0\0\0\t?\n'
    assert "Offset 2 of t-0 is not decoded. The registry has no schema 9." in values.err
    assert run("consume", "t").rows()[1][3:] == [
        '"ü"',
        '{"a":1}',
        "(keys",
        "v1)",
        "(t-value",
        "v1)",
    ]
    dump = run("consume", "t", "--json", "-n", 2)
    assert [each["decoded"]["value"] for each in dump.objects()] == [{"a": 1}, {"a": 2}]
    run("produce", "u", "--from-json", "--subject", "t-value", stdin=dump.out.encode()).succeeded()
    assert [each.value for each in cluster.read("u")] == [each.value for each in cluster.read("t")][
        :2
    ]


def test_schemas_gates_a_change(schemas, tmp_path):
    def saved(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    first = saved("order.json", record("a"), "utf-8-sig")
    assert "There is no s yet" in schemas("check", "s", first).succeeded()
    assert "is version 1 of s, with the id 1" in schemas("register", "s", first).succeeded()
    good = saved("good.avsc", record("a", optional("b")), "utf-16")
    assert "is compatible" in schemas("check", "s", good).succeeded()
    refused = schemas("check", "s", saved("bad.avsc", record("a", "b")))
    assert (refused.status, "the field 'b'" in refused.out) == (1, True)
    assert schemas("check", "new", saved("broken.proto", "message {")).status == 1
    assert "Avro or JSON Schema" in schemas("check", "s", saved("x.json", "{}")).complaint()
    old_mac = saved("cr.proto", '// A comment.\rsyntax = "proto3";\rmessage Kept {}')
    schemas("register", "t", old_mac).succeeded()
    assert "message Kept" in schemas("show", "t").succeeded()
    assert "Remove any comment" in schemas("check", "s", saved("c.json", "// c\n{}")).complaint()
    schemas("register", "a/money", saved("money.avsc", MONEY)).succeeded()
    schemas("register", "o", saved("o.avsc", ORDER), "--reference", "Money=a/money").succeeded()

    assert schemas().rows()[1:] == [
        ["a/money", "1", "3", "AVRO"],
        ["o", "1", "4", "AVRO"],
        ["s", "1", "1", "AVRO"],
        ["t", "1", "2", "PROTOBUF"],
    ]
    assert json.loads(schemas("show", "s").succeeded()) == json.loads(record("a"))
    assert schemas("show", "o", "--json").objects()[0]["references"][0]["version"] == 1
    assert schemas("show", "s", "--version", 2).complaint() == "Version 2 not found."


def test_a_command_retries_an_outage_and_names_what_is_wrong(cluster, schemas):
    cluster.faults.add("SchemaRegistry", status=503, times=2)
    assert schemas("list", "--json").objects() == [[]]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        said = command("schemas", "--registry", f"u:secret@{address}", "--timeout", 0.2).complaint()
    assert said.startswith(f"Cannot reach the registry at http://{address}: Connection refused")
    assert "http://HOST:PORT" in command("schemas", "--registry", "file:///x").complaint()


def test_credentials_come_from_the_url_or_the_properties(tmp_path, monkeypatch):
    monkeypatch.setenv("WIREBROKER_HTTP_TOKEN", "a@b")
    flags = ["--registry-port", "0", "--ready-file", str(tmp_path / "ready")]
    (tmp_path / "client.properties").write_text("basic.auth.user.info=me:a@b")
    with Site(tmp_path, flags=flags) as site:
        url = json.loads((tmp_path / "ready").read_text())["schema_registry_url"]
        assert "status 401" in command("schemas", "--registry", url).complaint()
        command("schemas", "--registry", url.replace("//", "//me:a%40b@")).succeeded()
        properties = "--command-config", tmp_path / "client.properties"
        command("schemas", "--registry", url, *properties).succeeded()
        console = f"me:a%40b@localhost:{site.http_port}"
        assert "not a schema registry's" in command("schemas", "--registry", console).complaint()


@pytest.fixture
def orders(cluster, api):
    """Its records need ids 2 and 3 of four, and one is named by a GUID from another registry."""
    guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
    cluster.register_schema("unused", record("x"))
    cluster.register_schema("money", MONEY)
    api.call("PUT", "/mode/orders-value", mode="IMPORT")
    references = [{"name": "Money", "subject": "money", "version": 1}]
    api.register("orders-value", ORDER, id=3, version=5, guid=guid, references=references)
    cluster.register_schema("also unused", record("y"))
    cluster.produce("orders", {"total": {"cents": 1}}, subject="orders-value")
    header = b"\1" + bytes.fromhex(guid.replace("-", ""))
    cluster.produce("orders", b"\4", headers={"__value_schema_id": header})
    decoded = [each.decoded for each in cluster.read("orders")]
    assert [each[:4] for each in decoded] == [
        ({"total": {"cents": cents}}, "orders-value", 5, 3) for cents in (1, 2)
    ]
    return decoded


@pytest.mark.parametrize("by_url", [False, True])
def test_copy_brings_the_schemas_under_their_ids(orders, run, by_url):
    with Cluster(schema_registry=True) as target:
        flags = ["--to", target.bootstrap_servers]
        flags += ["--to-registry", target.schema_registry_url] * by_url
        assert "Imported 2 new schema versions" in run("copy", "orders", *flags).succeeded()
        assert [each.decoded for each in target.read("orders")] == orders
        assert "Imported 1 new" in run("copy", "orders", "--as", "old", *flags).succeeded()
        assert Api(target.schema_registry_url).get("/subjects") == [
            *("money", "old-value", "orders-value")
        ]
        assert target.register_schema("orders-value", record(optional("z"))) == 4


def test_copy_stops_at_an_id_that_is_taken(orders, run):
    with Cluster(schema_registry=True) as target:
        for name in "ab":
            target.register_schema(name, record(name))
        said = run("copy", "orders", "--to", target.bootstrap_servers).complaint()
        assert "Another schema has the id 2" in said
        assert target.read("orders") == []
        target.register_schema("money", MONEY)  # It is not left in IMPORT mode.


def test_a_snapshot_has_the_schemas_that_its_records_need(cluster, orders, run, tmp_path):
    saved = run("snapshot", "save", tmp_path / "by command", "-t", "orders").succeeded()
    assert "schemas 2" in saved
    cluster.snapshot(tmp_path / "by call", "orders")
    cluster.snapshot(tmp_path / "whole")
    for name, subjects in ("by command", 2), ("by call", 2), ("whole", 4):
        with Cluster(snapshot=tmp_path / name, schema_registry=True) as loaded:
            loaded.reset()
            assert [each.decoded for each in loaded.read("orders")] == orders
            assert len(Api(loaded.schema_registry_url).get("/subjects")) == subjects


def test_copy_keeps_contexts_and_deletions_and_never_merges_two_logs(cluster, api, run):
    cluster.register_schema("unrelated", record("age"))  # It has the id 1 too.
    for version in record("price"), record("price", optional("tax")):
        cluster.register_schema(":.dev:t-value", version)
        cluster.produce("t", {"price": 5}, subject=":.dev:t-value")
    api.call("DELETE", "/subjects/:.dev:t-value/versions/2")
    with Cluster(schema_registry=True) as target:
        run("copy", "t", "--to", target.bootstrap_servers).succeeded()
        assert [each.decoded.value["price"] for each in target.read("t")] == [5, 5]
        assert Api(target.schema_registry_url).get("/subjects/:.dev:t-value/versions") == [1]
        assert "in use" in run("copy", "_schemas", "--to", target.bootstrap_servers).complaint()
