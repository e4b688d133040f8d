"""Avro schemas, and their verdicts beside those of Apache Avro's Java library."""

import json
from pathlib import Path
from random import Random

import pytest

from compat_tests.harness.toolchains import QUICK_JVM, jars_of, require, run
from tests.schema_registry.api import record
from wirebroker.schema_registry.formats.avro import parse
from wirebroker.schema_registry.formats.schema import InvalidSchema

HERE = Path(__file__).parent
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "string", "bytes"]


def generate(shape, change):
    """Two schemas from one `shape` seed differ only where `change` departs from it."""
    names = iter(range(1000))

    def pick(options):
        usual = shape.choice(options)
        return change.choice(options) if change.random() < 0.06 else usual

    def named(kind):
        name = f"T{next(names)}"
        spellings = [{"name": name}] * 4 + [{"name": f"{name}x", "aliases": [name]}]
        spellings += [{"name": f"{name}y"}, {"name": name, "namespace": "other"}]
        return {"type": kind, **pick(spellings)}

    def field(name, depth):
        own = {"type": type_at(depth + 1)}
        chosen = pick([own, own, {"type": ["null", "long"], "default": None}])
        spelling = pick([{"name": name}, {"name": f"{name}x", "aliases": [name]}, None])
        return spelling and chosen | spelling

    def type_at(depth, in_union=False):
        kinds = ["primitive", "enum", "fixed"]
        kinds += (
            ["record", "record", "array", "map"] + ["union"] * (not in_union) if depth < 3 else []
        )
        match shape.choice(kinds):
            case "record":
                return named("record") | {
                    "fields": list(filter(None, (field(n, depth) for n in "abc")))
                }
            case "array":
                return {"type": "array", "items": type_at(depth + 1)}
            case "map":
                return {"type": "map", "values": type_at(depth + 1)}
            case "union":
                branches = [type_at(depth + 1, in_union=True), pick(PRIMITIVES), pick(PRIMITIVES)]
                distinct = list({json.dumps(each): each for each in branches}.values())
                return pick([distinct, distinct[:1], distinct[0]])
            case "enum":
                symbols = {"symbols": pick([["A"], ["A", "B"], ["A", "C"]])}
                return named("enum") | symbols | pick([{}, {"default": "A"}])
            case "fixed":
                return named("fixed") | {"size": pick([1, 2])}
        return pick(PRIMITIVES)

    return json.dumps(type_at(0))


def java_verdicts(pairs):
    classpath = jars_of("avro", HERE / "avro-pom.xml") / "*"
    java = [require("java"), *QUICK_JVM, "-cp", classpath, HERE / "AvroVerdicts.java"]
    return run(java, stdin="".join(f"{r}\n{w}\n" for r, w in pairs)).stdout.split()


@pytest.mark.slow
def test_verdicts_are_those_of_the_java_library():
    pairs = [
        [generate(Random(seed), Random(f"{seed} {side}")) for side in "rw"] for seed in range(1500)
    ]
    expected = java_verdicts(pairs)
    for (reader, writer), verdict in zip(pairs, expected, strict=True):
        problems = parse(reader, {}).incompatibilities(parse(writer, {}))
        assert (verdict == "COMPATIBLE") == (not problems), (reader, writer, problems)
    assert min(map(expected.count, ("COMPATIBLE", "INCOMPATIBLE"))) > 200


def test_a_message_gives_the_path_through_recursive_types():
    def tree(leaf):
        children = {"name": "children", "type": {"type": "array", "items": "Order"}}
        inner = json.loads(record({"name": "n", "type": leaf}, name="Inner"))
        return parse(record(children, {"name": "inner", "type": ["null", inner]}), {})

    assert tree("long").incompatibilities(tree("int")) == []
    assert tree("int").incompatibilities(tree("long")) == [
        "the field 'inner.n' is read as int, and was written as long."
    ]


SUIT = {"name": "a", "type": {"type": "enum", "name": "Suit", "symbols": ["A"]}}
# As Java's library takes each, and as it is stored.
SPELLINGS = [
    ('/* "Licence" */ {"type": /**/ "int", "doc": "//a/*"}', '{"type":"int","doc":"//a/*"}'),
    *(
        (record(SUIT, {"name": "b", "type": given}), record(SUIT, {"name": "b", "type": stored}))
        for given, stored in [
            ({"type": "Suit"}, "Suit"),
            (["null", {"type": "Suit", "doc": "d"}], ["null", "Suit"]),
            ({"type": "map", "values": {"type": "Suit"}}, {"type": "map", "values": "Suit"}),
        ]
    ),
    *(
        (record({"name": "a", "type": "double", "default": text}),) * 2
        for text in ("NaN", "Infinity", "-Infinity", "1.5")
    ),
]


@pytest.mark.parametrize(("given", "stored"), SPELLINGS)
def test_javas_spellings_are_taken(given, stored):
    schema = parse(given, {})
    schema.check_strictly()
    assert json.loads(schema.text) == json.loads(stored)


@pytest.mark.slow
def test_java_takes_those_spellings():
    assert java_verdicts(SPELLINGS) == ["COMPATIBLE"] * len(SPELLINGS)


def test_a_schema_may_be_only_a_reference():
    schema = parse('{"type": "Order"}', {"Order": record("a")})
    assert (schema.text, schema.codec.encode('{"a": 1}', None)) == ('"Order"', b"\2")


@pytest.mark.parametrize("type", [{"doc": "d"}, {"logicalType": "date"}])
def test_a_message_quotes_the_type_as_it_was_given(type):
    with pytest.raises(InvalidSchema) as refusal:
        parse(record({"name": "a", "type": {"type": "array", "items": type}}), {})
    assert str(refusal.value) == f'No "type" property: {type}.'


def test_the_text_keeps_all_but_the_layout():
    given = '{ "size": 2, "logicalType": "own", "name": "F", "type": "fixed" }'
    assert parse(given, {}).text == '{"type":"fixed","name":"F","size":2,"logicalType":"own"}'
    assert parse('{"type": "string"}', {}).text == '"string"'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("/* a\n b */ {,", "line 2 column 8"),
        ('"int" /* a', "not JSON"),
        (record({"name": "a", "type": "double", "default": "many"}), "default of field"),
        ('"Absent"', "Absent"),
        ("[" * 100 + "]" * 100, "nests more than"),
        ("[" * 100_000, "nests more than"),
        (record({"name": "a", "type": "int", "default": "1"}), "default of field 'Order.a'"),
        (record("a", "a"), "already in use"),
        (record("a-b"), "not a legal name"),
        ('{"type": "enum", "name": "E", "symbols": "AB"}', "symbols"),
        ('{"type": "double", "x": 1e999}', "not finite"),
        (record(7), "wrong kind of value"),
        ('{"type": "record", "name": "R"}', "fields"),
    ],
    ids=lambda each: each[:30],
)
def test_an_invalid_schema_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidSchema, match=f"(?i){cause}"):
        parse(text, {}).check_strictly()


def test_a_wide_union_is_within_the_limit():
    def union(width):
        return parse(json.dumps([json.loads(record("a", name=f"R{n}")) for n in range(width)]), {})

    assert union(1001).incompatibilities(union(1000)) == []
