"""Payloads to JSON and back. fastavro and Protobuf's library judge the bytes."""

import io
import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from fastavro.utils import generate_many

from wirebroker.schema_registry.formats import avro, child_process, json_schema, protobuf
from wirebroker.schema_registry.formats.codec import Budget, InvalidData
from wirebroker.schema_registry.formats.varints import signed_varint


def decode(codec, payload):
    return codec.decode(bytes(payload), Budget(len(payload)))


def avro_codec(schema):
    return avro.parse(json.dumps(schema), {}).codec


def by_fastavro(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def record(name, **types):
    fields = [{"name": field, "type": type} for field, type in types.items()]
    return {"type": "record", "name": name, "fields": fields}


EVERYTHING = record(
    "All",
    **{name: name for name in ("null", "boolean", "int", "long", "float", "double", "bytes")},
    fixed={"type": "fixed", "name": "Three", "size": 3},
    enum={"type": "enum", "name": "Suit", "symbols": ["A", "B"]},
    map={"type": "map", "values": ["null", "string", record("Inner", n="long")]},
    array={"type": "array", "items": [record("Left", a="int"), record("Right", b="int")]},
)


def test_avro_that_is_decoded_and_encoded_again_has_the_same_bytes():
    random.seed(1)
    codec = avro_codec(EVERYTHING)
    for value in generate_many(EVERYTHING, 100):
        payload = by_fastavro(EVERYTHING, value)
        decoded = decode(codec, payload)
        assert (decoded["long"], decoded["map"]) == (value["long"], value["map"])
        assert codec.encode(json.dumps(decoded), None) == payload


def logical(name, type, /, **more):
    return {"type": type, "logicalType": name, **more}


NOON = datetime(2030, 1, 31, 12, 0, 0, 5000)
ID = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.mark.parametrize(
    ("schema", "native", "shown"),
    [
        (logical("decimal", "bytes", precision=30, scale=2), Decimal("-1.30"), "-1.30"),
        (logical("decimal", "fixed", name="D", size=4, precision=5), Decimal(128), "128"),
        (logical("date", "int"), date(1969, 12, 31), "1969-12-31"),
        (logical("time-micros", "long"), time(1, 2, 3, 4), "01:02:03.000004"),
        (logical("timestamp-millis", "long"), NOON.replace(tzinfo=UTC), "2030-01-31T12:00:00.005Z"),
        (logical("local-timestamp-micros", "long"), NOON, "2030-01-31T12:00:00.005000"),
        (logical("timestamp-millis", "long"), 2**62, 2**62),
        (logical("uuid", "fixed", name="U", size=16), UUID(ID).bytes, ID),
        (logical("unknown", "long"), 7, 7),
        ("float", 0.1, 0.1),
        ("double", float("-inf"), "-Infinity"),
        ("bytes", b"\xff", {"base64": "/w=="}),
    ],
)
def test_an_avro_value_has_one_spelling_in_json(schema, native, shown):
    codec, payload = avro_codec(schema), by_fastavro(schema, native)
    assert decode(codec, payload) == shown
    assert codec.encode(json.dumps(shown), None) == payload


def test_avro_takes_defaults_named_branches_and_other_time_zones():
    schema = record("R", a=["null", "int", "long"], at=logical("timestamp-millis", "long"))
    schema["fields"].append({"name": "raw", "type": "bytes", "default": "\u00ff"})
    payload = avro_codec(schema).encode(
        '{"a": {"long": 1}, "at": "1970-01-01T01:00:01+01:00"}', None
    )
    assert payload == by_fastavro(schema, {"a": ("long", 1), "at": 1000, "raw": b"\xff"})


ORDER = record(
    "Order",
    id="int",
    lines=["null", {"type": "array", "items": record("Line", sku="string")}],
    total=["null", logical("decimal", "bytes", precision=4, scale=2)],
)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": 2**31}, "'id' must be a whole number of 32 bits, not 2147483648"),
        ({"id": True}, "'id' must be a whole number"),
        ({"id": 1.5}, "'id' must be a whole number"),
        ({"totel": 1}, r"'totel' is not in Order. Did you mean total\?$"),
        ({"lines": [{}]}, r"'lines\[0\].sku' is missing"),
        ({"lines": "x"}, "'lines' must be null or a list"),
        ({"total": 1.234}, "'total' must be a decimal of up to 4 digits, 2 of them after"),
    ],
)
def test_json_that_does_not_fit_avro_is_refused_by_its_field(change, message):
    with pytest.raises(InvalidData, match=message):
        avro_codec(ORDER).encode(json.dumps({"id": 1, "lines": None, "total": None} | change), None)


def doubling(levels):
    """Records of no bytes, each of which holds the one before twice."""
    schema = record("R0")
    for level in range(1, levels):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    return schema


