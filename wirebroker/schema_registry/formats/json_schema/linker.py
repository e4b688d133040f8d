"""Validates a schema and its references, and links them into a graph of nodes."""

from collections import Counter
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import urljoin

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from wirebroker.schema_registry.formats.json_schema.drafts import (
    DEFAULT_DRAFT,
    DEFINITIONS,
    Draft,
    draft_of,
)
from wirebroker.schema_registry.formats.json_schema.json_text import extend_path, quote, shorten
from wirebroker.schema_registry.formats.json_schema.node import (
    ANYTHING,
    NOTHING,
    REFERENCES,
    Node,
    unify_drafts,
)
from wirebroker.schema_registry.formats.schema import InvalidSchema

MAX_ID_LENGTH = 1024  # Every $ref in its scope is joined to it.
MAX_SUBSCHEMAS = 20_000  # Each takes a pass over the meta-schema.


def link(document: Any, references: Mapping[str, Any]) -> Node:
    linker = _Linker()
    root = linker.add_document("", document)
    for name, each in references.items():
        linker.add_document(name, each)
    linker.resolve_references()
    linker.resolve_aliases()
    return root


class _Scope(NamedTuple):
    uri: str
    resource: Any  # What "#" refers to.
    draft: Draft


class _Linker:
    """Finds ids and anchors itself.

    `referencing`'s search skips `$defs` in draft 7, fails on `dependencies` that mix schemas
    and lists, and cannot keep two documents with one `$id` apart.
    """

    def __init__(self) -> None:
        self._nodes: dict[int, Node] = {}  # By the identity of the source.
        self._locations: dict[Node, str] = {}
        self._scopes: dict[str, _Scope] = {}
        self._anchors: dict[tuple[int, str], Any] = {}
        self._dynamic_anchors: Counter[str] = Counter()
        self._unresolved: list[tuple[Node, str, _Scope]] = []
        self._count = 0
        self._checked: set[tuple[Draft, str]] = set()

    def add_document(self, name: str, document: Any) -> Node:
        if not isinstance(document, dict | bool):
            subject = f"The reference {quote(name)}" if name else "The schema"
            raise InvalidSchema(f"{subject} must be an object or a boolean, not {quote(document)}.")
        name = name.removesuffix("#")
        scope = _Scope(name, document, DEFAULT_DRAFT)
        if isinstance(document, dict):
            scope = scope._replace(draft=draft_of(document, DEFAULT_DRAFT))
        node = self._add(document, scope, f"{shorten(name)}#")
        if isinstance(document, dict):
            scope = self._enter(document, scope)
        self._scopes[name] = scope
        return node

    def _add(self, source: dict[str, Any] | bool, scope: _Scope, location: str) -> Node:
        if isinstance(source, bool):
            return ANYTHING if source else NOTHING
        if id(source) in self._nodes:
            return self._nodes[id(source)]
        self._count += 1
        if self._count > MAX_SUBSCHEMAS:
            raise InvalidSchema(
                f"The schema and its references have more than {MAX_SUBSCHEMAS} subschemas."
            )
        draft = draft_of(source, scope.draft)
        own = draft.own_keywords(source)
        if (draft, own) not in self._checked:
            draft.check(own, location)
            self._checked.add((draft, own))
        scope = self._enter(source, scope._replace(draft=draft))
        self._add_anchors(source, scope)

        def add(subschema: Any, step: str) -> Node:
            return self._add(subschema, scope, extend_path(location, step))

        keywords = {
            keyword: draft.map_subschemas(keyword, value, add)
            for keyword, value in source.items()
            if keyword in draft.keywords
        }
        if "$ref" in keywords and draft.ref_hides_siblings:
            keywords = {"$ref": keywords["$ref"]}
        node = Node({k: v for k, v in keywords.items() if k not in DEFINITIONS}, source)
        unify_drafts(node.keywords)
        self._nodes[id(source)] = node
        self._locations[node] = location
        self._unresolved += [(node, each, scope) for each in REFERENCES if each in keywords]
        return node

    def _enter(self, source: dict[str, Any], scope: _Scope) -> _Scope:
        keyword = scope.draft.id_keyword
        declared = source.get(keyword, "").partition("#")[0]
        if not declared:
            return scope
        try:
            uri = urljoin(scope.uri, declared)
        except ValueError as error:
            cause = shorten(str(error))
            raise InvalidSchema(f"The {keyword} {quote(declared)} is no URI: {cause}.") from None
        if len(uri) > MAX_ID_LENGTH:
            raise InvalidSchema(f"The {keyword} {quote(uri)} exceeds {MAX_ID_LENGTH} characters.")
        scope = _Scope(uri, source, scope.draft)
        self._scopes.setdefault(uri, scope)
        return scope

    def _add_anchors(self, source: dict[str, Any], scope: _Scope) -> None:
        dynamic = source.get("$dynamicAnchor")
        in_id = source.get(scope.draft.id_keyword, "").partition("#")[2]
        for name in in_id, source.get("$anchor"), dynamic:
            if name and isinstance(name, str):
                self._anchors.setdefault((id(scope.resource), name), source)
        if isinstance(dynamic, str):
            self._dynamic_anchors[dynamic] += 1
        if source.get("$recursiveAnchor") is True:
            self._dynamic_anchors[""] += 1

    def resolve_references(self) -> None:
        # The list grows when a target is under an unknown keyword, and so was not visited.
        for node, keyword, scope in self._unresolved:
            ref = node.keywords[keyword]
            subject = f"The {keyword} {quote(ref)} at {self._locations[node]}"
            try:
                target, scope = self._look_up(ref, scope)
            except (LookupError, TypeError, ValueError, Unresolvable):
                raise InvalidSchema(
                    f"{subject} does not resolve within the schema or its references."
                ) from None
            if not isinstance(target, dict | bool):
                raise InvalidSchema(f"{subject} does not refer to a schema.")
            if keyword != "$ref" and self._dynamic_anchors[ref.partition("#")[2]] > 1:
                raise InvalidSchema(f"{subject} is not supported: its anchor is declared twice.")
            node.keywords[keyword] = self._add(target, scope, shorten(ref))

    def _look_up(self, ref: Any, scope: _Scope) -> tuple[Any, _Scope]:
        if not isinstance(ref, str):  # Draft 4's meta-schema does not check this.
            raise TypeError
        uri, _, fragment = ref.partition("#")
        if uri:
            # A reference's name is the $ref as written, whatever the $id around it.
            scope = self._scopes.get(urljoin(scope.uri, uri)) or self._scopes[uri]
        if not fragment:
            return scope.resource, scope
        if not fragment.startswith("/"):
            return self._anchors[id(scope.resource), fragment], scope
        registry: Registry[Any] = Registry()
        found = Resource.opaque(scope.resource).pointer(fragment, registry.resolver())
        return found.contents, scope

    def resolve_aliases(self) -> None:
        graph = {node: list(node.applied_in_place()) for node in self._locations}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            raise InvalidSchema(
                f"The schema at {self._locations[error.args[1][0]]} refers to itself without "
                "descending into a property or an item, so validation would never end."
            ) from None
        for node in order:
            wraps = node.keywords.keys() <= {*REFERENCES, "allOf", "anyOf", "oneOf"}
            if wraps and len(graph.get(node, ())) == 1:
                node.alias_of = graph[node][0].target
