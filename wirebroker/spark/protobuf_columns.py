"""Registry-framed Protobuf, through Spark's `from_protobuf` and `to_protobuf`."""

from collections.abc import Mapping

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.protobuf.functions import from_protobuf, to_protobuf

from wirebroker.schema_registry.formats.codec import InvalidData
from wirebroker.schema_registry.formats.protobuf import ProtobufSchema
from wirebroker.schema_registry.formats.protobuf.descriptors import all_messages
from wirebroker.schema_registry.serde.framing import framed
from wirebroker.spark.errors import SetupError
from wirebroker.spark.framing import HEADER_BYTES, Branch, after, starts_with, with_header
from wirebroker.spark.subject import Registered

_TOP_LEVEL_COPY = "WirebrokerPayload"
# Spark's own read proto3's 0, "" and false as null, and a large uint32 or uint64 as negative.
_DEFAULTS = {"emit.default.values": "true", "upcast.unsigned.ints": "true"}


class Message:
    """One message type of a registered schema. The default is its first."""

    def __init__(self, registered: Registered, name: str | None) -> None:
        self._registered = registered
        schema = _schema(registered)
        try:
            self._name = self._name_for_spark = schema.codec.full_name(name)
        except InvalidData as error:
            raise SetupError(str(error)) from None
        files = FileDescriptorSet(file=schema.files.values())
        root = files.file[-1]
        descriptor = dict(all_messages(root))[f".{self._name}"]
        scope = f"{root.package}." if root.package else ""
        if self._name != scope + descriptor.name:  # Spark finds only top-level messages.
            fields, oneofs = descriptor.field, descriptor.oneof_decl
            root.message_type.add(name=_TOP_LEVEL_COPY, field=fields, oneof_decl=oneofs)
            self._name_for_spark = scope + _TOP_LEVEL_COPY
        self._descriptors = files.SerializeToString()

    def branch(self, data: Column, writer: Registered, options: Mapping[str, str]) -> Branch:
        """Fields go by number, so the writer's schema is needed only for the message's indexes."""
        if not (spellings := _schema(writer).codec.indexes_of(self._name)):
            return Branch(writer.id, None, f"version {writer.version} has no {self._name}.")
        payload = F.when(F.lit(False), None)
        for indexes in spellings:
            is_ours = starts_with(data, framed(writer.id, indexes))
            payload = payload.when(is_ours, after(data, HEADER_BYTES + len(indexes)))
        settings = {**_DEFAULTS, **options, "mode": "PERMISSIVE"}
        value = from_protobuf(
            payload, self._name_for_spark, options=settings, binaryDescriptorSet=self._descriptors
        )
        return Branch(writer.id, value, f"it is another message than {self._name}, or is damaged.")

    def encode(self, value: Column, options: Mapping[str, str]) -> Column:
        payload = to_protobuf(
            value, self._name_for_spark, options={**options}, binaryDescriptorSet=self._descriptors
        )
        indexes = _schema(self._registered).codec.indexes_of(self._name)[0]
        return with_header(self._registered.id, payload, indexes)


def _schema(registered: Registered) -> ProtobufSchema:
    assert isinstance(registered.schema, ProtobufSchema)
    return registered.schema
