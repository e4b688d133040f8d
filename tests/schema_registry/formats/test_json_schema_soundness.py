"""Data that the old schema accepts is accepted by a new one that is called compatible.

Left out, because Confluent's rules are unsound there on purpose: `default` (which excuses a newly
required property), `format`, `connect.type`, and a `oneOf` whose branches overlap.
"""

import copy
import json
import random

import jsonschema
import pytest

from wirebroker.schema_registry.formats.json_schema import parse

NAMES = ["a", "b", "ab"]
SCALARS = [None, True, 0, 1, 2, 3, 1.5, "", "a", "ab", "bbb"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"


def random_keywords(rng, draft, depth):
    def sub():
        return random_schema(rng, draft, depth - 1)

    def member():
        return {"$ref": "#"} if rng.random() < 0.1 else sub()

    def some(values):
        return rng.sample(values, rng.randint(1, 2))

    def bound(*keywords):
        return lambda: {rng.choice(keywords): rng.randint(1, 3)}

    choices = [
        lambda: {"type": some(TYPES)},
        lambda: {"enum": some(SCALARS)},
        lambda: {"required": some(NAMES)},
        lambda: {"uniqueItems": rng.random() < 0.5, "pattern": rng.choice(["^a", "b"])},
        bound("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        bound("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    ]
    if depth > 0:
        choices += [
            lambda: {"properties": {name: member() for name in some(NAMES)}},
            lambda: {"properties": {rng.choice(NAMES): sub()}, "additionalProperties": sub()},
            lambda: {"patternProperties": {each: sub() for each in some(["^a", "b"])}},
            lambda: {rng.choice(["items", "contains", "additionalProperties"]): member()},
            lambda: {rng.choice(["not", "propertyNames"]): sub()},
            lambda: {rng.choice(["anyOf", "allOf"]): [sub(), sub()]},
            lambda: {"oneOf": [{"type": t, "allOf": [sub()]} for t in some(TYPES[3:])]},
            lambda: {"if": sub(), rng.choice(["then", "else"]): sub()},
        ]
    if depth > 0 and draft == DRAFT_7:
        choices += [
            lambda: {"items": [sub()], "additionalItems": sub()},
            lambda: {"dependencies": {"a": rng.choice([some(NAMES), sub()])}},
        ]
    elif depth > 0:
        choices += [
            lambda: {"prefixItems": [sub()]},
            lambda: {
                "contains": sub(),
                rng.choice(["minContains", "maxContains"]): rng.randrange(3),
            },
            lambda: {rng.choice(["unevaluatedProperties", "unevaluatedItems"]): sub()},
        ]
    return rng.choice(choices)()


def random_schema(rng, draft, depth):
    if rng.random() < 0.15:
        return rng.random() < 0.4
    return random_keywords(rng, draft, depth) | random_keywords(rng, draft, depth)


def changed(rng, draft, schema):
    schema = node = copy.deepcopy(schema)
    while rng.random() < 0.5:
        children = [*node.get("properties", {}).values(), *node.get("anyOf", [])]
        children += [node.get(each) for each in ("items", "not", "if", "contains", "then")]
        children = [each for each in children if isinstance(each, dict) and "$ref" not in each]
        node = rng.choice(children or [node])
    if node and rng.random() < 0.5:
        del node[rng.choice(list(node))]
    else:  # Prefers a new value for a keyword that is there.
        candidates = [random_keywords(rng, draft, 1) for _ in range(rng.choice([1, 10]))]
        node.update(max(candidates, key=lambda each: len(each.keys() & node.keys())))
    return schema


def random_value(rng, depth=2):
    kind = rng.randrange(3) if depth else 0
    if kind == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 2:
        names = rng.sample([*NAMES, "c"], rng.randrange(4))
        return {name: random_value(rng, depth - 1) for name in names}
    return rng.choice(SCALARS)


@pytest.mark.parametrize(("draft", "seed", "rounds"), [(DRAFT_7, 1, 100), (DRAFT_2020, 2, 40)])
def test_old_data_is_valid_after_a_compatible_change(draft, seed, rounds):
    rng = random.Random(seed)
    values = SCALARS + [random_value(rng) for _ in range(40)]
    validator = jsonschema.validators.validator_for({"$schema": draft})
    checked = refused = 0
    for _ in range(rounds):
        first = random_keywords(rng, draft, 2) | random_keywords(rng, draft, 1)
        pair = [{"$schema": draft} | each for each in (first, changed(rng, draft, first))]
        parsed = [parse(json.dumps(each), {}) for each in pair]
        valid = [list(map(validator(each).is_valid, values)) for each in pair]
        assert parsed[0].incompatibilities(parsed[0]) == [], pair[0]
        for old, new in (0, 1), (1, 0):
            if parsed[new].incompatibilities(parsed[old]):
                refused += 1
                continue
            checked += sum(valid[old])
            lost = [v for i, v in enumerate(values) if valid[old][i] and not valid[new][i]]
            assert not lost, (pair[old], pair[new])
    assert checked > 10 * rounds
    assert refused > rounds // 4
