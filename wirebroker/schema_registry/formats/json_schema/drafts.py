"""What differs between the drafts: the keywords, and the meta-schema."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jsonschema
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry

from wirebroker.schema_registry.formats.json_schema.json_text import pointer, shorten
from wirebroker.schema_registry.formats.schema import InvalidSchema

DEFINITIONS = frozenset({"definitions", "$defs"})
_HOLDS_MAP = DEFINITIONS | {"properties", "patternProperties", "dependencies", "dependentSchemas"}
_HOLDS_LIST = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
_FREE_TEXT = {"title", "description", "$comment", "$ref", "default", "const", "pattern"}
_HOLDS_ONE = {
    *("additionalItems", "items", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
    *("not", "if", "then", "else"),
}


class Draft:
    def __init__(self, name: str, validator: type[Validator], *modifiers: str) -> None:
        """`modifiers` are the keywords that the library evaluates as part of another."""
        self.name = name
        self._validator = validator
        # Confluent treats `format` as an annotation.
        self.keywords = frozenset({*validator.VALIDATORS, *modifiers} - {"format"}) | DEFINITIONS
        self.id_keyword = "id" if name == "4" else "$id"
        self.ref_hides_siblings = name in ("4", "6", "7")

    @cached_property
    def _meta_validator(self) -> Validator:
        # No format checker, which would compile patterns, and a registry that retrieves nothing.
        return self._validator(self._validator.META_SCHEMA, registry=Registry())

    def map_subschemas(self, keyword: str, value: Any, convert: Callable[[Any, str], Any]) -> Any:
        """`value`, with `convert(subschema, relative pointer)` in place of each subschema."""

        def visit(each: Any, *segments: str | int) -> Any:
            is_schema = isinstance(each, dict | bool)
            return convert(each, pointer(keyword, *segments)) if is_schema else each

        if keyword not in self.keywords:
            return value
        if keyword in _HOLDS_MAP and isinstance(value, dict):
            return {name: visit(each, name) for name, each in value.items()}
        if keyword in _HOLDS_LIST and isinstance(value, list):
            return [visit(each, index) for index, each in enumerate(value)]
        return visit(value) if keyword in _HOLDS_ONE else value

    def own_keywords(self, schema: dict[str, Any]) -> str:
        """What `check` needs of one schema, as JSON.

        Subschemas are left out and checked separately, so the library never recurses deeply.
        """
        own = {}
        for keyword, value in schema.items():
            value = self.map_subschemas(keyword, value, lambda each, _: each and _stub(each))
            if keyword in ("type", "required"):
                value = _names(value)
            elif keyword in _HOLDS_MAP | {"dependentRequired"} and isinstance(value, dict):
                is_checked = keyword in self.keywords and keyword in _HOLDS_MAP
                value = {k: _names(v) for k, v in value.items() if v != {} or not is_checked}
            elif keyword == "enum" and isinstance(value, list):
                value = value[:1]  # Draft 4's test for duplicates takes quadratic time.
            elif keyword in _FREE_TEXT and isinstance(value, str):
                continue  # Always valid, and without it most subschemas repeat an earlier check.
            own[keyword] = value
        return json.dumps(own, default=float)

    def check(self, own_keywords: str, location: str) -> None:
        first = next(self._meta_validator.iter_errors(json.loads(own_keywords)), None)
        if first is not None:
            error = best_match([first])
            raise InvalidSchema(
                f"The schema is not valid under draft {self.name}, at "
                f"{location}{pointer(*error.absolute_path)}: {shorten(error.message)}."
            )


def _stub(subschema: Any) -> Any:
    return {} if isinstance(subschema, dict) else subschema


def _names(value: Any) -> Any:
    """Cuts a list of names to its first non-string: `uniqueItems` is quadratic on mixed lists."""
    if isinstance(value, list):
        return [each for each in value if not isinstance(each, str)][:1] or value
    return value


_SINCE_2019 = ("then", "else", "minContains", "maxContains")
DEFAULT_DRAFT = Draft("7", jsonschema.Draft7Validator, "then", "else")
_BY_URI = {
    "draft-04": Draft("4", jsonschema.Draft4Validator, "exclusiveMinimum", "exclusiveMaximum"),
    "draft-06": Draft("6", jsonschema.Draft6Validator),
    "draft-07": DEFAULT_DRAFT,
    "draft/2019-09": Draft("2019-09", jsonschema.Draft201909Validator, *_SINCE_2019),
    "draft/2020-12": Draft("2020-12", jsonschema.Draft202012Validator, *_SINCE_2019),
}


def draft_of(schema: dict[str, Any], default: Draft) -> Draft:
    """An unknown `$schema` gives the default, as in Confluent's registry."""
    uri = schema.get("$schema")
    if not isinstance(uri, str):
        return default
    name = uri.partition("://json-schema.org/")[2].removesuffix("#").removesuffix("/schema")
    if name in ("draft-00", "draft-01", "draft-02", "draft-03"):
        raise InvalidSchema(f"JSON Schema {name} is not supported: use draft 4 or later.")
    return _BY_URI.get(name, default)
