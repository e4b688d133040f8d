"""Parses a schema together with those that it refers to."""

import sys
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from wirebroker.schema_registry import subjects
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.formats.schema import InvalidSchema, Parser, Schema, StrictSchema
from wirebroker.schema_registry.models import Definition, Reference, Version
from wirebroker.schema_registry.state import LATEST, RegistryState

MAX_SCHEMA_CHARACTERS = 500_000
MAX_REFERENCE_DEPTH = 32
MAX_REFERENCED_CHARACTERS = 2_000_000
FORMATS = {"AVRO": "avro", "JSON": "json_schema", "PROTOBUF": "protobuf"}


def parse(
    state: RegistryState, subject: str, definition: Definition, *, is_new: bool = False
) -> Schema:
    """Only a new schema is checked strictly: another registry may have taken the others."""
    if definition.type not in FORMATS:
        raise invalid(
            f"The schemaType is one of {', '.join(FORMATS)}, not {definition.type!r:.60}."
        )
    if not definition.text:
        raise invalid("The schema is empty.")
    _check_size(definition.text, "normalized" if is_new else "given")
    texts: dict[str, str] = {}
    _collect_references(state, subject, definition, texts, depth=0)
    if sum(map(len, texts.values())) > MAX_REFERENCED_CHARACTERS:
        raise invalid(f"Its references have over {MAX_REFERENCED_CHARACTERS} characters in all.")
    try:
        schema = _parse(definition.type, definition.text, tuple(texts.items()))
        _check_size(schema.text, "it is stored, with the registry's layout and qualified names")
        if is_new and isinstance(schema, StrictSchema):
            schema.check_strictly()
        return schema
    except InvalidSchema as error:
        raise invalid(str(error)) from None


def with_numbered_references(
    state: RegistryState, subject: str, definition: Definition
) -> Definition:
    """A reference to the latest version stays with the one that is the latest now."""
    references = (
        each._replace(version=_referenced(state, subject, each).version)
        if each.version == LATEST
        else each
        for each in definition.references
    )
    return replace(definition, references=tuple(references))


def release_resources() -> None:
    """Ends the child process, if a schema has started one."""
    if child_process := sys.modules.get(f"{__package__}.formats.child_process"):
        child_process.close_idle()


def invalid(cause: str) -> RegistryError:
    return RegistryError(Code.INVALID_SCHEMA, f"Invalid schema: {cause}")


def _check_size(text: str, form: str) -> None:
    if len(text) > MAX_SCHEMA_CHARACTERS:
        size = f"The schema has {len(text)} characters as {form}."
        raise RegistryError(Code.SCHEMA_TOO_LARGE, f"{size} The limit is {MAX_SCHEMA_CHARACTERS}.")


@lru_cache(maxsize=128)
def _parse(type: str, text: str, references: tuple[tuple[str, str], ...]) -> Schema:
    parser: Parser = import_module(f"{__package__}.formats.{FORMATS[type]}").parse
    return parser(text, dict(references))


def _collect_references(
    state: RegistryState, subject: str, definition: Definition, texts: dict[str, str], depth: int
) -> None:
    for reference in definition.references:
        found = _referenced(state, subject, reference)
        if reference.name in texts:
            continue
        if depth == MAX_REFERENCE_DEPTH:
            raise invalid(f"Its references go more than {MAX_REFERENCE_DEPTH} deep.")
        if found.definition.type != definition.type:
            raise invalid(f"The reference {reference.name!r} is of type {found.definition.type}.")
        _collect_references(state, found.subject, found.definition, texts, depth + 1)
        texts[reference.name] = found.definition.text


def _referenced(state: RegistryState, parent: str, reference: Reference) -> Version:
    subject, number = subjects.relative_to(parent, reference.subject), reference.version
    try:
        return state.version(subject, number, with_deleted=number != LATEST)
    except RegistryError:
        cause = f"The reference {reference.name!r} is to version {number} of {subject!r}"
        raise invalid(f"{cause}, which does not exist.") from None
