"""Parses and validates a seed file, or KAFKA_CREATE_TOPICS."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wirebroker.client.models import Encoding, NewRecord
from wirebroker.config import definitions
from wirebroker.config.values import SettingError, parse
from wirebroker.devtools.seed.documents import (
    Locator,
    Node,
    error_at,
    parse_json_line,
    read_document,
)
from wirebroker.devtools.seed.record_format import (
    encode_base64_or_json,
    parse_bytes,
    record_from_node,
)
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import INTERNAL_TOPICS, check_topic_name

if TYPE_CHECKING:
    from wirebroker.schema_registry.models import Definition

_MAX_SEED_MIB, _MAX_RECORDS_FILE_MIB = 1, 100
_SOURCES = ("records", "records_from", "values_from")
_TOPIC_KEYS = (
    *("partitions", "replication_factor", "settings", *_SOURCES, "key_field"),
    *Encoding._fields,
)
_SCHEMA_KEYS = ("file", "type", "references", "compatibility")
_UNDER_VALUE = 'Put the data itself under "value"'
_USE_VALUES_FROM = "If each line is itself a value, use values_from"
_PARTITIONS, _REPLICAS, _VERSIONS = range(1, 2**31), range(1, 2**15), range(1, 2**31)


class SeedRecord(NamedTuple):
    record: NewRecord
    where: Locator


class SeedTopic(NamedTuple):
    name: str
    partitions: int  # -1, here and for the replicas, is the broker's default.
    replication_factor: int
    configs: dict[str, str]
    records: list[SeedRecord]
    where: Locator
    encoding: Encoding = Encoding()


class SeedSchema(NamedTuple):
    subject: str
    definition: "Definition"
    compatibility: str | None
    where: Locator


class Seed(NamedTuple):
    settings: dict[str, str]  # The brokers' own, which they need before they start.
    topics: list[SeedTopic]
    schemas: Sequence[SeedSchema] = ()

    @property
    def needs_registry(self) -> bool:
        return bool(self.schemas) or any(each.encoding != Encoding() for each in self.topics)


def read_seed(path: str | os.PathLike[str]) -> Seed:
    """Raises `SettingError`, naming the file and the line."""
    path = Path(path)
    parts = _parser_for(path)(read_document(path, _MAX_SEED_MIB), path).entries(
        "a seed", ("settings", "schemas", "topics")
    )
    if not parts:
        raise SettingError(f"{path} is empty: a seed has topics, settings or both.")
    topics = parts["topics"].entries("topics") if "topics" in parts else {}
    subjects = parts["schemas"].entries("schemas") if "schemas" in parts else {}
    return Seed(
        _settings(parts.get("settings"), definitions.BROKER, "broker"),
        [_topic(name, node, path.parent, subjects) for name, node in topics.items()],
        [each for name, node in subjects.items() for each in _schemas(name, node, path.parent)],
    )


def _parser_for(path: Path) -> Callable[[str, Path], Node]:
    if path.suffix.lower() == ".toml":
        from wirebroker.devtools.seed.toml_documents import parse_toml

        return parse_toml
    if path.suffix.lower() in (".yaml", ".yml"):
        from wirebroker.devtools.seed.yaml_documents import parse_yaml

        return parse_yaml
    raise SettingError(f"{path} is not a seed: its name must end in .yaml, .yml or .toml.")


def _schemas(subject: str, node: Node, directory: Path) -> Iterator[SeedSchema]:
    """One version or a list of them, oldest first."""
    from wirebroker.schema_registry.schema_files import read_schema_file

    if not node.items():
        raise node.error(f"subject {subject!r} needs a schema file")
    for version in node.items():
        if isinstance(version.content, str):
            version = version._replace(content={"file": version})
        given = version.entries(f"subject {subject!r}", _SCHEMA_KEYS)
        if "file" not in given:
            raise version.error(f"subject {subject!r} needs a file")
        type, level = (given[k].text(k) if k in given else None for k in ("type", "compatibility"))
        named = given["references"].entries("references") if "references" in given else {}
        references = [(name, each.text("a reference")) for name, each in named.items()]
        path = directory / given["file"].text("file")
        try:
            definition = read_schema_file(path, type, references)
        except SettingError as error:
            raise version.error(str(error)) from None
        yield SeedSchema(subject, definition, level, version.where)


def _encoding(topic: str, given: Mapping[str, Node], subjects: Collection[str]) -> Encoding:
    """By default, under the seed's own subjects that are named for the topic."""

    def text(key: str, default: str | None = None) -> str | None:
        if key not in given:
            return default if default in subjects else None
        return None if given[key].content is None else given[key].text(key) or None

    version = given["version"].integer("version", _VERSIONS) if "version" in given else None
    subject, key_subject = text("subject", f"{topic}-value"), text("key_subject", f"{topic}-key")
    return Encoding(subject, key_subject, version, text("message"))


