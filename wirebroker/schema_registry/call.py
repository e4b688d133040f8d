"""The arguments of one REST request: its path, its query and its body."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from starlette.datastructures import QueryParams

from wirebroker.schema_registry import subjects
from wirebroker.schema_registry.errors import Code, RegistryError, unsupported
from wirebroker.schema_registry.models import Definition, Json, field
from wirebroker.schema_registry.registration import Candidate
from wirebroker.schema_registry.state import LATEST

T = TypeVar("T")

_UNSUPPORTED_PARAMETERS = (
    *("aliases", "associationType", "contextPrefix", "deletedAsNegative", "findTags"),
    *("lifecycle", "recursive", "referenceFormat", "resourceType", "ruleType"),
    # confluent-kafka's spellings, which Confluent's server ignores.
    *("deleted_only", "reference_format"),
)
_UNSUPPORTED_FIELDS = ("schemaTagsToAdd", "schemaTagsToRemove", "propagateSchemaTags")
_RULE = {"*": (str, bool, type(None), [str], {"*": str})}
_SHAPES: Mapping[str, Mapping[str, object]] = {
    "metadata": {"tags": {"*": [str]}, "properties": {"*": str}, "sensitive": [str]},
    "ruleSet": {
        "migrationRules": [_RULE],
        "domainRules": [_RULE],
        "encodingRules": [_RULE],
        "enableAt": str,
    },
}


class Call:
    def __init__(self, path: Mapping[str, str], query: QueryParams, body: bytes) -> None:
        self.path = path
        self.query = query
        self._body = body
        self.subject = self.in_context(path.get("subject", subjects.GLOBAL))
        for name in _UNSUPPORTED_PARAMETERS:
            if query.get(name, "").lower() not in ("", "false"):
                raise unsupported(f"the parameter {name}")

    def in_context(self, subject: str) -> str:
        """Under /contexts/NAME/, a subject or a prefix that names no context is in that one."""
        if "context" not in self.path or subject.startswith(subjects.ANY_CONTEXT):
            return subjects.normalized(subject)
        name = self.path["context"].removeprefix(":").removesuffix(":").removeprefix(".")
        if ":" in name:
            raise RegistryError(Code.BAD_REQUEST, "A context's name has no colon.")
        return subjects.normalized(subjects.relative_to(f":.{name}:", subject))

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def page(self, items: Sequence[T]) -> list[T]:
        offset, limit = max(self._number("offset"), 0), self._number("limit")
        return list(items[offset : offset + limit] if limit > 0 else items[offset:])

    def _number(self, name: str) -> int:
        try:
            return int(self.query.get(name) or 0)
        except ValueError:
            raise RegistryError(Code.BAD_REQUEST, f"{name} must be a whole number.") from None

    @property
    def version(self) -> int:
        text = self.path["version"].strip().lower()
        if text in ("latest", "-1"):
            return LATEST
        if text.isdecimal() and len(text) <= 10 and 0 < int(text) < 2**31:
            return int(text)
        # Clients' tests match the first clause.
        message = (
            f"The specified version {text!r:.60} is not a valid version id: "
            'give 1 to 2^31-1, or "latest".'
        )
        raise RegistryError(Code.INVALID_VERSION, message)

    @cached_property
    def body(self) -> Json:
        try:
            document = json.loads(self._body)
            # Half a surrogate pair fails here, as does NaN.
            json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            raise RegistryError(Code.BAD_REQUEST, f"The body is not JSON: {error}") from None
        if not isinstance(document, dict):
            raise RegistryError(Code.UNPROCESSABLE, "The body must be an object.")
        return document

    @property
    def candidate(self) -> Candidate:
        for name in _UNSUPPORTED_FIELDS:
            if self.body.get(name):
                raise unsupported(f"the field {name}")
        _check_extras(self.body)
        # Clients write "not given" as 0 or -1.
        id, version = (max(field(self.body, each, int, 0), 0) or None for each in ("id", "version"))
        definition = Definition.from_json(self.body)
        return Candidate(self.subject, definition, self.flag("normalize"), id, version)


def _check_extras(body: Json) -> None:
    """They are served back as given, so a wrong shape would break every client that reads them."""
    for name, shapes in _SHAPES.items():
        for part, value in field(body, name, dict, {}).items():
            if part not in shapes:
                raise unsupported(f"{name}.{part:.60}")
            if value is not None and not _has_shape(value, shapes[part]):
                raise RegistryError(Code.UNPROCESSABLE, f'"{name}.{part}" has the wrong shape.')


def _has_shape(value: object, shape: object) -> bool:
    match shape, value:
        case list([item]), list(items):
            return all(_has_shape(each, item) for each in items)
        case {"*": item}, dict(items):
            return all(_has_shape(each, item) for each in items.values())
        case tuple(options), _:
            return any(_has_shape(value, each) for each in options)
    return type(value) is shape
