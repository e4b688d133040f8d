import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import descriptor_pb2, struct_pb2, text_format, type_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from wirebroker.schema_registry.formats import child_process
from wirebroker.schema_registry.formats.protobuf import parse
from wirebroker.schema_registry.formats.schema import MAX_NESTING, InvalidSchema

P3 = 'syntax = "proto3"; '
OPTIONS = """
syntax = "proto2";
package opt;
import "google/protobuf/descriptor.proto";
message Tree { optional Tree child = 1; repeated string tags = 2; map<string, int32> sizes = 3; }
enum Level { LOW = 0; HIGH = 1; }
extend google.protobuf.FileOptions { optional Tree tree = 5000; repeated sint64 marks = 5001; }
extend google.protobuf.MessageOptions { optional Level level = 5000; }
extend google.protobuf.FieldOptions { optional double weight = 5000; optional bytes raw = 5001; }
extend google.protobuf.OneofOptions { optional bool strict = 5000; }
extend google.protobuf.EnumValueOptions { optional string title = 5000; }
extend google.protobuf.MethodOptions { optional float cost = 5000; }
extend google.protobuf.ExtensionRangeOptions { optional int32 owner = 5000; }
"""
REFERENCES = {"opt.proto": OPTIONS}
SAMPLES = {
    "proto2": r"""
        syntax = "proto2";
        package a.b;
        import public "opt.proto";
        option java_package = "x.\"y\"";
        option (opt.tree) = { child { tags: ["é", "}"] } sizes { key: "k" value: 1 } };
        option (opt.marks) = -2;
        option (opt.marks) = 1;
        message Z {
          option (opt.level) = HIGH;
          message First {}
          required string s = 9 [default = "a\n\0é\\", json_name = "S"];
          optional group Item = 2 [deprecated = true] { optional int32 n = 1 [default = -0x10]; }
          message Second {}
          extend Z { repeated group More = 101 {} }
          map<int32, First> by_id = 1;
          optional bytes b = 3 [default = "\xff\"", (opt.raw) = "\x00\xfe"];
          optional double d = 4 [default = -inf, (opt.weight) = 1e-300];
          oneof pick { option (opt.strict) = true; E e = 5 [default = TWO]; group G = 6 {} }
          repeated int32 ns = 7 [packed = true];
          extensions 100 to 199 [(opt.owner) = 3];
          extensions 1000 to max;
          reserved 20, 30 to 40;
          reserved "gone";
        }
        extend Z { optional group Outer = 100 {} optional int32 plain = 102; }
        message A {}
        enum E {
          option allow_alias = true;
          TWO = 2 [(opt.title) = "2"]; DUO = 2; MINUS = -1;
          reserved -9 to -5, 50 to max; reserved "OLD";
        }
        service S {
          option deprecated = true;
          rpc Put(stream Z) returns (A) { option (opt.cost) = 0.1; }
          rpc Get(A) returns (stream Z);
        }
    """,
    "proto3": """
        syntax = "proto3";
        import "google/protobuf/timestamp.proto";
        import "google/type/money.proto";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message M {
          optional int32 a_b = 1;
          map<string, google.type.Money> prices = 3;
          message Inner {}
          map<bool, Inner> flags = 2;
          oneof o { google.protobuf.Timestamp at = 4; string s = 5; }
          confluent.type.Decimal d = 6 [(confluent.field_meta) = { tags: "PII" }];
        }
    """,
    "a package that hides an option's": """
        syntax = "proto3"; package my.opt; import "opt.proto";
        message M { option (.opt.level) = LOW; }
    """,
    "options defined in the file": OPTIONS + "option (tree).child.tags = 'x';",
    "edition 2023": """
        edition = "2023";
        import "google/protobuf/cpp_features.proto";
        option features.field_presence = IMPLICIT;
        message M {
          int32 a = 1 [features.field_presence = LEGACY_REQUIRED];
          M m = 2 [features.message_encoding = DELIMITED];
          map<string, string> names = 3 [features.utf8_validation = NONE];
          string s = 4 [features.(pb.cpp).string_type = VIEW];
          reserved gone;
        }
    """,
    "edition 2024": """
        edition = "2024";
        import option "opt.proto";
        local message M { option (opt.level) = HIGH; export enum E { E_ZERO = 0; } }
    """,
}


def encoded(file):
    return base64.b64encode(file.SerializeToString()).decode()


def descriptor(text):
    return encoded(text_format.Parse(text, FileDescriptorProto()))


def decoded(schema):
    return FileDescriptorProto.FromString(base64.b64decode(schema.serialized))


@pytest.mark.parametrize("name", SAMPLES)
def test_printed_text_and_the_descriptor_compile_to_the_same_schema(name):
    schema = parse(SAMPLES[name], REFERENCES)
    as_descriptors = {"opt.proto": parse(OPTIONS, {}).serialized}

    for again in parse(schema.text, REFERENCES), parse(schema.serialized, as_descriptors):
        assert again.text == schema.text
        assert decoded(again) == decoded(schema)
    assert parse(schema.normalized_text, REFERENCES).text == schema.normalized_text


