"""Verdicts on changes to a JSON schema."""

import json

import pytest

from wirebroker.schema_registry.formats.json_schema import parse

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
NULL = {"type": "null"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
MODERN = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def problems(old, new):
    return parse(json.dumps(new), {}).incompatibilities(parse(json.dumps(old), {}))


def opened(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return opened(**properties) | {"additionalProperties": False}


def tree(value):
    return closed(value=value, children={"type": "array", "items": {"$ref": "#"}})


def prefixed(pattern, **properties):
    return closed(**properties) | {"patternProperties": {pattern: INTEGER}}


def extending(base):
    return MODERN | {"$ref": "#/$defs/b", "$defs": {"b": base}, "unevaluatedProperties": False}


# A schema, one that accepts more, and the path that the reverse change is refused at.
WIDENINGS = [
    (False, STRING, "#"),
    (STRING, True, "#/type"),
    (INTEGER, NUMBER, "#/type"),
    (STRING, {"type": ["string", "null"]}, "#/type"),
    ({"enum": [1]}, {"enum": [1.0, True]}, "#/enum"),
    (STRING | {"const": "a"}, STRING, "#/const"),
    ({"maxLength": 3}, {"maxLength": 4}, "#/maxLength"),
    ({"minLength": 1}, {}, "#/minLength"),
    ({"pattern": "^a"}, {}, "#/pattern"),
    ({"minimum": 1}, {"minimum": 0.5}, "#/minimum"),
    ({"exclusiveMaximum": 2**63}, {"exclusiveMaximum": 2**63 + 1}, "#/exclusiveMaximum"),
    (
        DRAFT_4 | {"maximum": 1, "exclusiveMaximum": True},
        DRAFT_4 | {"maximum": 1, "exclusiveMaximum": False},
        "#/exclusiveMaximum",
    ),
    ({"multipleOf": 0.3}, {"multipleOf": 0.1}, "#/multipleOf"),
    (closed(), closed(a=STRING), "#/properties/a"),
    (opened(a=STRING), opened(), "#/properties/a"),
    (closed(), opened(), "#/additionalProperties"),
    (opened(a=STRING) | {"required": ["a"]}, opened(a=STRING), "#/properties/a"),
    (opened(a=opened(b=INTEGER)), opened(a=opened(b=NUMBER)), "#/properties/a/properties/b/type"),
    (
        opened() | {"additionalProperties": INTEGER},
        opened(a=NUMBER) | {"additionalProperties": INTEGER},
        "#/properties/a/type",
    ),
    (closed(x1=INTEGER), prefixed("^x"), "#/patternProperties/^x"),
    ({"maxProperties": 1}, {"maxProperties": 2}, "#/maxProperties"),
    ({"propertyNames": {"maxLength": 1}}, {}, "#/propertyNames/maxLength"),
    ({"dependencies": {"a": ["b", "c"]}}, {"dependencies": {"a": ["b"]}}, "#/dependencies/a"),
    (
        {"dependencies": {"a": {"minProperties": 3}, "b": ["c"]}},
        MODERN
        | {"dependentSchemas": {"a": {"minProperties": 2}}, "dependentRequired": {"b": ["c"]}},
        "#/dependencies/a/minProperties",
    ),
    ({"items": INTEGER}, {"items": NUMBER}, "#/items/type"),
    ({"items": [STRING, STRING]}, {"items": [STRING]}, "#/items/1/type"),
    (
        {"items": [STRING], "additionalItems": False},
        MODERN | {"prefixItems": [STRING, NULL], "items": False},
        "#/items/1",
    ),
    ({"uniqueItems": True}, {"uniqueItems": False}, "#/uniqueItems"),
    ({"contains": INTEGER}, {"contains": NUMBER}, "#/contains/type"),
    (
        MODERN | {"contains": NULL, "minContains": 1},
        MODERN | {"contains": NULL, "minContains": 0},
        "#/minContains",
    ),
    (STRING, {"oneOf": [NULL, STRING]}, "#/oneOf/0/type"),
    ({"oneOf": [NULL, STRING]}, {"oneOf": [STRING, INTEGER, NULL]}, "#/oneOf/1/type"),
    ({"oneOf": [NULL, STRING]}, {"anyOf": [NULL, STRING]}, "#/oneOf"),
    ({"type": ["null", "integer"]}, {"anyOf": [NULL, NUMBER]}, "#/anyOf/1/type"),
    ({"allOf": [STRING, {"maxLength": 1}]}, STRING, "#/allOf/1/maxLength"),
    (
        {"anyOf": [NULL, closed(a=INTEGER)]},
        {"anyOf": [NULL, closed(a=NUMBER)]},
        "#/anyOf/1/properties/a/type",
    ),
    ({"not": NUMBER}, {"not": INTEGER}, "#/not"),
    ({"if": STRING, "else": INTEGER}, {"if": STRING, "else": NUMBER}, "#/else/type"),
    (tree(INTEGER), tree(NUMBER), "#/properties/value/type"),
    (
        MODERN | opened() | {"unevaluatedProperties": False},
        MODERN | opened(a=NULL) | {"unevaluatedProperties": False},
        "#/properties/a",
    ),
    (
        MODERN | {"$ref": "#/$defs/s", "$defs": {"s": STRING}, "maxLength": 1},
        STRING,
        "#/maxLength",
    ),
]


@pytest.mark.parametrize(("narrow", "wide", "path"), WIDENINGS)
def test_widening_is_compatible_and_narrowing_is_not(narrow, wide, path):
    assert problems(narrow, narrow) == problems(wide, wide) == problems(narrow, wide) == []
    assert path in [each.partition(": ")[0] for each in problems(wide, narrow)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (STRING, STRING | {"title": "t", "default": "", "format": "date", "x-owner": "me"}),
        (opened(), opened(a={"description": "anything"})),
        (closed(a=False), closed()),
        (prefixed("x"), prefixed("x", axe=NUMBER, other=STRING)),
        (prefixed("(?=x)", a=INTEGER), prefixed("(?=x)", a=NUMBER)),
        (STRING, {"$ref": "#/$defs/s", "$defs": {"s": STRING}, "maxLength": 1}),
        (extending(opened(a=NULL)), extending(opened(a=NULL | {"title": "t"}))),
        # Some old data fails these three, but Confluent's rules allow them on purpose.
        (closed(), closed(a=STRING | {"default": ""}) | {"required": ["a"]}),
        (INTEGER, {"oneOf": [INTEGER, NUMBER]}),
        (STRING | {"connect.type": "bytes"}, NUMBER | {"connect.type": "bytes"}),
    ],
)
def test_compatible(old, new):
    assert problems(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (opened(), opened(a=STRING), "#/properties/a: only the reader defines it"),
        (closed(a=STRING), closed(), "#/properties/a: only the writer defines it"),
        (closed(), closed(a=NULL) | {"required": ["a"]}, "#/properties/a: the reader requires it"),
        ({"enum": ["a", "b"]}, {"enum": ["a", "c"]}, '#/enum: the reader lacks the writer\'s "b"'),
        (
            {"pattern": "a"},
            {"pattern": "b"},
            '#/pattern: the reader has "b", but the writer has "a"',
        ),
        ({"if": STRING, "then": False}, {"if": NULL, "then": False}, "#/if: a change to if cannot"),
        (extending(opened(a=NULL)), extending(opened()), "#/unevaluatedProperties: a change"),
        (prefixed("(?=x)"), prefixed("(?=x)", a=NULL), '#/properties/a: patternProperties "(?=x)"'),
    ],
)
def test_incompatible(old, new, message):
    (found,) = problems(old, new)
    assert found.startswith(message)


def test_an_assumption_about_a_cycle_is_withdrawn_when_it_fails():
    def schema(leaf, *branches):
        definitions = {
            "a": closed(value=leaf, b={"$ref": "#/$defs/b"}),
            "b": closed(a={"$ref": "#/$defs/a"}),
        }
        excused = {"anyOf": [{"$ref": "#/$defs/a"}, *branches]}
        return closed(excused=excused, b={"$ref": "#/$defs/b"}) | {"$defs": definitions}

    (message,) = problems(schema(STRING), schema(NULL, opened()))
    assert message.startswith("#/properties/b/properties/a/properties/value/type:")
