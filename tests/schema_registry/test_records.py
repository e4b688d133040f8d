"""Records are decoded wherever they are shown, and encoded from JSON."""

import json
import pickle
import sys
from base64 import b64encode
from subprocess import check_output

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.devtools.web.site import Site
from tests.schema_registry.api import optional, record
from tests.schema_registry.test_clients import AVRO_ORDER, JSON_ORDER, Order
from wirebroker.testing import Cluster, ClusterError, Decoded

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}])
@pytest.mark.parametrize("kind", ["AVRO", "JSON", "PROTOBUF"])
def test_read_and_produce_agree_with_confluents_serializers(cluster, kind, conf):
    client = SchemaRegistryClient({"url": cluster.schema_registry_url})
    value = shown = {"a": 7, "note": "zerbrechlich ü"}
    if kind == "AVRO":
        write, read = AvroSerializer(client, AVRO_ORDER, conf=conf), AvroDeserializer(client)
    elif kind == "JSON":
        write = JSONSerializer(json.dumps(JSON_ORDER), client, conf=conf)
        read = JSONDeserializer(None, schema_registry_client=client)
    else:
        write = ProtobufSerializer(Order, client, conf)
        read = ProtobufDeserializer(Order, schema_registry_client=client)
        value, shown = (
            Order(name="n", at={"seconds": 7}),
            {"name": "n", "at": "1970-01-01T00:00:07Z"},
        )
    context = SerializationContext("orders", MessageField.VALUE, [])
    data = write(value, context)
    cluster.produce("orders", data, headers=context.headers)
    cluster.produce("orders", shown, subject="orders-value")

    theirs, ours = cluster.read("orders")
    assert read(ours.value, SerializationContext("orders", MessageField.VALUE, [])) == value
    id = client.get_latest_version("orders-value").schema_id
    assert theirs.decoded == ours.decoded == Decoded(shown, "orders-value", 1, id, kind)
    assert theirs.value == data


@pytest.mark.parametrize("subprocess", [False, True])
def test_each_record_has_its_own_version_or_a_reason(subprocess):
    with Cluster(schema_registry=True, subprocess=subprocess) as cluster:
        cluster.register_schema("another", record("a"))
        cluster.register_schema("t-key", '"string"')
        assert cluster.register_schema("t-value", record("a")) == 1
        cluster.register_schema("t-value", json.loads(record("a", optional("b"))))
        cluster.produce("t", {"a": 1}, key="7", subject="t-value", version=1, key_subject="t-key")
        cluster.produce_many("t", [{"a": 2}, None], subject="t-value")
        cluster.produce_many("t", [b"plain", bytes(8), b"\0\0\0\0\x63", b"\0\0\0\0\1"])

        old, new, *plain, unknown, short = cluster.read("t")
    assert (old.decoded[:3], old.decoded_key.value) == (({"a": 1}, "t-value", 1), "7")
    assert (new.decoded[:3], new.decoded_key) == (({"a": 2, "b": 0}, "t-value", 2), None)
    assert [each.decoded for each in plain] == [None] * 3
    assert unknown.decoded == Decoded(None, schema_id=99, error="The registry has no schema 99.")
    assert short.decoded.error.startswith("Schema 1 cannot read it. It ends too early")
    assert pickle.loads(pickle.dumps(old)).decoded == old.decoded
    assert len(old) == 8  # Programs unpack it.


@pytest.mark.parametrize(
    ("data", "shown"), [(b"ab", "ab"), (b"\xff", {"base64": "/w=="}), (b"", "")]
)
def test_avro_bytes_have_no_length(cluster, data, shown):
    client = SchemaRegistryClient({"url": cluster.schema_registry_url})
    context = SerializationContext("t", MessageField.VALUE)
    cluster.produce("t", AvroSerializer(client, '"bytes"')(data, context))
    cluster.produce("t", json.dumps(shown), subject="t-value")
    theirs, ours = cluster.read("t")
    assert (theirs.decoded.value, theirs.value) == (shown, ours.value)


@pytest.mark.parametrize(("text", "branches"), [("1", "int and long"), ("a", "string and bytes")])
def test_text_without_quotes_must_fit_only_one_branch(cluster, text, branches):
    cluster.register_schema("s", ["int", "long", "string", "bytes"])
    with pytest.raises(ClusterError, match=f"fits the branches {branches}"):
        cluster.produce("t", text, subject="s")


NUMBERS = '{"n":[12345678901234567.89,1.000000000000000001,1.10,1E3,0.5]}'


def test_json_numbers_keep_their_digits(cluster):
    cluster.register_schema("s", {"type": "object"})
    cluster.produce("t", NUMBERS, key=NUMBERS, subject="s", key_subject="s")
    value = pickle.loads(pickle.dumps(cluster.read("t")[0])).decoded.value
    assert value == json.loads(NUMBERS)
    assert repr(value["n"][:3]) == "[12345678901234567.89, 1.000000000000000001, 1.10]"
    consume = [sys.executable, "-m", "wirebroker", "consume", "t", "-b", cluster.bootstrap_servers]
    consume += ["--registry", cluster.schema_registry_url]
    assert check_output([*consume, "--values"], text=True) == f"{NUMBERS}\n"
    line = check_output([*consume, "--json"], text=True)
    assert line.replace(" ", "").count(f'"value":{NUMBERS}') == 2


