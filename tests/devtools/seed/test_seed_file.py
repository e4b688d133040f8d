"""Seed files, as people write and save them."""

import codecs

import pytest

from wirebroker.client.models import NewRecord
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed import parse_create_topics, read_seed

YAML = """\
settings:
  auto.create.topics.enable: false
topics:
  orders:
    partitions: 3
    replication_factor: 1
    settings: {cleanup.policy: [compact, delete], retention.ms: -1}
    records:
      - {key: zoé, value: {total: 1.10, paid: true}, headers: {via: seed}, partition: 2}
      - {key: 7, value: {base64: /w==}, timestamp: 2030-01-01T01:00:00+01:00}
    records_from: mes données.jsonl
    values_from: [people.jsonl]
    key_field: id
  audit.v1: 2
  notes:
"""
TOML = """\
[settings]
auto.create.topics.enable = false
[topics]
"audit.v1" = 2
notes = {}
[topics.orders]
partitions = 3
replication_factor = 1
settings = {cleanup.policy = ["compact", "delete"], "retention.ms" = -1}
records = [
  {key = "zoé", value = {total = 1.10, paid = true}, headers = {via = "seed"}, partition = 2},
  {key = 7, value = {base64 = "/w=="}, timestamp = 2030-01-01T01:00:00+01:00},
]
records_from = "mes données.jsonl"
values_from = ["people.jsonl"]
key_field = "id"
"""
BESIDE = {
    "mes données.jsonl": '{"key": "a\u2028é", "value": null, "headers": [["h", null]]}\n\n',
    "people.jsonl": '{"id": 1, "name": "Zoé"}',
}
RECORDS = [
    NewRecord(b'{"total":1.10,"paid":true}', "zoé".encode(), (("via", b"seed"),), 2),
    NewRecord(b"\xff", b"7", timestamp=1_893_456_000_000),
    NewRecord(None, "a\u2028é".encode(), (("h", None),)),
    NewRecord('{"id": 1, "name": "Zoé"}'.encode(), b"1"),
]
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "spaces": lambda text: text.replace("\n", "  \n\n").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(name, text, beside=(), save=str.encode):
        for each, content in {name: text, **dict(beside)}.items():
            (tmp_path / each).write_bytes(save(content))
        return read_seed(tmp_path / name)

    return read


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("name", "text"), [("s.yaml", YAML), ("s.TOML", TOML)], ids=["y", "t"])
def test_both_formats_give_the_same_seed_however_they_are_saved(read, name, text, saved):
    seed = read(name, text, BESIDE, SAVED[saved])

    topics = {each.name: each for each in seed.topics}
    assert seed.settings == {"auto.create.topics.enable": "false"}
    assert {name: each[1:4] for name, each in topics.items()} == {
        "orders": (3, 1, {"cleanup.policy": "compact,delete", "retention.ms": "-1"}),
        "audit.v1": (2, -1, {}),
        "notes": (-1, -1, {}),
    }
    assert [each.record for each in topics["orders"].records] == RECORDS


@pytest.mark.parametrize(
    ("written", "in_json"),
    [
        ("no", '"no"'),
        ("007", '"007"'),
        ("1e3", "1e3"),
        ("1_000", '"1_000"'),
        ("0x1F", '"0x1F"'),
        ("2030-01-01", '"2030-01-01"'),
        ("1.10", "1.10"),
        ("True", "true"),
    ],
)
def test_yaml_reinterprets_nothing(read, written, in_json):
    text = f"""
    settings: {{broker.rack: {written}}}
    topics:
      {written}:
        records: [{written}, {{key: {written}, value: [{written}, "{written}"]}}]
    """
    seed = read("s.yml", text)

    [topic], raw = seed.topics, written.encode()
    assert (topic.name, seed.settings) == (written, {"broker.rack": written})
    nested = f'[{in_json},"{written}"]'.encode()
    assert [each.record for each in topic.records] == [NewRecord(raw), NewRecord(nested, raw)]


@pytest.mark.parametrize("name", ["s.yaml", "s.toml"])
def test_an_empty_seed_is_refused(read, name):
    with pytest.raises(SettingError, match="is empty"):
        read(name, "# Nothing yet.\n")


def test_yaml_anchors_and_merges_work(read):
    text = "topics:\n  a: &usual {partitions: 4, replication_factor: 1}\n"
    seed = read("s.yml", text + "  b: {<<: *usual, partitions: 2}")
    assert [each[:3] for each in seed.topics] == [("a", 4, 1), ("b", 2, 1)]