def _topic(name: str, node: Node, directory: Path, subjects: Collection[str] = ()) -> SeedTopic:
    _check_name(name, node)
    if isinstance(node.content, str):
        node = node._replace(content={"partitions": node})
    given = node.entries(f"topic {name!r}", _TOPIC_KEYS)
    if "key_field" in given and "values_from" not in given:
        raise given["key_field"].error("key_field goes with values_from")
    partitions, replicas = (
        given[key].integer(key, allowed) if key in given else -1
        for key, allowed in (("partitions", _PARTITIONS), ("replication_factor", _REPLICAS))
    )
    settings = _settings(given.get("settings"), definitions.TOPIC, "topic")
    records = list(_records(given, directory))
    for record, where in records:
        if record.partition is not None and record.partition >= max(partitions, 1):
            problem = f"partition {record.partition} needs the topic's partitions to be at least"
            raise error_at(where(), f"{problem} {record.partition + 1}")
    encoding = _encoding(name, given, subjects)
    return SeedTopic(name, partitions, replicas, settings, records, node.where, encoding)


def _check_name(name: str, node: Node) -> None:
    try:
        check_topic_name(name)
    except ApiError as error:
        raise node.error(str(error.message)) from None
    if name in INTERNAL_TOPICS:
        raise node.error(f"{name} is the broker's own topic")


def _settings(
    node: Node | None, known: Mapping[str, definitions.ConfigDefinition], kind: str
) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in _flattened(node) if node else ():
        base = definitions.base_name(name) if kind == "broker" else name
        if (definition := known.get(base)) is None:
            hint = definitions.suggestion(name, known)
            raise value.error(f"there is no {kind} setting {name[:100]!r}.{hint}")
        if name in found:
            raise value.error(f"{name} is given twice")
        if value.content is None:
            raise value.error(f'{name} has no value; write "" for an empty one')
        found[name] = ",".join(each.text(name) for each in value.items())
        try:
            parse(definition, found[name])
        except SettingError as error:
            raise value.error(str(error)) from None
    return found


def _flattened(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """TOML reads an unquoted `retention.ms` as a table within a table."""
    for name, value in node.entries("settings").items():
        if isinstance(value.content, dict) and value.content:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _records(given: Mapping[str, Node], directory: Path) -> Iterator[SeedRecord]:
    if "records" in given and isinstance(given["records"].content, str):
        raise error_at(given["records"].where(), "records is a list; for a file, use records_from")
    for source in _SOURCES:
        for item in given[source].items() if source in given else ():
            if source == "records":
                is_bare = isinstance(item.content, str)
                record = (
                    NewRecord(item.text("a record").encode())
                    if is_bare
                    else record_from_node(item, _UNDER_VALUE)
                )
                yield SeedRecord(record, item.where)
                continue
            for line, node in _json_lines(item, source, directory):
                if source == "records_from":
                    yield SeedRecord(record_from_node(node, _USE_VALUES_FROM), node.where)
                else:
                    key = _key_in(node, given["key_field"]) if "key_field" in given else None
                    yield SeedRecord(NewRecord(line.encode(), key), node.where)


def _json_lines(named: Node, source: str, directory: Path) -> Iterator[tuple[str, Node]]:
    path = directory / named.text(source)
    try:
        text = read_document(path, _MAX_RECORDS_FILE_MIB)
    except SettingError as error:
        raise named.error(str(error)) from None
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield line.strip(" \t"), parse_json_line(line, path, number)


def _key_in(value: Node, key_field: Node) -> bytes | None:
    name = key_field.text("key_field")
    if not isinstance(value.content, dict) or name not in value.content:
        raise value.error(f"this value has no {name!r}, which is the key_field")
    try:
        return parse_bytes(value.content[name].to_python(), encode_base64_or_json)
    except ValueError as error:
        raise value.error(f"{name} {error}") from None


def parse_create_topics(text: str, separator: str = ",") -> Seed:
    """`name:partitions:replicas[:cleanup.policy]`, any number of times."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]  # A compose file's list form leaves its quotes in the value.
    topics: dict[str, SeedTopic] = {}
    for entry in re.split(f"[{re.escape(separator)}\n]", text):
        if entry.strip():
            topic = _listed_topic(entry.strip())
            if topic.name in topics:
                raise error_at(topic.where(), f"{topic.name} is given twice")
            topics[topic.name] = topic
    return Seed({}, list(topics.values()))


def _listed_topic(entry: str) -> SeedTopic:
    def where() -> str:
        return f"KAFKA_CREATE_TOPICS, at {entry[:300]!r}"

    name, *fields = (Node(each.strip(), where) for each in entry.split(":"))
    if len(fields) not in (2, 3):
        raise name.error("write name:partitions:replicas, or that and :cleanup.policy")
    given = {"partitions": fields[0], "replication_factor": fields[1]}
    if fields[2:] and fields[2].content:
        given["settings"] = Node({"cleanup.policy": fields[2]}, where)
    return _topic(name.text("a name"), Node(given, where), Path())
