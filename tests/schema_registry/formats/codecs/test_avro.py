"""Avro payloads as JSON, and back."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from fastavro.utils import generate_many

from tests.schema_registry.formats.codecs.samples import (
    EVERYTHING,
    avro_codec,
    by_fastavro,
    decode,
    record,
)
from wirebroker.schema_registry.formats import json_schema
from wirebroker.schema_registry.formats.codec import InvalidData
from wirebroker.schema_registry.formats.varints import signed_varint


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
