"""Turns either form of a schema into one compiled schema."""

import base64
import copy
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from wirebroker.schema_registry.formats.protobuf import compatibility, well_known
from wirebroker.schema_registry.formats.protobuf.codec import ProtobufCodec
from wirebroker.schema_registry.formats.protobuf.compiler import ROOT, compile_files
from wirebroker.schema_registry.formats.protobuf.descriptors import all_messages
from wirebroker.schema_registry.formats.protobuf.normalization import normalized
from wirebroker.schema_registry.formats.protobuf.options import AllOptions, StandardOptions
from wirebroker.schema_registry.formats.protobuf.preprocessor import preprocess, restore_map_entry
from wirebroker.schema_registry.formats.protobuf.printer import print_file
from wirebroker.schema_registry.formats.schema import InvalidSchema

_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")  # A .proto statement has `;` or `{`.


class ProtobufSchema:
    def __init__(self, files: Mapping[str, FileDescriptorProto]) -> None:
        self.files = files  # By import path, each after its imports. The schema itself is last.
        self.codec = ProtobufCodec(files)
        self._options = AllOptions(files.values())
        self.text = print_file(files[ROOT], self._options)
        # `(a).b.c = 1` is printed with braces, and what is stored must be within the limits too.
        preprocess(self.text, str)

    @cached_property
    def normalized_text(self) -> str:
        return print_file(normalized(self.files[ROOT]), self._options)

    @cached_property
    def serialized(self) -> str:
        """The base64 FileDescriptorProto."""
        file = copy.deepcopy(self.files[ROOT])
        file.name = "default"  # As Confluent names it.
        return base64.b64encode(file.SerializeToString()).decode()

    @cached_property
    def _types(self) -> compatibility.Types:
        return compatibility.Types(self.files)

    def incompatibilities(self, writer: Self) -> list[str]:
        return compatibility.incompatibilities(self._types, writer._types)


def parse(text: str, references: Mapping[str, str]) -> ProtobufSchema:
    if not text.strip():
        raise InvalidSchema("The schema is empty.")
    given = {**references, ROOT: text}
    given.pop(well_known.DESCRIPTOR, None)  # The compiler needs the version that it was built with.
    sources: dict[str, str] = {}
    descriptors: dict[str, FileDescriptorProto] = {}

    def source_of(name: str) -> str:
        source = given[name] if name in given else well_known.source(name)
        if source is None:
            raise InvalidSchema(f"The import {name[:200]!r} has no reference of that name.")
        if _BASE64.fullmatch(source.strip()):
            descriptors[name] = _decode(name, source.strip())
            source = print_file(descriptors[name], StandardOptions())
        sources[name] = source
        return source

    files = compile_files(source_of)
    for name, file in files.items():
        if sum(restore_map_entry(message) for _, message in all_messages(file)):
            descriptors[name] = file
    # Custom options can be printed only now that their definitions are compiled.
    options = AllOptions(files.values())
    complete = sources | {name: print_file(file, options) for name, file in descriptors.items()}
    if complete != sources:
        files = compile_files(complete.__getitem__)
    for name, file in descriptors.items():
        _check_message_indexes(file, files[name])
    return ProtobufSchema(files)


def _decode(name: str, text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError) as error:
        subject = "schema" if name == ROOT else f"reference {name!r}"
        raise InvalidSchema(
            f"The {subject} is neither .proto text nor a base64 FileDescriptorProto: {error}."
        ) from error


def _check_message_indexes(given: FileDescriptorProto, compiled: FileDescriptorProto) -> None:
    for (name, _), (compiled_name, _) in zip(
        all_messages(given), all_messages(compiled), strict=True
    ):
        if name != compiled_name:
            raise InvalidSchema(
                f"The message {name[1:]} cannot keep its name and index in .proto text, where map "
                "entries and groups follow the names and the order of their fields."
            )
