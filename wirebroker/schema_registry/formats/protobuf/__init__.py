"""Protobuf schemas, given as .proto text or as a base64 FileDescriptorProto."""

from wirebroker.schema_registry.formats.protobuf.schema import ProtobufSchema, parse

__all__ = ["ProtobufSchema", "parse"]
