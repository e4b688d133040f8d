"""Payloads to JSON and back. fastavro and Protobuf's library judge the bytes."""

import io
import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from uuid import UUID

import fastavro
import pytest
from fastavro.utils import generate_many
from google.protobuf import json_format
from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from google.protobuf.type_pb2 import Option
from google.protobuf.wrappers_pb2 import Int64Value

from wirebroker.protocol.primitives import unsigned_varint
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
    codec, payload = avro_codec(record("R", a=schema)), by_fastavro(schema, native)
    assert decode(codec, payload) == {"a": shown}
    assert codec.encode(json.dumps({"a": shown}), None) == payload


CREATED, DELETED = record("shop.Created", id="int"), record("shop.Deleted", id="int")
SUIT = {"type": "enum", "name": "Suit", "symbols": ["A"]}
TEXTS = {"type": "map", "values": "string"}
SCALARS = ["null", "double", "long", "string"]


@pytest.mark.parametrize(
    ("union", "native", "shown"),
    [
        ([CREATED, DELETED], ("shop.Deleted", {"id": 1}), {"shop.Deleted": {"id": 1}}),
        (["null", "string", DELETED], {"id": 1}, {"id": 1}),
        (["int", "long"], ("long", 1), {"long": 1}),
        (["string", SUIT], ("Suit", "A"), {"Suit": "A"}),
        (["string", "bytes"], b"a", {"bytes": "a"}),
        (["bytes", TEXTS], b"\xff", {"bytes": {"base64": "/w=="}}),
        (["bytes", TEXTS], {"base64": "/w=="}, {"base64": "/w=="}),
        (["string", TEXTS], {"string": "a"}, {"map": {"string": "a"}}),
        (["null", "bytes"], b"\xff", {"base64": "/w=="}),
        (SCALARS, ("long", 5), 5),
        (SCALARS, 5.0, 5.0),
        (SCALARS, "NaN", "NaN"),
        (SCALARS, float("inf"), {"double": "Infinity"}),
        (SCALARS, None, None),
    ],
)
def test_a_union_keeps_its_branch(union, native, shown):
    codec, payload = avro_codec(union), by_fastavro(union, native)
    assert json.dumps(decode(codec, payload)) == json.dumps(shown)
    assert codec.encode(json.dumps(shown), None) == payload


def test_a_plain_value_must_fit_only_one_branch():
    codec = avro_codec(record("R", e=[CREATED, DELETED, record("old.Deleted", id="long")]))
    with pytest.raises(InvalidData, match=r"'e' fits the branches shop.Created and shop.Deleted"):
        codec.encode('{"e": {"id": 1}}', None)
    with pytest.raises(InvalidData, match=r"fits the branches shop.Deleted and old.Deleted\. Name"):
        codec.encode('{"e": {"Deleted": {"id": 1}}}', None)
    assert codec.encode('{"e": {"Created": {"id": 1}}}', None) == b"\0\2"
    assert codec.encode('{"e": {"id": 5000000000}}', None) == b"\4" + signed_varint(5 * 10**9)


def with_default(type, default):
    return record("R") | {"fields": [{"name": "a", "type": type, "default": default}]}


@pytest.mark.parametrize(
    ("type", "default", "shown"),
    [
        (["int", "long"], 1, {"int": 1}),
        ("double", "NaN", "NaN"),
        ("float", "-Infinity", "-Infinity"),
        ("double", "1.5", 1.5),
    ],
)
def test_a_default_is_written(type, default, shown):
    codec = avro_codec(with_default(type, default))
    assert decode(codec, codec.encode("{}", None)) == {"a": shown}


@pytest.mark.parametrize(
    "field", [("string", "x" * 100_000), (TEXTS, {"x" * 100_000: ""})], ids=["text", "key"]
)
def test_defaults_are_charged_by_their_size(field):
    codec = avro_codec({"type": "array", "items": with_default(*field)})
    assert len(codec.encode("[{}]", None)) > 100_000
    with pytest.raises(InvalidData, match="defaults are over the limit"):
        codec.encode(json.dumps([{}] * 1000), None)


def test_an_exponent_out_of_range_is_refused():
    for codec in avro_codec("double"), json_schema.parse("{}", {}).codec:
        with pytest.raises(InvalidData, match=r"exponent of 1e-9+ is out of range"):
            codec.encode("1e-9999999999999999999999", None)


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
    ):
        with pytest.raises(InvalidData, match=message):
            decode(shop, payload)


def delimited(number, data):
    return bytes([number * 8 + 2]) + unsigned_varint(len(data)) + data


def test_an_any_is_within_the_budget_however_it_is_split():
    fields = "".join(f"int32 f{n} = {n};" for n in range(1, 1001))
    text = f"""syntax = "proto3"; import "google/protobuf/any.proto";
    message R {{ google.protobuf.Any a = 1; R r = 2; }}
    message L {{ repeated W w = 1; }} message W {{ {fields} }}"""
    codec = protobuf.parse(text, {}).codec
    url, value = delimited(1, b"x/L"), delimited(2, delimited(1, b"") * 1500)
    split = [delimited(1, url), delimited(1, value)]
    for parts in [delimited(1, url + value)], split, [delimited(2, each) for each in split]:
        with pytest.raises(InvalidData, match="values, the limit"):
            decode(codec, b"".join([b"\0", *parts]))
    nested = b""
    for _ in range(200):
        nested = delimited(1, delimited(1, b"x/R") + delimited(2, nested))
    with pytest.raises(InvalidData, match="nests more than"):
        decode(codec, b"\0" + nested)