def test_http_shows_and_searches_json_numbers_as_written(tmp_path):
    with Site(tmp_path, flags=["--registry-port", "0"]) as site:
        site.post("schemas", subject="s", schema='{"type": "object"}')
        path = f"topics/{site.topic([{'value': 'plain'}])}"
        site.post(f"{path}/records", records=[{"value": NUMBERS}], subject="s")
        for query in {"text": "567.89,1.0000"}, {"fields": {"n": "1.000000000000000001"}}:
            assert len(site.post(f"{path}/search", **query)["records"]) == 1
        assert site.post(f"{path}/search", fields={"n": "1"})["records"] == []
        assert f'"decoded":{{"value":{NUMBERS}' in site.attempt("GET", f"{path}/records").text


def test_a_schemas_type_is_found_behind_comments(cluster):
    cluster.register_schema("avro", f"/* Licence */\n// a.avsc\n{record('a')}")
    cluster.register_schema("protobuf", '/* Licence */ syntax = "proto3"; message M {}')
    client = SchemaRegistryClient({"url": cluster.schema_registry_url})
    for subject in "avro", "protobuf":
        assert client.get_latest_version(subject).schema.schema_type == subject.upper()


@pytest.mark.parametrize("name", ["addr.avsc", "my schemas/a.proto", r"C:\a.JSON"])
def test_a_file_name_is_not_taken_for_a_schema(cluster, name):
    with pytest.raises(ClusterError, match=r"looks like a file name.*content.*pathlib\.Path"):
        cluster.register_schema("s", name)


def test_a_schema_that_is_too_large_only_as_stored_says_so(cluster):
    fields = "".join(f"M f{n} = {n};" for n in range(1, 1000))
    text = f'syntax = "proto3"; package {"p" * 500}; message M {{ {fields} }}'
    with pytest.raises(ClusterError, match=r"has 5\d{5} characters as it is stored"):
        cluster.register_schema("s", text)


def test_references_are_followed(cluster):
    cluster.register_schema("common/money.proto", 'syntax = "proto3"; message M { int32 n = 1; }')
    order = 'syntax = "proto3"; import "money.proto"; message A {} message B { M m = 1; }'
    cluster.register_schema("s", order, references={"money.proto": "common/money.proto"})
    cluster.produce("t", {"m": {"n": 3}}, subject="s", message="B")
    assert cluster.read("t")[0].decoded[:2] == ({"m": {"n": 3}}, "s")


def test_nothing_is_written_unless_every_record_fits(cluster):
    cluster.create_topic("t")
    cluster.register_schema("s", record("a"))
    with pytest.raises(ClusterError, match="Record 1: the value does not fit version 1 of s"):
        cluster.produce_many("t", [{"a": 1}, {"a": "x"}], subject="s")
    with pytest.raises(ClusterError, match="Subject 'typo' not found"):
        cluster.produce("t", {"a": 1}, subject="typo")
    assert cluster.read("t") == []
    with Cluster() as plain, pytest.raises(ClusterError, match="schema_registry=True"):
        plain.produce("t", {}, subject="s")


def test_http_decodes_searches_and_compares(tmp_path):
    with Site(tmp_path, flags=["--registry-port", "0"]) as site:
        site.post("schemas", subject="a/b", schema=record({"name": "who", "type": "string"}))
        verdict = site.post("schemas/check", subject="a/b", schema=record("n"))
        assert (verdict["is_compatible"], verdict["level"]) == (False, "BACKWARD")
        second = record({"name": "who", "type": "string"}, optional("n"))
        assert site.post("schemas", subject="a/b", schema=second)["version"] == 2
        assert site.get("schemas")[0]["versions"] == [1, 2]
        changes = [n for n in site.get("schemas/diff", subject="a/b", old=1, new=2) if n[0] != " "]
        assert {line[0] for line in changes} == {"+"}

        path = f"topics/{site.topic([{'value': {'base64': b64encode(bytes(9)).decode()}}])}"
        values = [{"value": json.dumps({"who": "Müller", "n": n})} for n in range(700)]
        site.post(f"{path}/records", records=values, subject="a/b")
        plain, *records = site.get(f"{path}/records")
        assert "decoded" not in plain
        assert [each["decoded"]["value"]["n"] for each in records] == list(range(700))
        for order in "newest", "oldest":
            for query in {"text": '"n": 345}'}, {"text": "müller", "fields": {"n": "345"}}:
                found = site.post(f"{path}/search", order=order, **query)["records"]
                assert [each["offset"] for each in found] == [346]
