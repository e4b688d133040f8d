"""Schemas and helpers that the tests of the codecs share."""

import io
import json

import fastavro

from wirebroker.schema_registry.formats import avro
from wirebroker.schema_registry.formats.codec import Budget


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


SHOP = """syntax = "proto3"; package shop;
import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
message Order {
  bool is_paid = 1; int64 id = 2; map<string, Line> by_sku = 3;
  message Line { int32 count = 1; string sku = 2; }
  google.protobuf.Timestamp at = 4; google.protobuf.Any extra = 5; Order parent = 6;
}
message Refund { repeated Order.Line lines = 1; }"""
