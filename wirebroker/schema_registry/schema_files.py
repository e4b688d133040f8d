"""A schema as people give it: a file or text, perhaps with no type, and references by subject."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError
from wirebroker.schema_registry.client.client import RegistryClient
from wirebroker.schema_registry.formats.json_comments import without_comments
from wirebroker.schema_registry.models import Definition, Reference
from wirebroker.schema_registry.state import LATEST

_MAX_MIB = 2
_TYPES = {"avro": "AVRO", "protobuf": "PROTOBUF", "json": "JSON", "jsonschema": "JSON"}
_BY_SUFFIX = {".avsc": "AVRO", ".proto": "PROTOBUF"}
_FILE_NAME = re.compile(r"""[^{}\[\];"\n]+\.(avsc|avdl|proto|json)""", re.IGNORECASE)
_ONLY_IN_AVRO = ("record", "enum", "fixed", "map", "int", "long", "float", "double", "bytes")


def read_schema_file(
    path: str | os.PathLike[str], type: str | None, references: Iterable[tuple[str, str]]
) -> Definition:
    if (suffix := Path(path).suffix.lower()) == ".avdl":
        raise SettingError(
            f"{path} is Avro IDL. `avro-tools idl2schemata` makes .avsc files of it."
        )
    text = re.sub(r"\r\n?", "\n", read_text(path, _MAX_MIB, or_latin1=False))
    if suffix == ".json" and type is None and _type_of(text) == "PROTOBUF":
        raise SettingError(f"{path} does not begin as JSON does. Remove any code fence.")
    return definition_of(text, type or _BY_SUFFIX.get(suffix), references)


def definition_of(text: str, type: str | None, references: Iterable[tuple[str, str]]) -> Definition:
    """Each reference is a name, and a subject or "subject:version"."""
    text = text.removeprefix("\ufeff")  # A caller may have read it from a file.
    if _FILE_NAME.fullmatch(text.strip()):
        raise SettingError(
            f"{text.strip()!r:.300} looks like a file name, not a schema. "
            "Give the file's content, or in Python a pathlib.Path."
        )
    if type is not None and (type := _TYPES.get(re.sub("[ _-]", "", type.lower()))) is None:
        raise SettingError("A schema's type is AVRO, PROTOBUF or JSON.")
    return Definition(type or _type_of(text), text, tuple(_reference(*each) for each in references))


def _type_of(text: str) -> str:
    """Both Avro and JSON Schema are saved as .json."""
    plain = without_comments(text)
    if not plain.lstrip().startswith(("{", "[", '"')):
        return "PROTOBUF"
    try:
        document = json.loads(plain)
    except (ValueError, RecursionError):
        return "AVRO"  # Its parser names the cause.
    if not isinstance(document, dict) or document.get("type") in _ONLY_IN_AVRO:
        return "AVRO"
    is_avro_array = document.get("type") == "array" and isinstance(
        document.get("items"), str | list
    )
    if is_avro_array and "$schema" not in document:
        return "AVRO"
    if document.keys() & {"$schema", "$id", "$ref", "title", "properties", "oneOf", "anyOf"}:
        return "JSON"
    if document.get("type") in ("object", "integer", "number"):
        return "JSON"
    message = "This schema could be Avro or JSON Schema: give its type, AVRO or JSON."
    raise SettingError(message if plain == text else f"{message} Remove any comment for JSON.")


def _reference(name: str, target: str) -> Reference:
    if numbered := re.fullmatch(r"(.+):([0-9]{1,9})", target):
        return Reference(name, numbered[1], int(numbered[2]))
    return Reference(name, target.removesuffix(":latest"), LATEST)


async def with_versions(registry: RegistryClient, definition: Definition) -> Definition:
    """Not every registry takes a reference to the latest version."""
    references = [
        each._replace(version=(await registry.version(each.subject, LATEST)).version)
        if each.version == LATEST
        else each
        for each in definition.references
    ]
    return Definition(definition.type, definition.text, tuple(references))
