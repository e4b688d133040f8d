import base64
import functools
import random

import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet

from wirebroker.schema_registry.formats.protobuf import compatibility, parse
from wirebroker.schema_registry.formats.schema import InvalidSchema

P2, P3, E23 = 'syntax = "proto2";', 'syntax = "proto3";', 'edition = "2023";'
TYPES = "message A { oneof o { int32 n = 1; } } message B {} enum E { ZERO = 0; }"


@functools.cache
def schema_of(syntax, body):
    return parse(f"{syntax} package p; message M {{ {body} }} {TYPES}", {})


def codes(reader, writer):
    return [problem.partition(":")[0] for problem in reader.incompatibilities(writer)]


# The syntax, the writer's message, the reader's, and the verdict. The field at fault is `f`.
VERDICTS = [
    (P3, "", "int32 f = 1;", None),
    (P3, "int32 f = 1;", "", None),
    (P3, "int32 f = 1;", "uint64 renamed = 1;", None),
    (P3, "int32 f = 1;", "E f = 1;", None),
    (P3, "int32 f = 1;", "optional int32 f = 1;", None),
    (P3, "int32 f = 1;", "repeated int32 f = 1;", None),
    (P3, "optional int32 f = 1;", "", None),
    (P3, "optional string f = 1;", "repeated bytes f = 1;", None),
    (P3, "fixed32 f = 1;", "sfixed32 f = 1;", None),
    (P3, "int32 f = 1;", "sint32 f = 1;", "FIELD_SCALAR_KIND_CHANGED"),
    (P3, "fixed32 f = 1;", "float f = 1;", "FIELD_SCALAR_KIND_CHANGED"),
    (P3, "optional int32 f = 1;", "repeated int32 f = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
    (P3, "A f = 1;", "bytes f = 1;", "FIELD_KIND_CHANGED"),
    (P3, "A f = 1;", "B f = 1;", "FIELD_NAMED_TYPE_CHANGED"),
    (P3, "A f = 1;", "repeated A f = 1;", None),
    (P3, "map<int32, A> f = 1;", "", None),
    (P3, "map<int32, A> f = 1;", "map<int64, A> renamed = 1;", None),
    (P3, "map<int32, A> f = 1;", "map<string, A> f = 1;", "FIELD_SCALAR_KIND_CHANGED"),
    (P3, "map<int32, A> f = 1;", "map<int32, B> f = 1;", "FIELD_NAMED_TYPE_CHANGED"),
    (P3, "map<int32, A> f = 1;", "repeated A f = 1;", "FIELD_KIND_CHANGED"),
    (P3, "message f {}", "", "MESSAGE_REMOVED"),
    (P3, "enum F { X = 0; }", "", None),
    (P3, "message X {} message Y {}", "message Y {} message X {}", None),
    (P3, "message N { A f = 1; }", "message N { E f = 1; }", "FIELD_KIND_CHANGED"),
    (P3, "A f = 1;", "oneof o { A f = 1; A g = 2; }", None),
    (P3, "oneof o { A f = 1; A g = 2; }", "A f = 1; A g = 2;", None),
    (P3, "oneof o { A f = 1; A g = 2; }", "oneof renamed { A f = 1; A g = 2; }", None),
    (P3, "oneof o { A f = 1; A g = 2; }", "", None),
    (P3, "oneof o { A f = 1; A g = 2; }", "oneof o { A g = 2; }", "ONEOF_FIELD_REMOVED"),
    (P3, "oneof o { A f = 1; A g = 2; }", "A g = 2;", "ONEOF_FIELD_REMOVED"),
    (P3, "A f = 1; A g = 2;", "oneof o { A f = 1; A g = 2; }", "MULTIPLE_FIELDS_MOVED_TO_ONEOF"),
    (
        P3,
        "A f = 1; oneof o { A g = 2; }",
        "oneof o { A f = 1; A g = 2; }",
        "FIELD_MOVED_TO_EXISTING_ONEOF",
    ),
    (P2, "", "required A f = 1;", "REQUIRED_FIELD_ADDED"),
    (P2, "required A f = 1;", "", "REQUIRED_FIELD_REMOVED"),
    (P2, "required bool f = 1;", "optional bool f = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
    (P2, "optional group F = 1 {}", "message F {} optional F f = 1;", "FIELD_KIND_CHANGED"),
    (E23, "", "A f = 1 [features.field_presence = LEGACY_REQUIRED];", "REQUIRED_FIELD_ADDED"),
    (E23, "A f = 1;", "A f = 1 [features.message_encoding = DELIMITED];", "FIELD_KIND_CHANGED"),
]


@pytest.mark.parametrize(("syntax", "old", "new", "code"), VERDICTS)
def test_verdicts(syntax, old, new, code):
    reader, writer = schema_of(syntax, new), schema_of(syntax, old)

    assert codes(reader, writer) == ([code] if code else [])
    for problem in reader.incompatibilities(writer):
        assert "p.M." in problem
        assert ".f" in problem or ": f, g" in problem


def test_a_changed_package_is_the_only_problem():
    old, new = (parse(f"{P3} package {name}; message M {{ M m = 1; }}", {}) for name in "ab")

    assert codes(new, old) == ["PACKAGE_CHANGED"]


def test_an_imported_message_is_compared_if_a_field_has_it():
    text = P3 + 'import "r"; message M { Used used = 1; }'
    imported = P3 + "message Used { Used next = 1; %s n = 2; } message Unused { %s n = 1; }"
    old, new = (parse(text, {"r": imported % (kind, kind)}) for kind in ("bool", "string"))

    assert new.incompatibilities(old) == [
        "FIELD_SCALAR_KIND_CHANGED: The field Used.n (number 2) is string in the reader's schema "
        "and bool in the writer's."
    ]


def test_a_message_that_moves_to_an_import_is_removed():
    old = parse(P3 + "message A {}", {})
    new = parse(P3 + 'import "r";', {"r": P3 + "message A {}"})

    assert codes(new, old) == ["MESSAGE_REMOVED"]


def test_each_pair_of_messages_is_compared_once_and_the_work_is_limited(monkeypatch):
    chain = "".join(f"message M{n} {{ M{n + 1} a = 1; M{n + 1} b = 2; }}" for n in range(1200))
    schema = parse(P3 + chain + "message M1200 {}", {})

    assert schema.incompatibilities(schema) == []
    monkeypatch.setattr(compatibility, "MAX_COMPARISONS", 3000)
    with pytest.raises(InvalidSchema, match="more than 3000 comparisons"):
        schema.incompatibilities(schema)


# Small values, so that each type of an encoding reads the same one. Confluent lets bytes become a
# string, so the bytes are UTF-8.
VALUES = dict.fromkeys(["int32", "uint64", "sint32", "sint64", "fixed32", "sfixed32", "fixed64"], 1)
VALUES |= {"bool": True, "float": 1.5, "double": 1.5, "string": "\x7f", "bytes": b"\x7f"}
VALUES |= {"A": {"n": 1}, "B": {}}


def random_field(chance):
    return chance.choice(list(VALUES)), chance.choice([None, None, "x", "y"])


def schema_with(fields):
    body = ""
    for oneof in None, "x", "y":
        members = [f"{kind} f{n} = {n};" for n, (kind, place) in fields.items() if place == oneof]
        if oneof is None:
            body += "".join(f"optional {member}" for member in members)
        elif members:
            body += f"oneof {oneof} {{ {''.join(members)} }}"
    return schema_of(P3, body)


def message_class(schema):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(base64.b64decode(schema.serialized))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("p.M"))


def test_data_reads_after_a_change_that_is_called_compatible():
    chance = random.Random(17)
    compatible = incompatible = 0
    for _ in range(20):
        old = {number: random_field(chance) for number in range(1, 5)}
        writer = schema_with(old)
        for _ in range(6):
            new = {number: field for number, field in old.items() if chance.random() < 0.9}
            number, (kind, place) = chance.randint(1, 5), random_field(chance)
            old_kind, old_place = old.get(number, (kind, place))
            new[number] = chance.choice([(kind, old_place), (old_kind, place)])
            reader = schema_with(new)
            if reader.incompatibilities(writer):
                incompatible += 1
                continue
            compatible += 1
            writer_class, reader_class = message_class(writer), message_class(reader)
            for _ in range(5):
                numbers = chance.sample(list(old), chance.randint(2, 4))
                written = writer_class(**{f"f{n}": VALUES[old[n][0]] for n in numbers})
                read = reader_class.FromString(written.SerializeToString())
                sent = {field.number for field, _ in written.ListFields()}
                assert {field.field_number for field in UnknownFieldSet(read)} == sent - set(new)
                for n in sent & set(new):
                    expected = reader_class(**{f"f{n}": VALUES[new[n][0]]})
                    assert read.HasField(f"f{n}"), (old, new)
                    assert getattr(read, f"f{n}") == getattr(expected, f"f{n}"), (old, new)

    assert compatible > 30
    assert incompatible > 30
