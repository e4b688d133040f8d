"""Descriptors by name, for a schema's messages and for the well-known types."""

import copy
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from itertools import chain

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

from wirebroker.schema_registry.formats.protobuf.descriptors import all_messages

# Under this name, the library treats an Any as a plain message and leaves its content packed.
# It would unpack one with no budget, and fail on one of an unknown type.
ANY = "google.protobuf.Any_"
_REAL_ANY = ANY.removesuffix("_")
_WELL_KNOWN = (  # Each after its imports.
    *("any", "duration", "empty", "field_mask", "source_context", "struct", "timestamp"),
    *("wrappers", "type", "api"),
)


def pool_of(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    pool = DescriptorPool()
    for file in map(copy.deepcopy, files):
        file.ClearField("service")
        fields = list(file.extension)
        for name, message in list(all_messages(file)):
            fields += chain(message.field, message.extension)
            if name[1:] == _REAL_ANY:
                message.name += "_"
        for field in fields:
            if field.type_name[1:] == _REAL_ANY:
                field.type_name += "_"
        pool.AddSerializedFile(file.SerializeToString())
    return pool


def find_message(pool: DescriptorPool, name: str) -> Descriptor | None:
    """The well-known types need no import."""
    name = ANY if name == _REAL_ANY else name
    try:
        return pool.FindMessageTypeByName(name)
    except KeyError:
        is_well_known = name.startswith("google.protobuf.") and pool is not _well_known()
        return find_message(_well_known(), name) if is_well_known else None


@cache
def _well_known() -> DescriptorPool:
    files = (import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR for name in _WELL_KNOWN)
    return pool_of(FileDescriptorProto.FromString(each.serialized_pb) for each in files)
