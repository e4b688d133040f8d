"""Parsing JSON schemas: their text, references, bad input and limits."""

import json

import pytest

from wirebroker.schema_registry.formats import json_schema
from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def parse(schema, references=None):
    texts = {name: json.dumps(each) for name, each in (references or {}).items()}
    return json_schema.parse(schema if isinstance(schema, str) else json.dumps(schema), texts)


def test_text_is_compact_and_keeps_order_and_digits():
    schema = parse('{ "title": "\\u00e9",\n "maximum": 99999999999999999999.90, "enum": [2, 1] }')
    assert schema.text == '{"title":"é","maximum":99999999999999999999.90,"enum":[2,1]}'
    assert schema.normalized_text == '{"enum":[2,1],"maximum":99999999999999999999.90,"title":"é"}'


def test_normalized_text_sorts_nested_keys():
    schema = parse({"anyOf": [{"type": "null", "default": None}]})
    assert schema.normalized_text == '{"anyOf":[{"default":null,"type":"null"}]}'


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{", "not valid JSON"),
        ("/* Licence */ {}", "Remove any comment"),
        ("[]", "must be an object or a boolean"),
        ('{"maximum": NaN}', "NaN is not a JSON value"),
        ('{"multipleOf": 1e999999999}', "more than 1000 digits"),
        ('{"title": "\\ud800"}', "unpaired surrogate"),
        ({"properties": {"a/b": {"type": "text"}}}, "draft 7, at #/properties/a~1b/type"),
        ({"properties": {"a": 3}}, "at #/properties/a"),
        ({"properties": []}, "at #/properties"),
        ({"allOf": [{}, "x"]}, "at #/allOf/1"),
        ({"required": ["a", "a"]}, "at #/required"),
        ({"required": ["a", {}]}, "at #/required"),
        ({"dependencies": {"a": [1]}}, "at #/dependencies/a"),
        ({"exclusiveMinimum": True, "minimum": 0}, "at #/exclusiveMinimum"),
        ({**DRAFT_4, "exclusiveMinimum": 3, "minimum": 0}, "draft 4"),
        ({**DRAFT_4, "$ref": 3}, r"\$ref 3 at # does not resolve"),
        ({**DRAFT_2020, "items": [STRING]}, "draft 2020-12, at #/items"),
        ({**DRAFT_2020, "dependentRequired": {"a": {}}}, "at #/dependentRequired/a"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft-03 is not supported"),
        ({"$id": "root", "items": {"$id": "//["}}, "is no URI"),
        ({"$id": "a" * 1025}, "exceeds 1024 characters"),
        ({"items": {"$ref": "#/definitions/x"}}, '"#/definitions/x" at #/items does not resolve'),
        ({"definitions": {"unused": {"$ref": "#x"}}}, '"#x" at #/definitions/unused does not'),
        ({"$ref": "#/x/y", "x": [1]}, "does not resolve"),
        ({"$ref": "#/title", "title": "t"}, "does not refer to a schema"),
        ({"$ref": "#/x", "x": {"minimum": "1"}}, "at #/x/minimum"),
        ({"$ref": "#"}, "refers to itself"),
        ({"anyOf": [STRING, {"not": {"$ref": "#"}}]}, "refers to itself"),
        (
            {
                **DRAFT_2020,
                "$dynamicAnchor": "t",
                "items": {"$dynamicRef": "#t"},
                "$defs": {"other": {"$id": "other", "$dynamicAnchor": "t"}},
            },
            r"\$dynamicRef .* is not supported",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(schema, cause):
    with pytest.raises(InvalidSchema, match=cause):
        parse(schema)


def test_a_ref_does_not_read_a_file(tmp_path):
    path = tmp_path / "name.json"
    path.write_text("{}")
    with pytest.raises(InvalidSchema, match=r"name\.json.* does not resolve"):
        parse({"$ref": path.as_uri()})


def test_a_bad_reference_is_named():
    with pytest.raises(InvalidSchema, match=r"at a\.json#/type"):
        parse({"$ref": "a.json"}, {"a.json": {"type": 1}})


@pytest.mark.parametrize(
    ("schema", "references"),
    [
        ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": STRING}}, {}),
        ({"$ref": "#s", "definitions": {"a": {"$id": "#s", **STRING}}}, {}),
        ({**DRAFT_2020, "$ref": "#s", "$defs": {"a": {"$anchor": "s", **STRING}}}, {}),
        (
            {**DRAFT_2020, "$dynamicRef": "#s", "$defs": {"a": {"$dynamicAnchor": "s", **STRING}}},
            {},
        ),
        ({"$ref": "b"}, {"a": STRING, "b": {"$ref": "a"}}),
        ({"$ref": "a#/components/s"}, {"a": {"components": {"s": STRING}}}),
        ({"$id": "https://example.com/x/root", "allOf": [{"$ref": "a"}]}, {"a": STRING}),
        ({"$ref": "urn:a"}, {"a": {"$id": "urn:a", **STRING}}),
        ({"$ref": "dir/b"}, {"dir/a": STRING, "dir/b": {"$ref": "a"}}),
        (
            {"$id": "urn:same", "allOf": [{"$ref": "a"}], "$defs": {"t": INTEGER}},
            {"a": {"$id": "urn:same", "allOf": [{"$ref": "#/$defs/t"}], "$defs": {"t": STRING}}},
        ),
    ],
)
def test_a_ref_resolves(schema, references):
    reader = parse(schema, references)
    assert reader.incompatibilities(parse(STRING)) == []
    assert reader.incompatibilities(parse(INTEGER)) != []


@pytest.mark.parametrize("draft", [{}, DRAFT_2020])
def test_nesting_up_to_the_limit(draft):
    def nested(levels, leaf):
        for _ in range(levels - 1):
            leaf = {"items": leaf}
        return parse(draft | leaf)

    (message,) = nested(MAX_NESTING, STRING).incompatibilities(nested(MAX_NESTING, INTEGER))
    assert message.startswith("#" + "/items" * (MAX_NESTING - 1) + "/type:")
    with pytest.raises(InvalidSchema, match=f"more than {MAX_NESTING} levels"):
        nested(MAX_NESTING + 1, STRING)


def test_nesting_beyond_the_interpreters_stack():
    with pytest.raises(InvalidSchema, match=f"more than {MAX_NESTING} levels"):
        parse("[" * 100_000)


def chain(length, link, leaf):
    definitions = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return parse({"$ref": "#/$defs/0", "$defs": definitions | {str(length): leaf}})


def test_a_chain_of_refs_longer_than_the_interpreters_stack():
    old, new = (chain(1100, lambda ref: {"items": ref}, leaf) for leaf in (STRING, INTEGER))
    (message,) = new.incompatibilities(old)
    assert message.startswith("...")
    assert "/items/type: the reader takes integer" in message


def test_shared_definitions_are_compared_once():
    def link(ref):
        return {"properties": {"left": ref, "right": ref}}

    assert len(chain(50, link, STRING).incompatibilities(chain(50, link, INTEGER))) == 2


def test_the_limit_on_comparisons(monkeypatch):
    monkeypatch.setattr(json_schema, "MAX_COMPARISONS", 1000)

    def union(values):
        return parse({"oneOf": [{"const": each} for each in values]})

    assert union(reversed(range(101))).incompatibilities(union(range(100))) == []
    with pytest.raises(InvalidSchema, match="more than 1000 comparisons"):
        union(range(100, 200)).incompatibilities(union(range(100)))


def test_the_limit_on_subschemas(monkeypatch):
    monkeypatch.setattr(json_schema.linker, "MAX_SUBSCHEMAS", 10)
    parse({"allOf": [{}] * 9})
    with pytest.raises(InvalidSchema, match="more than 10 subschemas"):
        parse({"allOf": [{}] * 9}, {"a": {}})


def test_the_number_of_messages_is_limited():
    messages = parse({"required": [str(i) for i in range(150)]}).incompatibilities(parse({}))
    assert messages[100:] == ["Only the first 100 differences are listed."]


def test_a_pattern_that_would_backtrack_is_judged():
    old = {"patternProperties": {"^(a+)+$": STRING}, "additionalProperties": False}
    new = old | {"properties": {"a" * 80 + "!": INTEGER, "aa": INTEGER}}
    (message,) = parse(new).incompatibilities(parse(old))
    assert message.startswith("#/properties/aa/type:")
