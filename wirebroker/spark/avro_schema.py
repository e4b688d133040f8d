"""Writes an Avro schema and its references as the one document that Spark takes."""

import json
from collections.abc import Iterable
from typing import Any

from wirebroker.schema_registry.formats.json_comments import without_comments

_NAMED = ("record", "error", "enum", "fixed")
_NESTED = {"array": "items", "map": "values"}


def inlined(text: str, references: Iterable[str]) -> Any:
    """Each named type is defined at its first use. A reference comes after those that it uses."""
    definitions: dict[str, tuple[Any, str]] = {}  # By full name, with the enclosing namespace.
    written: set[str] = set()

    def write(type: Any, namespace: str) -> Any:
        if isinstance(type, list):
            return [write(each, namespace) for each in type]
        if isinstance(type, str):
            name = next((n for n in (f"{namespace}.{type}", type) if n in definitions), None)
            return type if name is None else write(*definitions[name])
        kind = type["type"]
        if nested := _NESTED.get(kind):
            return {**type, nested: write(type[nested], namespace)}
        if kind not in _NAMED:
            return type if (defined := write(kind, namespace)) == kind else defined
        own, dot, short = type["name"].rpartition(".")
        if not dot:
            own = namespace if type.get("namespace") is None else type["namespace"]
        if (name := f"{own}.{short}" if own else short) in written:
            return name
        written.add(name)
        definitions.setdefault(name, (type, namespace))
        result = {**type, "name": short, "namespace": own}
        if kind in ("record", "error"):
            result["fields"] = [{**f, "type": write(f["type"], own)} for f in type["fields"]]
        return result

    for each in references:
        write(json.loads(without_comments(each)), "")
    written.clear()
    return write(json.loads(text), "")
