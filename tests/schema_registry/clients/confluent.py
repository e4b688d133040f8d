"""confluent-kafka's serializers, in this process."""

from base64 import b64decode, b64encode

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from compat_tests.clients.errors import ClientError

_HEADER = "__value_schema_id"


def write(client, topic, type, schema, imports, value, in_header, descriptors, message):
    conf = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
    if type == "PROTOBUF":
        message_class = _message_class(descriptors, message)
        serializer = ProtobufSerializer(message_class, client, conf)
        value = json_format.ParseDict(value, message_class())
    else:
        references = [_register(client, name, Schema(text, type)) for name, text in imports.items()]
        schema = Schema(schema, type, references)
        if type == "AVRO":
            serializer = AvroSerializer(client, schema, conf=conf)
        else:
            serializer = JSONSerializer(schema, client, conf=conf)
    context = SerializationContext(topic, MessageField.VALUE, [])
    payload = serializer(value, context)
    header = dict(context.headers).get(_HEADER)
    return {"payload": b64encode(payload).decode(), "header": header and b64encode(header).decode()}


def read(client, topic, type, payload, header, descriptors, message):
    headers = [(_HEADER, b64decode(header))] if header else []
    arguments = b64decode(payload), SerializationContext(topic, MessageField.VALUE, headers)
    if type == "AVRO":
        return AvroDeserializer(client)(*arguments)
    if type == "JSON":
        return JSONDeserializer(None, schema_registry_client=client)(*arguments)
    # It needs a class, although it also fetches the writer's schema and finds the message there.
    message_class = _message_class(descriptors, message)
    deserializer = ProtobufDeserializer(message_class, schema_registry_client=client)
    return json_format.MessageToDict(deserializer(*arguments))


def _register(client, name, schema):
    return SchemaReference(name, name, client.register_schema_full_response(name, schema).version)


def _message_class(descriptors, name):
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptors).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class InProcessDriver:
    def call(self, handle, op, url, **arguments):
        with SchemaRegistryClient({"url": url}) as client:
            try:
                return {"write": write, "read": read}[op](client, **arguments)
            except SerializationError as error:
                raise ClientError(str(error)) from error