@pytest.mark.parametrize("module", [struct_pb2, type_pb2, descriptor_pb2])
def test_the_descriptor_of_generated_code_keeps_its_messages(module):
    schema = parse(base64.b64encode(module.DESCRIPTOR.serialized_pb).decode(), {})

    assert {
        message.name: [(field.name, field.number, field.type) for field in message.field]
        for message in decoded(schema).message_type
    } == {
        name: [(field.name, field.number, field.type) for field in message.fields]
        for name, message in module.DESCRIPTOR.message_types_by_name.items()
    }


def test_the_layout_of_the_text():
    text = P3 + "package p; /* Gone. */ message M{M next=1;oneof o{int32 n=2[deprecated=true];}}"

    assert parse(text, {}).text == (
        'syntax = "proto3";\npackage p;\n\nmessage M {\n  .p.M next = 1;\n'
        "  oneof o {\n    int32 n = 2 [deprecated = true];\n  }\n}\n"
    )


def test_a_map_as_the_java_serializer_writes_it_is_a_map():
    java = """message M {
      repeated .M.ByIdEntry by_id = 1;
      message First {}
      message ByIdEntry { option map_entry = true; int32 key = 1; string value = 2; }
    }"""
    usual = "message M { message First {} map<int32, string> by_id = 1; }"

    assert parse(P3 + java, {}).serialized == parse(P3 + usual, {}).serialized


def test_normalizing_ignores_order_without_meaning():
    one = """import "b"; import public "a"; enum F { F0 = 0; } enum E { Z = 0; B = 2; A = 1; }
      message M { map<int32, M> y = 2; message N {} map<bool, E> x = 1; reserved 9, 7; }"""
    other = """import public "a"; import "b"; enum E { Z = 0; A = 1; B = 2; } enum F { F0 = 0; }
      message M { reserved 7, 9; map<bool, E> x = 1; message N {} map<int32, M> y = 2; }"""
    one, other = (parse(P3 + text, {"a": P3, "b": P3}) for text in (one, other))

    assert one.text != other.text
    assert one.normalized_text == other.normalized_text == other.text


@pytest.mark.parametrize(
    ("template", "parts"),
    [("%s %s", ("message A {}", "message B {}")), ("enum E { %s %s }", ("A = 1;", "B = 2;"))],
)
def test_normalizing_keeps_message_indexes_and_enum_defaults(template, parts):
    one, other = parse(template % parts, {}), parse(template % parts[::-1], {})

    assert one.normalized_text != other.normalized_text


@pytest.mark.parametrize("name", ["../up.proto", "{}/a.proto", "C:\\a b.proto", "--help", 'é"\n'])
def test_a_reference_may_have_any_name_and_is_not_written_there(name, tmp_path):
    name = name.format(tmp_path)
    literal = "".join(f"\\{byte:03o}" for byte in name.encode())
    references = {"base": P3 + "message B {}", name: P3 + 'import public "base";'}

    schema = parse(P3 + f'import /**/ "" "{literal}"; message M {{ B b = 1; }}', references)

    assert decoded(schema).dependency == [name]
    assert parse(schema.text, references).text == schema.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("statement", ['import "%s";', "import/*\n*/public//\n'%s';"])
def test_an_import_never_reads_a_file(statement, tmp_path, monkeypatch):
    (tmp_path / "real.proto").write_text(P3)
    monkeypatch.chdir(tmp_path)

    for path in "real.proto", (tmp_path / "real.proto").as_posix(), "google/type/../api/http.proto":
        with pytest.raises(InvalidSchema, match="has no reference"):
            parse(P3 + statement % path, {})


def test_imports_and_braces_in_comments_and_strings_are_not_code():
    content = "import 'x'; " + "{" * 2 * MAX_NESTING

    schema = parse(f'// {content}\n/* {content} */ option go_package = "{content}";', {})

    assert decoded(schema).options.go_package == content


def nested_descriptor(depth):
    file = FileDescriptorProto()
    message = file.message_type.add(name="M")
    for _ in range(depth):
        message = message.nested_type.add(name="M")
    return encoded(file)


def with_unknown_option():
    file = FileDescriptorProto()
    file.options.MergeFromString(b"\xc0\xb8\x02\x01")
    return encoded(file)


FIELD = 'message_type { name: "M" field { name: "f" number: 1 %s } %s }'
ENTRY = """nested_type { name: "%s" options { map_entry: true }
  field { name: "key" number: 1 type: TYPE_BOOL }
  field { name: "value" number: 2 type: TYPE_BOOL } }"""