ENVELOPE = """syntax = "proto2"; import "google/protobuf/any.proto";
message E {
  optional google.protobuf.Any one_item = 1; repeated google.protobuf.Any list = 2;
  map<string, google.protobuf.Any> map = 3; optional int32 n = 4; extensions 5;
}
extend E { optional google.protobuf.Any more = 5; }
service S { rpc Call(google.protobuf.Any) returns (E); }"""


def packed(message):
    any = Any()
    any.Pack(message, deterministic=True)
    return any


@pytest.mark.parametrize(
    "any",
    [
        Any(),
        Any(type_url="x/other.Thing", value=b"\xff"),
        packed(Duration(seconds=3)),
        packed(Int64Value(value=3)),
        packed(Empty()),
        packed(packed(Duration(seconds=3))),
        packed(json_format.ParseDict({"fields": {"@type": "x"}}, Struct())),
        packed(Option(name="n", value=packed(Empty()))),
    ],
    ids=lambda any: any.TypeName(),
)
def test_an_any_is_well_known_or_else_shown_as_base64(any):
    codec, data = envelope(), any.SerializeToString()
    is_unknown = any.TypeName() == "other.Thing"
    shown = (
        {"@type": any.type_url, "base64": "/w=="} if is_unknown else json_format.MessageToDict(any)
    )
    entry = delimited(3, delimited(1, b"k") + delimited(2, data))
    payload = (
        b"\0" + delimited(1, data) + delimited(2, data) + entry + b"\x20\7" + delimited(5, data)
    )
    rest = {"list": [shown], "map": {"k": shown}, "n": 7, "[more]": shown}
    assert decode(codec, payload) == {"one_item": shown, **rest}
    assert codec.encode(json.dumps({"oneItem": shown, **rest}), None) == payload


@cache
def envelope():
    return protobuf.parse(ENVELOPE, {}).codec


@pytest.mark.parametrize(
    ("any", "message"),
    [
        ({"@type": "x/Typo", "n": 1}, "no type 'x/Typo'"),
        ({"@type": "x/Other", "base64": "?"}, 'give its bytes in "base64"'),
        ({"type_url": "x/E"}, 'type URL in "@type"'),
        ({"@type": "x/google.protobuf.Duration"}, 'has only "@type" and "value"'),
        ({"@type": "x/E", "m": 1}, 'no field named "m"'),
    ],
)
def test_an_any_that_does_not_fit_is_refused(any, message):
    with pytest.raises(InvalidData, match=message):
        envelope().encode(json.dumps({"one_item": any}), None)


def test_indexes_with_two_meanings_go_to_the_message_that_has_the_fields():
    text = """syntax = "proto3"; message O { map<string, string> m = 1;
    message A { int32 both = 1; int32 a = 2; } message B { int32 both = 1; int32 b = 3; } }"""
    codec = protobuf.parse(text, {}).codec
    for body, name, shown in (
        (b"\x10\5", "O.A", {"both": 0, "a": 5}),
        (b"\x18\5", "O.B", {"both": 0, "b": 5}),
        (b"\x08\5", "O.B", {"both": 5, "b": 0}),
        (b"\x20\5", "O.B", {"both": 0, "b": 0}),
    ):
        payload = b"\4\0\2" + body
        assert (codec.record_name(payload), decode(codec, payload)) == (name, shown)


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


DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
LETTERS = {"patternProperties": {r"^\p{L}$": {"type": "null"}}, "additionalProperties": False}


@pytest.mark.parametrize("draft", [{}, DRAFT_4, DRAFT_2020])
@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"multipleOf": 0.01}, ["19.99", "0.07", "3", "1e300"], ["0.071", "1e-999999999"]),
        ({"maximum": 1}, ["1.0"], ["1.000000000000000001"]),
        ({"enum": [0.1, 2]}, ["0.10", "2.0"], ["0.2"]),
        ({"type": "integer"}, ["1"], ["1.5", "true"]),
        ({"pattern": r"^\p{L}+\-$"}, ['"é-"', "1"], ['"1-"']),
        ({"pattern": r"(?<y>a)\k<y>"}, ['"baa"'], ['"a"']),
        ({"pattern": r"^\d+$"}, ['"12"'], ['"\\u0661"', '"12\\n"']),
        ({"pattern": r"^[\w-.]+$"}, ['"a-b.c"'], ['"é"']),
        (LETTERS, ['{"é": null}', "1"], ['{"é": 1}', '{"1": null}']),
    ],
)
def test_json_numbers_are_exact_and_patterns_are_ecma(draft, schema, valid, invalid):
    codec = json_schema.parse('{"$ref": "a"}', {"a": json.dumps(draft | schema)}).codec
    for each in valid:
        assert codec.encode(each, None) == each.encode()
    for each in invalid:
        with pytest.raises(InvalidData, match=r"^At \$(?!.*Decimal)"):
            codec.encode(each, None)


def test_a_whole_number_with_a_point_is_an_integer():
    assert json_schema.parse('{"type": "integer"}', {}).codec.encode("1.0", None) == b"1.0"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"propertyNames": {"pattern": "(?P<y>a)"}}, r"pattern '\(\?P<y>a\)' is not ECMA-262"),
        (DRAFT_2020 | LETTERS | {"unevaluatedProperties": False}, r"p\{L\}\$' is not supported"),
    ],
)
def test_a_pattern_that_cannot_be_run_is_named(schema, message):
    with pytest.raises(InvalidData, match=message):
        json_schema.parse(json.dumps(schema), {}).codec.encode('{"a": null}', None)


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(child_process, "MAX_SECONDS", 0.3)
    with pytest.raises(InvalidData, match="seconds to validate"):
        json_schema.parse('{"pattern": "^(a+)+$"}', {}).codec.encode(f'"{"a" * 60}b"', None)
