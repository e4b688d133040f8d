"""Protobuf payloads as JSON, and back."""

import json
from functools import cache

import pytest
from google.protobuf import json_format
from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from google.protobuf.type_pb2 import Option
from google.protobuf.wrappers_pb2 import Int64Value

from tests.schema_registry.formats.codecs.samples import (
    decode,
)
from wirebroker.protocol.primitives import unsigned_varint
from wirebroker.schema_registry.formats import protobuf
from wirebroker.schema_registry.formats.codec import InvalidData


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
