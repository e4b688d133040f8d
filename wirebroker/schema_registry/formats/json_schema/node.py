"""A schema as it is compared: the same for every draft, with references resolved."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wirebroker.schema_registry.formats.json_schema.json_text import dump, equality_key

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
UNEVALUATED = {"unevaluatedProperties": "additionalProperties", "unevaluatedItems": "items"}
_COMBINATORS = (*REFERENCES, "allOf", "anyOf", "oneOf")


@dataclass(eq=False, repr=False)
class Node:
    """`keywords` has only those that constrain data, as 2020-12 spells them.

    Subschemas and the targets of references are nodes, so the graph can have cycles.
    """

    keywords: dict[str, Any] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)
    alias_of: "Node | None" = None  # Set if it only refers to or wraps another.

    @property
    def target(self) -> "Node":
        return self.alias_of or self

    def subschema(self, keyword: str) -> "Node":
        node: Node = self.keywords.get(keyword, ANYTHING)
        return node

    def applied_in_place(self) -> Iterator["Node"]:
        """The subschemas that apply to the same value as this one, not to a part of it."""
        for keyword in (*_COMBINATORS, "not", "if", "then", "else"):
            value = self.keywords.get(keyword, [])
            yield from value if isinstance(value, list) else [value]
        yield from self.keywords.get("dependentSchemas", {}).values()

    @cached_property
    def conjuncts(self) -> "Branches":
        """What must all hold. Empty for a lone union, and for a node with no combinator."""
        own = {k: v for k, v in self.keywords.items() if k not in _COMBINATORS}
        if len(own) == len(self.keywords) or self.union:
            return Branches([])
        own = {k: v for k, v in own.items() if k not in UNEVALUATED}
        parts = [("", Node(own, self.source))] if own else []
        parts += [("", self.keywords[k]) for k in REFERENCES if k in self.keywords]
        parts += [
            ("", Node({k: self.keywords[k]})) for k in ("anyOf", "oneOf") if k in self.keywords
        ]
        parts += [(f"/allOf/{i}", each) for i, each in enumerate(self.keywords.get("allOf", []))]
        return Branches(parts)

    @cached_property
    def union(self) -> "Branches":
        """The branches, if the node is an anyOf or a oneOf and nothing else."""
        for keyword in ("anyOf", "oneOf"):
            if self.keywords.keys() == {keyword}:
                branches = enumerate(self.keywords[keyword])
                return Branches([(f"/{keyword}/{i}", each) for i, each in branches])
        return Branches([])

    @cached_property
    def by_type(self) -> "Branches":
        """The node as a union, if it lists several types."""
        types = sorted(self.keywords.get("type", ()))
        parts = [("", Node({**self.keywords, "type": frozenset([each])})) for each in types]
        return Branches(parts if len(parts) > 1 else [])

    @cached_property
    def fingerprint(self) -> int:
        """Only decides which branch is tried first, so a collision is harmless."""
        return hash(self.source.get("$ref") or dump(self.source, sort_keys=True))

    @cached_property
    def size(self) -> int:
        """How many entries a comparison may have to read."""
        values = [*self.keywords.values(), *self.keywords.get("dependentRequired", {}).values()]
        return sum(len(each) for each in values if isinstance(each, dict | list | frozenset))


class Branches:
    def __init__(self, items: list[tuple[str, Node]]) -> None:
        self.items = items  # Each with its pointer, relative to the parent.

    def __bool__(self) -> bool:
        return bool(self.items)

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {node.fingerprint: i for i, (_, node) in enumerate(self.items) if node.source}

    def likeliest_first(self, other: Node, position: int = 0) -> Iterator[Node]:
        """Starts at the counterpart of `other`, so that an unchanged branch costs one try."""
        if not self.items:
            return
        start = self._positions.get(other.fingerprint, position)
        for offset in range(len(self.items)):
            yield self.items[(start + offset) % len(self.items)][1]


ANYTHING = Node()
NOTHING = Node({"not": ANYTHING})


def unify_drafts(keywords: dict[str, Any]) -> None:
    """Rewrites valid keywords of any draft to the form that `Node` holds."""
    if isinstance(keywords.get("items"), list):
        keywords["prefixItems"] = keywords.pop("items")
        if "additionalItems" in keywords:
            keywords["items"] = keywords.pop("additionalItems")
    for name, each in keywords.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(each, list) else "dependentSchemas"
        keywords.setdefault(keyword, {})[name] = each
    for exclusive, inclusive in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive):
            keywords[exclusive] = keywords[inclusive]
    if isinstance(keywords.get("type"), str):
        keywords["type"] = [keywords["type"]]
    if "type" in keywords:
        keywords["type"] = frozenset(keywords["type"])
    if "const" in keywords:
        keywords["const"] = [keywords["const"]]
    for keyword in keywords.keys() & {"enum", "const"}:
        keywords[keyword] = _by_equality(keywords[keyword])
    if keywords.keys().isdisjoint({*_COMBINATORS, "if", "dependentSchemas"}):
        # Nothing else evaluates a member, so the unevaluated ones are the additional ones.
        for unevaluated, additional in UNEVALUATED.items():
            if unevaluated in keywords and not (additional == "items" and "contains" in keywords):
                keywords.setdefault(additional, keywords.pop(unevaluated))


def _by_equality(values: list[Any]) -> dict[Hashable, str]:
    return {equality_key(each): dump(each) for each in values}
