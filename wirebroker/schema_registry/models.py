"""A schema, and its version under a subject, in the JSON that REST and `_schemas` both use."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from functools import cached_property
from hashlib import md5
from typing import Any, NamedTuple, Self
from uuid import UUID

from wirebroker.schema_registry.errors import Code, RegistryError

Json = dict[str, Any]


class Reference(NamedTuple):
    name: str
    subject: str
    version: int


def field(document: Mapping[str, Any], name: str, kind: type, default: Any = None) -> Any:
    value = document.get(name)
    if value is None:
        return default
    if type(value) is not kind:
        expected = {str: "text", int: "a whole number", bool: "true or false", list: "a list"}
        message = f'"{name}" must be {expected.get(kind, "an object")}.'
        raise RegistryError(Code.UNPROCESSABLE, message)
    return value


@dataclass(frozen=True)
class Definition:
    """All that an id stands for. Metadata and rules are kept as given, in JSON with sorted keys."""

    type: str
    text: str
    references: tuple[Reference, ...] = ()
    metadata: str | None = None
    rule_set: str | None = None
    given_guid: str | None = attribute(default=None, compare=False)  # By another registry.

    @classmethod
    def from_json(cls, document: Json) -> Self:
        def kept(name: str) -> str | None:
            given = field(document, name, dict)
            return None if given is None else json.dumps(given, sort_keys=True)

        return cls(
            field(document, "schemaType", str) or "AVRO",
            field(document, "schema", str, ""),
            tuple(map(_reference, field(document, "references", list, []))),
            kept("metadata"),
            kept("ruleSet"),
        )

    @classmethod
    def from_stored(cls, document: Json) -> Self:
        """With the GUID that it already has, since records name it in their headers."""
        return cls.from_json(document).with_guid(field(document, "guid", str))

    def with_guid(self, guid: str | None) -> Self:
        try:
            return replace(self, given_guid=guid and str(UUID(guid)))
        except ValueError:
            raise RegistryError(Code.UNPROCESSABLE, '"guid" must be a UUID.') from None

    def to_json(self) -> Json:
        optional = {
            "references": [each._asdict() for each in self.references],
            "metadata": self.metadata and json.loads(self.metadata),
            "ruleSet": self.rule_set and json.loads(self.rule_set),
        }
        given = {name: value for name, value in optional.items() if value not in (None, [])}
        return {"guid": self.guid, "schemaType": self.type, **given, "schema": self.text}

    @property
    def guid(self) -> str:
        return self.given_guid or self.digest

    @cached_property
    def digest(self) -> str:
        """The same in every context. Without metadata or rules, it is hashed as Confluent's is."""
        digest = md5(self.text.encode(), usedforsecurity=False)
        for name, subject, version in self.references:
            digest.update(f"{name}{subject}".encode() + version.to_bytes(4, signed=True))
        for extra in filter(None, (self.metadata, self.rule_set)):
            digest.update(b"\1" + extra.encode())
        return str(UUID(bytes=digest.digest()))

    @property
    def properties(self) -> Mapping[str, Any]:
        found = json.loads(self.metadata or "{}").get("properties")
        return found if isinstance(found, dict) else {}


def _reference(given: object) -> Reference:
    match given:
        case {"name": str(name), "subject": str(subject), "version": int(version)} if (
            -1 <= version < 2**31
        ):
            return Reference(name, subject, version)
    raise RegistryError(Code.INVALID_SCHEMA, "A reference needs a name, a subject and a version.")


class Version(NamedTuple):
    subject: str
    version: int
    id: int
    definition: Definition
    is_deleted: bool = False  # Softly: its id still resolves.

    @classmethod
    def from_json(cls, document: Json) -> Self:
        place = str(document["subject"]), int(document["version"]), int(document["id"])
        if not all(0 <= number < 2**31 for number in place[1:]):
            raise ValueError(place)
        is_deleted = field(document, "deleted", bool, False)
        return cls(*place, Definition.from_stored(document), is_deleted)

    def to_json(self) -> Json:
        place = {"subject": self.subject, "version": self.version, "id": self.id}
        return place | self.definition.to_json() | {"deleted": self.is_deleted}