IN_A = "topics:\n  a:\n    "


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("s.yml", "topic: {}", "line 1: a seed has an unknown key 'topic'. Did you mean topics?"),
        ("s.yml", IN_A + "partition: 1", "line 3: .*Did you mean partitions"),
        ("s.yml", IN_A + "partitions: 1e3", "line 3: partitions must be a whole number"),
        ("s.yml", IN_A + "partitions: 0", "line 3: partitions must be a whole number from 1"),
        ("s.yml", IN_A + "settings: {retention.sm: 1}", "line 3: .*Did you mean retention.ms"),
        ("s.yml", IN_A + "settings: {retention.ms: 1e3}", "line 3: Invalid value '1e3'"),
        ("s.yml", IN_A + "settings: {retention.ms: }", "line 3: retention.ms has no value"),
        ("s.yml", "settings:\n  delete.topic.enable: no", "line 2: .*use true or false"),
        ("s.yml", IN_A + "records: a.jsonl", "line 3: .*for a file, use records_from"),
        ("s.yml", IN_A + "records: [{vaule: 1}]", "line 3: .*Did you mean value"),
        ("s.yml", IN_A + "records: [{value: 1, partition: 1}]", "line 3: partition 1 needs"),
        ("s.yml", IN_A + "records: [{value: 1, timestamp: 2030-01-01}]", "line 3: .*its zone"),
        ("s.yml", IN_A + "records: [{value: {base64: é}}]", "line 3: value is not base64"),
        ("s.yml", IN_A + r'records: ["\ud83d"]', "line 3: .*half of a surrogate pair"),
        ("s.yml", IN_A + "records: [!!python/name:len x]", "line 3: the tag"),
        ("s.yml", IN_A + "records_from: absent.jsonl", "line 3: Cannot read .*absent.jsonl"),
        ("s.yml", IN_A + "key_field: id", "line 3: key_field goes with values_from"),
        ("s.yml", "topics:\n  a: 1\n  a: 2", "line 3: 'a' is given twice"),
        ("s.yml", "topics:\n  café: 1", "line 2: Topic name 'café' is invalid"),
        ("s.yml", "topics:\n  - a", "line 1: topics must be a mapping"),
        ("s.yml", "topics:\n\ta: 1", "line 2: this is not YAML"),
        ("s.yml", "topics: &again\n  a: *again", "line 1: it is nested more than 100 deep"),
        ("s.toml", "\n[topics.a]\n\npartitons = 1\n\n", "line 4: .*Did you mean partitions"),
        ("s.toml", "[topics.a]\nrecords = [\n'x',\n{key = 1},\n'y',\n]", 'line 4: .*"value"'),
        ("s.toml", "[[topics.a.records]]\nvalue = 1\n[[topics.a.records]]\nkey = 1", "line 4: "),
        (
            "s.toml",
            "[[topics.a.records]]\nvalue = 1\n[[topics.a.records]]",
            r"at topics.a.records\[1",
        ),
        (
            "s.yml",
            IN_A + "records: [{value: 1, headers: {h: {base64: é}}}]",
            "line 3: .*header 'h'",
        ),
        ("s.toml", "[topics]\n'é' = 1\n[topics.b]", "line 2: Topic name"),
        ("s.toml", "[topics.a]\npartitions = 007\n", "line 2: this is not TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, name, text, complaint):
    with pytest.raises(SettingError, match=f"{name}, {complaint}"):
        read(name, text)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"value": 1', "each line must be one JSON value"),
        (b"[", "each line .*starts an array"),
        (b"{", "each line .*several lines"),
        (b"// two", "each line .*comment"),
        (b'{"value": 1},', "each line .*trailing comma"),
        (b'[{"value": 1}]', "this is a list, not a record"),
        (b'{"value": 1, "partition": 0.5}', "partition must be a whole number"),
        (b'{"value": NaN}', "NaN is not JSON"),
        (b'{"value": 1, "value": 2}', "an object has the same key twice"),
        (b'{"id": 1}', 'a record must be a mapping with a "value".* use values_from'),
        (b'{"id": 1, "value": 2}', "a record has an unknown key 'id'.* use values_from"),
        (b'{"Value": 2}', "a record has an unknown key 'Value'. Did you mean value"),
        (b'{"value": "caf\xe9"}', "this is not UTF-8"),
        (b"[" * 5000, "it is nested more than 100 deep"),
    ],
    ids=range(14),
)
@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8], ids=["plain", "bom"])
def test_a_mistake_in_a_file_of_records_is_named_with_its_line(
    tmp_path, read, start, line, complaint
):
    (tmp_path / "r.jsonl").write_bytes(start + b'{"value": 0}\r\n\r\n' + line)
    with pytest.raises(SettingError, match=f"r.jsonl, line 3: {complaint}"):
        read("s.yml", IN_A + "records_from: r.jsonl")


@pytest.mark.parametrize("text", ["a:1:3,b:2:1:compact", ' "a:1:3:, \n b:2:1:compact," '])
def test_kafka_create_topics_is_read_as_its_image_reads_it(text):
    assert [each[:4] for each in parse_create_topics(text).topics] == [
        ("a", 1, 3, {}),
        ("b", 2, 1, {"cleanup.policy": "compact"}),
    ]


@pytest.mark.parametrize("entry", ["b", "b:1", "b:x:1", "b:1:1:tidy", "a:2:2", ":1:1"])
def test_a_bad_entry_of_kafka_create_topics_is_quoted(entry):
    with pytest.raises(SettingError, match=f"KAFKA_CREATE_TOPICS, at '{entry}'"):
        parse_create_topics(f"a:1:1,{entry}")