@pytest.mark.parametrize(
    ("schema", "payload", "message"),
    [
        ({"type": "array", "items": "null"}, signed_varint(2**60), "values, the limit"),
        (doubling(50), b"", "values, the limit"),
        (record("Loop", next="Loop"), b"", "nests more than"),
        (record("List", next=["null", "List"]), b"\2" * 100_000, "nests more than"),
        ("string", signed_varint(2**40), "ends too early"),
        ("string", signed_varint(-1), "wrong length"),
        ("long", b"\xff" * 100_000, "longer than ten bytes"),
        (["null", "int"], signed_varint(-1), "index -1"),
        ("int", b"\2\2", "1 bytes more"),
        (
            {"type": "array", "items": record("Wide", **{"x" * 100_000: "null"})},
            signed_varint(5000) + b"\0",
            "values, the limit",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_hostile_avro_is_refused(schema, payload, message):
    with pytest.raises(InvalidData, match=message):
        decode(avro_codec(schema), payload)


SHOP = """syntax = "proto3"; package shop;
import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
message Order {
  bool is_paid = 1; int64 id = 2; map<string, Line> by_sku = 3;
  message Line { int32 count = 1; string sku = 2; }
  google.protobuf.Timestamp at = 4; google.protobuf.Any extra = 5; Order parent = 6;
}
message Refund { repeated Order.Line lines = 1; }"""


@pytest.fixture(scope="module")
def shop():
    return protobuf.parse(SHOP, {}).codec


def test_protobuf_is_shown_with_its_defaults_in_field_order(shop):
    given = {"at": "1970-01-01T00:00:07Z", "id": 5, "bySku": {"a": {"sku": "a"}}}
    assert json.dumps(decode(shop, shop.encode(json.dumps(given), None))) == json.dumps(
        {"is_paid": False, "id": "5", "by_sku": {"a": {"count": 0, "sku": "a"}}, "at": given["at"]}
    )


def test_protobufs_indexes_pick_the_message(shop):
    assert shop.encode('{"id": 1}', None) == b"\0\x10\1"
    assert shop.encode("{}", "Refund") == b"\2\2"
    assert shop.encode('{"count": 1}', "shop.Order.Line") == b"\4\0\0\x08\1"
    for indexes in b"\4\0\0", b"\4\0\2":  # Python's serializer counts the map's entry type too.
        assert shop.record_name(indexes) == "shop.Order.Line"
    with pytest.raises(InvalidData, match=r"It has: shop\.Order, shop\.Order\.Line, shop\.Refund"):
        shop.encode("{}", "Nothing")
    with pytest.raises(InvalidData, match='no field named "idd"'):
        shop.encode('{"idd": 1}', None)


def test_hostile_protobuf_is_refused(shop):
    fields = "".join(f"int64 f{n} = {n};" for n in range(2, 3000))
    wide = protobuf.parse(f'syntax = "proto3"; message W {{ repeated W w = 1; {fields} }}', {})
    with pytest.raises(InvalidData, match="values, the limit"):
        decode(wide.codec, b"\0" + b"\x0a\0" * 400_000)
    for payload, message in (
        (b"\0" + b"\x7b" * 1000, "nests more than"),
        (b"\2\x20", "no message at the indexes"),
        (b"\0\x2a\x05\x0a\x03a/b", "b"),
    ):
        with pytest.raises(InvalidData, match=message):
            decode(shop, payload)


def test_damaged_payloads_give_json_or_a_reason(shop):
    noise, codec = random.Random(1), avro_codec(EVERYTHING)
    order = {"id": 5, "by_sku": {"a": {}}, "at": "2030-01-01T00:00:00Z", "parent": {"id": 1}}
    order["extra"] = {"@type": "x/shop.Order.Line", "sku": "é"}
    random.seed(2)
    outcomes = set()
    for each, whole in (
        (shop, shop.encode(json.dumps(order), None)),
        (codec, by_fastavro(EVERYTHING, next(generate_many(EVERYTHING, 1)))),
    ):
        for _ in range(500):
            damaged = bytearray(whole)
            damaged[noise.randrange(len(whole))] = noise.randrange(256)
            try:
                json.dumps(decode(each, damaged), allow_nan=False)
                outcomes.add((each, "json"))
            except InvalidData:
                outcomes.add((each, "reason"))
    assert len(outcomes) == 4


def test_json_is_validated_with_its_references():
    schema = '{"$id": "http://shop.example/order", "properties": {"n": {"$ref": "count.json"}}}'
    codec = json_schema.parse(schema, {"count.json": '{"type": "integer"}'}).codec
    assert codec.encode('{"n": 1}', None) == b'{"n": 1}'
    with pytest.raises(InvalidData, match=r"At \$\.n: 'é' is not of type 'integer'"):
        codec.encode('{"n": "é"}', None)
    for payload in b"[" * 100_000, b"[" * 200 + b"]" * 200, b"NaN", b"1e999", b"\xff":
        with pytest.raises(InvalidData):
            decode(codec, payload)


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(child_process, "MAX_SECONDS", 0.3)
    with pytest.raises(InvalidData, match="seconds to validate"):
        json_schema.parse('{"pattern": "^(a+)+$"}', {}).codec.encode(f'"{"a" * 60}b"', None)
