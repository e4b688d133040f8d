"""confluent-kafka's client and serializers, which are the judges of the REST API."""

import json

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    SchemaRegistryError,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
)

from tests.schema_registry.api import optional, record

pytestmark = pytest.mark.slow

AVRO_ORDER = record("a", {"name": "note", "type": "string"})
JSON_ORDER = {"title": "Order", "type": "object", "properties": {"a": {"type": "integer"}}}
PROTO_FILE = """
name: "order.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type {
  name: "Order"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
}"""


def message_class():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file = text_format.Parse(PROTO_FILE, descriptor_pb2.FileDescriptorProto())
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


Order = message_class()


@pytest.fixture
def new_client(cluster):
    """Each has its own cache, so a reader has to ask the registry."""
    return lambda: SchemaRegistryClient({"url": cluster.schema_registry_url})


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}])
@pytest.mark.parametrize("kind", ["avro", "json", "protobuf"])
def test_a_deserializer_reads_what_a_serializer_wrote(new_client, kind, conf):
    value = (
        Order(name="orders", at={"seconds": 7})
        if kind == "protobuf"
        else {"a": 7, "note": "fragile"}
    )
    if kind == "avro":
        write, read = (
            AvroSerializer(new_client(), AVRO_ORDER, conf=conf),
            AvroDeserializer(new_client()),
        )
    elif kind == "json":
        write = JSONSerializer(json.dumps(JSON_ORDER), new_client(), conf=conf)
        read = JSONDeserializer(None, schema_registry_client=new_client())
    else:
        write = ProtobufSerializer(Order, new_client(), conf)
        read = ProtobufDeserializer(Order, schema_registry_client=new_client())
    context = SerializationContext("orders", MessageField.VALUE, [])
    assert read(write(value, context), context) == value
    assert new_client().get_latest_version("orders-value").schema.schema_type == kind.upper()


def test_the_client_manages_subjects_configs_and_modes(new_client):
    client, first = new_client(), Schema(record("a"), "AVRO")
    assert client.register_schema("s", first) == 1
    assert client.test_compatibility("s", Schema(record("a", optional("b")), "AVRO"))
    with pytest.raises(SchemaRegistryError, match="the field 'b'") as refused:
        client.register_schema("s", Schema(record("b"), "AVRO"))
    assert refused.value.http_status_code == 409
    client.set_compatibility("s", "NONE")
    assert (client.get_compatibility("s"), client.get_global_mode()) == ("NONE", "READWRITE")
    assert client.register_schema("s", Schema(record("b"), "AVRO")) == 2
    assert new_client().lookup_schema("s", first).version == 1
    assert (client.get_subjects(), client.get_versions("s")) == (["s"], [1, 2])
    assert (client.delete_version("s", 1), client.delete_subject("s")) == (1, [2])
