"""The Avro and Protobuf columns, against confluent-kafka's serializers."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor_pool import DescriptorPool
from pyspark.sql import functions as F

from tests.spark.streams import source, to_memory, write
from wirebroker.spark import SchemaRegistry, SetupError, wait_for_query

pytestmark = [
    pytest.mark.slow,
    pytest.mark.full,
    pytest.mark.kafka(schema_registry=True, topics={"t": 1, "out": 1}),
]

VALUE = SerializationContext("t", MessageField.VALUE)
WHEN = datetime(2030, 1, 31, 12, tzinfo=UTC)


def record(name, **fields):
    listed = [
        {"name": field, **(dict(zip(("type", "default"), type, strict=True)))}
        if isinstance(type, tuple)
        else {"name": field, "type": type}
        for field, type in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


CURRENCY = {"type": "enum", "name": "Currency", "namespace": "iso", "symbols": ["EUR", "USD"]}
AMOUNT = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
MONEY = record("shop.Money", amount=AMOUNT, currency="iso.Currency")
AT = {"type": "long", "logicalType": "timestamp-millis"}
ORDER_1 = record("shop.Order", id="int", dropped="string", total="shop.Money", at=AT)
ORDER_2 = record(
    "shop.Order",
    note=("string", "none"),
    id="long",
    total="shop.Money",
    tip=(["null", "shop.Money"], None),
    at=AT,
)
EUROS = {"amount": Decimal("1.50"), "currency": "EUR"}


@pytest.fixture
def client(kafka):
    with SchemaRegistryClient({"url": kafka.schema_registry_url}) as connected:
        yield connected


@pytest.fixture
def registry(kafka, spark):
    return SchemaRegistry(kafka.schema_registry_url)


def avro(client, document, *references):
    return AvroSerializer(client, Schema(json.dumps(document), "AVRO", list(references)))


def decoded(spark, column, *records):
    rows = spark.createDataFrame([(each,) for each in records], "value BINARY").select(column)
    return [row.asDict(recursive=True)["value"] for row in rows.collect()]


def test_avro_of_two_versions_with_references_is_read_as_one_and_written_back(
    kafka, spark, client, registry
):
    kafka.register_schema("currency", CURRENCY)
    kafka.register_schema("money", MONEY, references={"iso.Currency": "currency"})
    money = SchemaReference("shop.Money", "money", 1)
    old = {"id": 1, "dropped": "x", "total": EUROS, "at": WHEN}
    new = {"note": "gift", "id": 2**40, "total": EUROS, "tip": EUROS, "at": WHEN}
    written = [avro(client, ORDER_1, money)(old, VALUE), avro(client, ORDER_2, money)(new, VALUE)]
    kafka.produce_many("t", [*written, None])
    client.delete_version("t-value", 1)

    stream = source(spark.readStream, kafka, subscribe="t")
    query = to_memory(stream.select("offset", registry.from_avro("value", "t-value")))
    wait_for_query(query, kafka.bootstrap_servers)
    orders = spark.table(query.name).orderBy("offset")
    write(orders.select(registry.to_avro("value", "t-value")), kafka, "out")

    assert [row.id for row in orders.select("value.id").collect()] == [1, 2**40, None]
    upgraded = {"note": "none", "id": 1, "total": EUROS, "tip": None, "at": WHEN}
    read = AvroDeserializer(client)
    assert [read(each.value, VALUE) for each in kafka.read("out")] == [upgraded, new, None]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string"}, "é"),
        ({"type": "bytes"}, b"\x01\x02"),
        (["null", "long"], None),
        (["null", "long"], 7),
        (record("R", a=["null", "int"]), {"a": None}),
    ],
)
def test_any_avro_type_may_be_the_whole_value(spark, client, registry, schema, value):
    written = avro(client, schema)(7 if value is None else value, VALUE)
    if value is None:  # The serializer makes a tombstone of it.
        written = written[:5] + b"\0"
    column = registry.from_avro("value", "t-value")
    assert decoded(spark, column, written) == [value]
    again = decoded(spark, registry.to_avro(column, "t-value"), written)
    assert again == [None if value is None else written]


def test_an_older_avro_version_can_be_the_reader(spark, client, registry):
    avro(client, record("R", a="int"))({"a": 1}, VALUE)
    newer = avro(client, record("R", b=("int", 0), a="int"))({"a": 2, "b": 3}, VALUE)
    assert decoded(spark, registry.from_avro("value", "t-value", version=1), newer) == [{"a": 2}]


def test_a_bad_avro_record_names_its_cause_or_is_null(spark, client, registry):
    client.set_compatibility("t-value", "NONE")
    incompatible = avro(client, record("R", b="int"))({"b": 1}, VALUE)
    good = avro(client, record("R", a="string"))({"a": "text"}, VALUE)
    causes = {
        b"\0\0\0\1\0\2a": "has schema id 256, which subject 't-value' did not have",
        b'{"a": 1}': "does not begin with a zero byte and a schema id, but 0x7B2261223A",
        b"": "does not begin with a zero byte",
        b"\0\0": "does not begin with a zero byte",
        good[:-1]: "schema id 2 of 't-value': its payload does not match",
        incompatible: "version 2 cannot read version 1",
    }
    for bad, cause in causes.items():
        with pytest.raises(Exception, match=cause):
            decoded(spark, registry.from_avro("value", "t-value"), bad)
    lenient = registry.from_avro("value", "t-value", on_error="null")
    assert decoded(spark, lenient, good, *causes) == [{"a": "text"}] + [None] * len(causes)


MONEY_PROTO = 'syntax = "proto3"; package kit; message Money { int64 cents = 1; }'
HEAD = """syntax = "proto3"; package kit.{package};
import "kit_money.proto"; import "google/protobuf/timestamp.proto";"""
ORDER_PROTO = """message Order {{
  int32 id = 1; kit.Money total = 2; google.protobuf.Timestamp at = 3; map<string, int32> tags = 4;
  {more}
  message Line {{ string sku = 1; map<string, int32> sizes = 2; oneof o {{ int32 a = 3; }} }}
}}"""


@pytest.fixture
def protos(tmp_path):
    """Two versions of a file. `Order` is the first message of one, and the second of the other."""
    head = HEAD.format(package="shop")
    texts = {
        "old": head + ORDER_PROTO.format(more=""),
        "new": f"{head} message Refund {{ int32 id = 1; }}"
        + ORDER_PROTO.format(more="string note = 5;"),
    }
    (tmp_path / "kit_money.proto").write_text(MONEY_PROTO)
    classes = {}
    for name, text in texts.items():
        (tmp_path / "order.proto").write_text(text)
        protoc = sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"
        subprocess.run([*protoc, "-oset", "order.proto"], cwd=tmp_path, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes())
        found = message_factory.GetMessages(files.file, DescriptorPool())
        classes[name] = found["kit.shop.Order"]
    return SimpleNamespace(**classes, refund=found["kit.shop.Refund"])


def protobuf(client, message):
    return ProtobufSerializer(type(message), client)(message, VALUE)


def test_protobuf_of_two_versions_with_imports_is_read_as_one_and_written_back(
    kafka, spark, client, registry, protos
):
    fields = {"total": {"cents": 150}, "at": WHEN, "tags": {"a": 1}}
    old, new = protos.old(id=0, **fields), protos.new(id=2, note="gift", **fields)
    kafka.produce_many("t", [protobuf(client, old), protobuf(client, new), None])

    column = registry.from_protobuf("value", "t-value", message="Order")
    orders = source(spark.read, kafka, subscribe="t").select(column)
    write(orders.select(registry.to_protobuf("value", "t-value", message="Order")), kafka, "out")

    seen = orders.select("value.id", "value.note", "value.total.cents", F.unix_seconds("value.at"))
    at = WHEN.timestamp()
    assert list(map(tuple, seen.collect())) == [(0, "", 150, at), (2, "gift", 150, at), (None,) * 4]
    read = ProtobufDeserializer(protos.new, schema_registry_client=client)
    expected = [protos.new(id=0, **fields), new, None]
    assert [read(each.value, VALUE) for each in kafka.read("out")] == expected


def test_a_nested_protobuf_message_is_read_with_pythons_indexes_and_written_with_javas(
    kafka, spark, client, registry, protos
):
    line = message_factory.GetMessageClass(protos.new.DESCRIPTOR.nested_types_by_name["Line"])
    written = protobuf(client, line(sku="x", sizes={"s": 1}, a=4))
    column = registry.from_protobuf("value", "t-value", message="Order.Line")
    expected = {"sku": "x", "sizes": {"s": 1}, "a": 4}
    [again] = decoded(spark, registry.to_protobuf(column, "t-value", message="Line"), written)

    assert (written[5:8], again[5:8]) == (b"\4\2\2", b"\4\2\0")
    assert decoded(spark, column, written, again) == [expected, expected]


def test_large_unsigned_protobuf_numbers_are_read_and_written_back(kafka, spark, registry):
    schema = 'syntax = "proto3"; message Sizes { uint32 small = 1; uint64 large = 2; }'
    kafka.register_schema("t-value", schema, schema_type="PROTOBUF")
    sizes = [{"small": 2**32 - 1, "large": 2**bits - 1} for bits in (63, 64)]
    kafka.produce_many("t", sizes, subject="t-value")
    written, largest = (each.value for each in kafka.read("t"))
    column = registry.from_protobuf("value", "t-value")

    assert decoded(spark, column, written, largest) == sizes
    assert decoded(spark, registry.to_protobuf(column, "t-value"), written) == [written]


def test_a_bad_protobuf_record_names_its_cause_or_is_null(spark, client, registry, protos):
    without_refund = protobuf(client, protos.old(id=1))
    other = protobuf(client, protos.new(id=1))
    good, empty = protobuf(client, protos.refund(id=300)), protobuf(client, protos.refund())
    causes = {
        b"\0\0\0\1\0\0": "has schema id 256, which subject 't-value' did not have",
        without_refund: "version 1 has no kit.shop.Refund",
        other: "another message than kit.shop.Refund, or is damaged",
        good[:-1]: "or is damaged",
        good[:5]: "or is damaged",
    }
    for bad, cause in causes.items():
        with pytest.raises(Exception, match=cause):
            decoded(spark, registry.from_protobuf("value", "t-value"), bad)
    lenient = registry.from_protobuf("value", "t-value", on_error="null")
    in_full = good[:5] + b"\2\0" + good[6:]
    expected = [{"id": 300}, {"id": 300}, {"id": 0}] + [None] * len(causes)
    assert decoded(spark, lenient, good, in_full, empty, *causes) == expected
    sparks = registry.from_protobuf("value", "t-value", options={"emit.default.values": "false"})
    assert decoded(spark, sparks, empty) == [{"id": None}]


def test_a_column_that_cannot_be_built_says_why(kafka, registry):
    kafka.register_schema("money", MONEY_PROTO, schema_type="PROTOBUF")
    for build, cause in [
        (lambda: registry.from_avro("value", "nothing"), "Cannot get the schemas of 'nothing'"),
        (lambda: registry.to_avro("value", "money"), "'money' is PROTOBUF, not AVRO"),
        (lambda: registry.to_protobuf("value", "money", version=9), "Version 9 not found"),
        (lambda: registry.from_protobuf("value", "money", message="X"), "It has: kit.Money"),
        (lambda: registry.from_protobuf("value", "money", on_error="skip"), "not 'skip'"),
        (lambda: registry.from_avro("value", "s", options={"mode": "FAILFAST"}), "`on_error`"),
    ]:
        with pytest.raises(SetupError, match=cause):
            build()
