"""JSON Schema, drafts 4 to 2020-12."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from wirebroker.schema_registry.formats.json_schema import json_text
from wirebroker.schema_registry.formats.json_schema.codec import JsonCodec
from wirebroker.schema_registry.formats.json_schema.linker import link
from wirebroker.schema_registry.formats.json_schema.node import Node
from wirebroker.schema_registry.formats.json_schema.rules import Rules
from wirebroker.schema_registry.formats.json_schema.solver import Budget, Pair, unmet
from wirebroker.schema_registry.formats.schema import MAX_COMPARISONS

__all__ = ["JsonSchema", "parse"]


@dataclass(frozen=True)
class JsonSchema:
    text: str
    normalized_text: str
    root: Node = field(repr=False)
    codec: JsonCodec = field(repr=False)

    def incompatibilities(self, writer: Self) -> list[str]:
        budget = Budget(MAX_COMPARISONS)
        return unmet(Pair(Rules(budget).accepts, writer.root, self.root), budget)


def parse(text: str, references: Mapping[str, str]) -> JsonSchema:
    document = json_text.load(text, "The schema")
    referenced = {
        name: json_text.load(each, f"The reference {json_text.quote(name)}")
        for name, each in references.items()
    }
    root = link(document, referenced)
    compact, normalized = json_text.dump(document), json_text.dump(document, sort_keys=True)
    title = document.get("title") if isinstance(document, dict) else None
    return JsonSchema(compact, normalized, root, JsonCodec(compact, references, title))
