"""When a reader's schema accepts all that a writer's does: combinators, objects and arrays."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from wirebroker.schema_registry.formats.json_schema.json_text import pointer, quote
from wirebroker.schema_registry.formats.json_schema.node import ANYTHING, NOTHING, UNEVALUATED, Node
from wirebroker.schema_registry.formats.json_schema.patterns import Patterns, UnsupportedPattern
from wirebroker.schema_registry.formats.json_schema.solver import Budget, Pair, Requirement
from wirebroker.schema_registry.formats.json_schema.values import (
    compare_types,
    compare_values,
    types_of,
)

Requirements = Iterator[Requirement]


class Rules:
    def __init__(self, budget: Budget) -> None:
        self._patterns = Patterns(budget)

    def accepts(self, writer: Node, reader: Node) -> Requirements:
        writer, reader = writer.target, reader.target
        if writer is NOTHING or not reader.keywords:
            return
        if reader is NOTHING:
            yield Requirement("", "the writer allows a value here, and the reader allows none")
        elif writer.union:
            yield from self._each_branch(writer, reader)
        elif not reader.keywords.keys().isdisjoint(UNEVALUATED):
            yield from self._unevaluated(writer, reader)
        else:
            yield from self._evaluated(writer, reader)

    def _evaluated(self, writer: Node, reader: Node) -> Requirements:
        """All but the reader's unevaluatedProperties and unevaluatedItems."""
        if reader.conjuncts:
            for position, (path, part) in enumerate(reader.conjuncts.items):
                counterpart = islice(writer.conjuncts.likeliest_first(part, position), 1)
                yield Requirement(path, "", self._pairs([*counterpart, writer], [part]))
        elif reader.union and writer.by_type and not writer.conjuncts:
            yield from self._each_branch(writer, reader)
        elif reader.union:
            parts = self._pairs(writer.conjuncts.likeliest_first(reader), [reader])
            branches = self._pairs([writer], reader.union.likeliest_first(writer))
            keyword = next(iter(reader.keywords))
            problem = f"no branch of the reader's {keyword} accepts all that the writer allows"
            yield Requirement("", problem, chain(parts, branches))
        elif writer.conjuncts:
            yield Requirement(
                "", "", self._pairs(writer.conjuncts.likeliest_first(reader), [reader])
            )
        elif problems := list(compare_types(writer, reader)):
            yield from problems
        else:
            yield from compare_values(writer, reader)
            yield from self._conditions(writer, reader)
            if "object" in types_of(writer):
                yield from self._properties(writer, reader)
                yield from self._other_properties(writer, reader)
            if "array" in types_of(writer):
                yield from self._items(writer, reader)

    def _pairs(self, writers: Iterable[Node], readers: Iterable[Node]) -> Iterator[Pair]:
        for writer in writers:
            for reader in readers:
                yield Pair(self.accepts, writer.target, reader.target)

    def _covers(self, path: str, writer: Node, reader: Node, problem: str = "") -> Requirement:
        """`problem` replaces the detailed reasons."""
        pair = Pair(self.accepts, writer.target, reader.target)
        return Requirement(path, problem, (pair,), detailed=not problem)

    def _each_branch(self, writer: Node, reader: Node) -> Requirements:
        if reader.union and "oneOf" in reader.keywords and "anyOf" in writer.keywords:
            problem = "the reader refuses a value that fits two branches of the writer's anyOf"
            yield Requirement("/oneOf", problem)
        for position, (path, branch) in enumerate((writer.union or writer.by_type).items):
            # As in Confluent's rules, the branches of a oneOf are assumed not to overlap.
            counterpart = islice(reader.union.likeliest_first(branch, position), 1)
            yield Requirement(path, "", self._pairs([branch], [*counterpart, reader]))

    def _conditions(self, writer: Node, reader: Node) -> Requirements:
        written, read = writer.keywords, reader.keywords
        if "not" in read:
            problem = "the reader excludes values that the writer does not"
            yield self._covers("/not", read["not"], written.get("not", NOTHING), problem)
        if "if" in read:
            yield _unchanged("if", written.get("if"), read["if"])
            for keyword in "then", "else":
                if keyword in read:
                    yield self._covers(f"/{keyword}", writer.subschema(keyword), read[keyword])

    def _unevaluated(self, writer: Node, reader: Node) -> Requirements:
        """What these apply to depends on every other subschema, so nothing may change."""
        limiting = [each for each in UNEVALUATED if reader.subschema(each).target.keywords]
        for keyword in limiting:
            problem = f"a change to a schema that combines {keyword} with others cannot be judged"
            yield Requirement(f"/{keyword}", problem, [Pair(_same, writer, reader)], False)
        if not limiting:
            yield from self._evaluated(writer, reader)

    def _properties(self, writer: Node, reader: Node) -> Requirements:
        """Those that either schema names."""
        written, read = writer.keywords.get("properties", {}), reader.keywords.get("properties", {})
        old = writer.keywords.get("patternProperties", {})
        new = reader.keywords.get("patternProperties", {})
        added = {pattern: each for pattern, each in new.items() if pattern not in old}
        for name in written | read:
            path = pointer("properties", name)
            sources = [written[name]] if name in written else []
            targets = [read[name]] if name in read else []
            try:
                if not sources:
                    sources = [old[each] for each in self._patterns.matching(old, name)]
                # A pattern that both have is compared once, not for each name.
                matching = self._patterns.matching(added if targets else new, name)
            except UnsupportedPattern as error:
                problem = f"patternProperties {quote(error.args[0])} cannot be judged"
                yield Requirement(path, f"{problem}, since it is not valid in RE2's syntax")
                continue
            sources = sources or [writer.subschema("additionalProperties")]
            targets += [added[each] for each in matching if each in added]
            if not targets and not matching:
                targets = [reader.subschema("additionalProperties")]
            for target in targets:
                problem = ""
                if name not in written and not sources[0].target.keywords:
                    problem = (
                        "only the reader defines it, and the writer's open content model allows "
                        "any value under that name"
                    )
                elif name not in read and target is NOTHING:
                    problem = "only the writer defines it, and the reader's content model is closed"
                yield Requirement(path, problem, self._pairs(sources, [target]), not problem)

    def _other_properties(self, writer: Node, reader: Node) -> Requirements:
        written = writer.keywords.get("patternProperties", {})
        read = reader.keywords.get("patternProperties", {})
        written_rest = writer.subschema("additionalProperties")
        read_rest = reader.subschema("additionalProperties")
        for pattern in written | read:
            path = pointer("patternProperties", pattern)
            if pattern in written:
                yield self._covers(path, written[pattern], read.get(pattern, read_rest))
            else:  # Any of the writer's patterns may overlap the new one.
                for each in written_rest, *written.values():
                    yield self._covers(path, each, read[pattern])
        for keyword in "additionalProperties", "propertyNames":
            if keyword in reader.keywords:
                yield self._covers(
                    f"/{keyword}", writer.subschema(keyword), reader.keywords[keyword]
                )
        for name, each in reader.keywords.get("dependentSchemas", {}).items():
            known = writer.keywords.get("dependentSchemas", {}).get(name, ANYTHING)
            yield self._covers(pointer("dependencies", name), known, each)

    def _items(self, writer: Node, reader: Node) -> Requirements:
        written, read = writer.keywords, reader.keywords
        old, new = written.get("prefixItems", []), read.get("prefixItems", [])
        for index in range(max(len(old), len(new))):
            yield self._covers(
                f"/items/{index}",
                old[index] if index < len(old) else writer.subschema("items"),
                new[index] if index < len(new) else reader.subschema("items"),
            )
        # Confluent compares additionalItems even where there is no tuple for it to follow.
        for keyword in "items", "additionalItems":
            if keyword in read:
                yield self._covers(f"/{keyword}", writer.subschema(keyword), read[keyword])
        if "contains" not in read:
            return
        if "contains" not in written or (
            written.get("minContains") == 0 != read.get("minContains")
        ):
            yield Requirement("/contains", "the reader needs a matching item, the writer does not")
        elif "maxContains" in read:
            yield _unchanged("contains", written["contains"], read["contains"])
        else:
            yield self._covers("/contains", written["contains"], read["contains"])


def _unchanged(keyword: str, writer: Node | None, reader: Node) -> Requirement:
    pairs = [Pair(_same, writer.target, reader.target)] if writer else []
    return Requirement(f"/{keyword}", f"a change to {keyword} cannot be judged", pairs, False)


def _same(writer: Node, reader: Node) -> Requirements:
    """Equal but for annotations, following references."""
    return _same_value(writer.target.keywords, reader.target.keywords)


def _same_value(written: Any, read: Any) -> Requirements:
    if isinstance(written, Node) and isinstance(read, Node):
        yield Requirement("", "", [Pair(_same, written.target, read.target)])
    elif isinstance(written, dict) and isinstance(read, dict) and written.keys() == read.keys():
        for key in written:
            yield from _same_value(written[key], read[key])
    elif isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        for each in zip(written, read, strict=True):
            yield from _same_value(*each)
    elif written != read:
        yield Requirement("", "it differs")