DEEP_OPTION = 'import "opt.proto"; option (opt.tree)'
BAD_INPUT = [
    (" ", "empty"),
    ("hello", "neither .proto text nor a base64"),
    ("abcd", "neither .proto text nor a base64"),
    (P3 + "\nmessage M { int32 a = ; }", r"schema:2:\d+: Expected field number"),
    (P3 + "message M { Nope a = 1; }", '"Nope" is not defined'),
    (P3 + 'import "broken";', r"broken:1:\d+: Expected"),
    (P3 + 'import "loop";', "loop -> loop"),
    (P3 + 'import "";', "import path is empty"),
    (P3 + 'import "\\xff";', "import path .* is not valid"),
    (P3 + '\nimport "a', "line 2 is not closed"),
    (P3 + "// \0", "NUL"),
    (P3 + "// \ud800", "not valid Unicode"),
    ('message M { reserved "a", "\\xff"; }', "(?i)utf-8"),
    ('edition = "2099";', "2099"),
    (P3 + "message M { option map_entry = true; }", "belongs to no field"),
    (descriptor('syntax: "editions" edition: EDITION_1_TEST_ONLY'), "EDITION_1_TEST_ONLY is not"),
    (descriptor('message_type { name: "A {} message B" }'), "invalid name"),
    (descriptor(FIELD % ("", "")), "f has no type"),
    (descriptor(FIELD % ("type: TYPE_BOOL oneof_index: 3", "")), "oneof that is not declared"),
    (descriptor(FIELD % ('type: TYPE_BOOL default_value: "true]; //"', "")), "invalid name"),
    (descriptor(FIELD % ('type: TYPE_GROUP type_name: ".X"', "")), "group f has no message"),
    (descriptor(FIELD % ('type_name: "FEntry"', ENTRY % "FEntry")), "must be repeated"),
    (descriptor(FIELD % ('label: LABEL_REPEATED type_name: "X"', ENTRY % "X")), "M.X cannot keep"),
    (with_unknown_option(), "FileOptions that no import defines"),
    ("message M {" * 10_000, f"more than {MAX_NESTING} levels"),
    (DEEP_OPTION + " = {" + "child <" * 10_000, f"more than {MAX_NESTING} levels"),
    (DEEP_OPTION + ".child" * 80 + ".tags = 'a';", f"more than {MAX_NESTING} levels"),
    (DEEP_OPTION + ".child" * 300 + ".tags = 'a';", "cannot be read|does not compile"),
    (nested_descriptor(MAX_NESTING + 1), f"more than {MAX_NESTING} levels"),
    (f"message {'M' * 1000} {{" * 3, "more than 2048 characters"),
    ("message M { reserved " + "1, " * 1999 + "1; }", "overlaps"),
    ("message M { reserved " + "1, " * 2000 + "1; }", "more than 2000 numbers"),
]


@pytest.mark.parametrize(("text", "cause"), BAD_INPUT, ids=[cause for _, cause in BAD_INPUT])
def test_bad_input_is_refused_with_its_cause(text, cause, capfd):
    with pytest.raises(InvalidSchema, match=cause):
        parse(text, REFERENCES | {"broken": "message {", "loop": 'import "loop";'})

    assert capfd.readouterr() == ("", "")


def test_a_damaged_descriptor_is_refused_or_prints_as_valid_text():
    text = """package p; enum E { A = 0; reserved 5; } message M {
      map<int32, E> m = 1; oneof o { group G = 2 {} bytes b = 3 [default = "x"]; } }"""
    data = base64.b64decode(parse(text, {}).serialized)
    chance = random.Random(1)
    outcomes = set()
    for _ in range(60):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            text = parse(base64.b64encode(damaged).decode(), {}).text
        except InvalidSchema:
            outcomes.add("refused")
        else:
            assert parse(text, {}).text == text
            outcomes.add("accepted")

    assert outcomes == {"refused", "accepted"}


def test_warnings_are_not_errors():
    references = {f"unused{number}": "" for number in range(30)}

    schema = parse("".join(f'import "{name}";' for name in references), references)

    assert decoded(schema).dependency == list(references)


def test_a_compilation_past_the_time_limit_is_stopped_and_the_next_one_works(monkeypatch):
    ranges = ", ".join(map(str, range(1, 2000)))  # protoc compares each pair.
    slow = "".join(f"message M{number} {{ reserved {ranges}; }}" for number in range(20))
    with monkeypatch.context() as patch:
        patch.setattr(child_process, "MAX_SECONDS", 0.001)
        with pytest.raises(InvalidSchema, match="seconds to compile"):
            parse(slow, {})

    assert "message M" in parse("message M {}", {}).text


def test_threads_get_their_own_results():
    names = [f"M{number}" for number in range(12)]

    with ThreadPoolExecutor(3) as pool:
        schemas = list(pool.map(lambda name: parse(f"message {name} {{}}", {}), names))

    assert [decoded(schema).message_type[0].name for schema in schemas] == names


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)

    with pytest.raises(InvalidSchema, match="grpcio-tools"):
        parse("message M {}", {})
