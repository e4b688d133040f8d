"""Compatibility of the keywords that hold no subschema."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

from wirebroker.schema_registry.formats.json_schema.json_text import pointer, quote, shorten
from wirebroker.schema_registry.formats.json_schema.node import Node
from wirebroker.schema_registry.formats.json_schema.solver import Requirement

_ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_BOUNDS = {
    "integer": ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"),
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems", "minContains", "maxContains"),
    "object": ("minProperties", "maxProperties"),
}


def types_of(node: Node) -> frozenset[str]:
    types: frozenset[str] = node.keywords.get("type", _ALL_TYPES)
    return types | {"integer"} if "number" in types else types


def compare_types(writer: Node, reader: Node) -> Iterator[Requirement]:
    # Confluent exempts Kafka Connect's bytes, whose JSON type a fix to its converter changed.
    if writer.source.get("connect.type") == reader.source.get("connect.type") == "bytes":
        return
    if not types_of(writer) <= types_of(reader):
        read = " or ".join(sorted(reader.keywords["type"]))
        written = " or ".join(sorted(writer.keywords.get("type", ["any type"])))
        yield Requirement("/type", f"the reader takes {read}, but the writer allows {written}")


def compare_values(writer: Node, reader: Node) -> Iterator[Requirement]:
    written, read, types = writer.keywords, reader.keywords, types_of(writer)
    for keyword in "enum", "const":
        if keyword in read and keyword not in written:
            yield Requirement(f"/{keyword}", f"the reader has {keyword}, and the writer does not")
        elif keyword in read:
            lost = (text for key, text in written[keyword].items() if key not in read[keyword])
            if listed := ", ".join(map(shorten, islice(lost, 10))):
                yield Requirement(f"/{keyword}", f"the reader lacks the writer's {listed}")
    for type_name, keywords in _BOUNDS.items():
        for keyword in keywords if type_name in types else ():
            if keyword in read and not _bound_holds(keyword, writer, reader):
                yield _stricter(keyword, writer, reader)
    if "integer" in types and "multipleOf" in read:
        step = written.get("multipleOf")
        if step is None or Fraction(step) % Fraction(read["multipleOf"]):
            yield _stricter("multipleOf", writer, reader)
    if "string" in types and "pattern" in read and read["pattern"] != written.get("pattern"):
        yield _stricter("pattern", writer, reader)
    if "array" in types and read.get("uniqueItems") and not written.get("uniqueItems"):
        yield _stricter("uniqueItems", writer, reader)
    if "object" in types:
        yield from _compare_required(writer, reader)


def _bound_holds(keyword: str, writer: Node, reader: Node) -> bool:
    if keyword not in writer.keywords:
        return False
    written, read = writer.keywords[keyword], reader.keywords[keyword]
    return bool(read >= written if "max" in keyword.lower() else read <= written)


def _stricter(keyword: str, writer: Node, reader: Node) -> Requirement:
    written = quote(writer.keywords[keyword]) if keyword in writer.keywords else "none"
    read = quote(reader.keywords[keyword])
    return Requirement(f"/{keyword}", f"the reader has {read}, but the writer has {written}")


def _compare_required(writer: Node, reader: Node) -> Iterator[Requirement]:
    written = set(writer.keywords.get("required", ()))
    properties = reader.keywords.get("properties", {})
    for name in reader.keywords.get("required", ()):
        # Confluent assumes that the reader fills in a default, though validation does not.
        if name not in written and not (
            name in properties and "default" in properties[name].source
        ):
            problem = "the reader requires it and has no default, but the writer may omit it"
            yield Requirement(pointer("properties", name), problem)
    for name, needed in reader.keywords.get("dependentRequired", {}).items():
        known = set(writer.keywords.get("dependentRequired", {}).get(name, ()))
        if added := [each for each in needed if each not in known]:
            listed = ", ".join(map(quote, added[:10]))
            problem = f"with it the reader requires {listed}, and the writer does not"
            yield Requirement(pointer("dependencies", name), problem)
