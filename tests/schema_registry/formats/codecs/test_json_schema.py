"""JSON payloads, checked against their schema."""

import json

import pytest

from tests.schema_registry.formats.codecs.samples import (
    decode,
)
from wirebroker.schema_registry.formats import child_process, json_schema
from wirebroker.schema_registry.formats.codec import InvalidData


def test_json_is_validated_with_its_references():
    schema = '{"$id": "http://shop.example/order", "properties": {"n": {"$ref": "count.json"}}}'
    codec = json_schema.parse(schema, {"count.json": '{"type": "integer"}'}).codec
    assert codec.encode('{"n": 1}', None) == b'{"n": 1}'
    with pytest.raises(InvalidData, match=r"At \$\.n: 'é' is not of type 'integer'"):
        codec.encode('{"n": "é"}', None)
    for payload in b"[" * 100_000, b"[" * 200 + b"]" * 200, b"NaN", b"1e999", b"\xff":
        with pytest.raises(InvalidData):
            decode(codec, payload)


DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
LETTERS = {"patternProperties": {r"^\p{L}$": {"type": "null"}}, "additionalProperties": False}


@pytest.mark.parametrize("draft", [{}, DRAFT_4, DRAFT_2020])
@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"multipleOf": 0.01}, ["19.99", "0.07", "3", "1e300"], ["0.071", "1e-999999999"]),
        ({"maximum": 1}, ["1.0"], ["1.000000000000000001"]),
        ({"enum": [0.1, 2]}, ["0.10", "2.0"], ["0.2"]),
        ({"type": "integer"}, ["1"], ["1.5", "true"]),
        ({"pattern": r"^\p{L}+\-$"}, ['"é-"', "1"], ['"1-"']),
        ({"pattern": r"(?<y>a)\k<y>"}, ['"baa"'], ['"a"']),
        ({"pattern": r"^\d+$"}, ['"12"'], ['"\\u0661"', '"12\\n"']),
        ({"pattern": r"^[\w-.]+$"}, ['"a-b.c"'], ['"é"']),
        (LETTERS, ['{"é": null}', "1"], ['{"é": 1}', '{"1": null}']),
    ],
)
def test_json_numbers_are_exact_and_patterns_are_ecma(draft, schema, valid, invalid):
    codec = json_schema.parse('{"$ref": "a"}', {"a": json.dumps(draft | schema)}).codec
    for each in valid:
        assert codec.encode(each, None) == each.encode()
    for each in invalid:
        with pytest.raises(InvalidData, match=r"^At \$(?!.*Decimal)"):
            codec.encode(each, None)


def test_a_whole_number_with_a_point_is_an_integer():
    assert json_schema.parse('{"type": "integer"}', {}).codec.encode("1.0", None) == b"1.0"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"propertyNames": {"pattern": "(?P<y>a)"}}, r"pattern '\(\?P<y>a\)' is not ECMA-262"),
        (DRAFT_2020 | LETTERS | {"unevaluatedProperties": False}, r"p\{L\}\$' is not supported"),
    ],
)
def test_a_pattern_that_cannot_be_run_is_named(schema, message):
    with pytest.raises(InvalidData, match=message):
        json_schema.parse(json.dumps(schema), {}).codec.encode('{"a": null}', None)


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(child_process, "MAX_SECONDS", 0.3)
    with pytest.raises(InvalidData, match="seconds to validate"):
        json_schema.parse('{"pattern": "^(a+)+$"}', {}).codec.encode(f'"{"a" * 60}b"', None)
