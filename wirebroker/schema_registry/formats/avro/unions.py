"""How JSON tells a union's branches apart: by the value's JSON type, or else by a name."""

from collections import Counter
from typing import Any

from wirebroker.schema_registry.formats.avro.logical_types import logical_type

_JSON_TYPES: dict[str, type] = {
    "null": type(None),
    "boolean": bool,
    **dict.fromkeys(("int", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    **dict.fromkeys(("record", "error", "map"), dict),
    "array": list,
}


def json_type(branch: Any) -> type:
    """The one that its values usually have."""
    return str if logical_type(branch) else _JSON_TYPES.get(branch.type, str)


def name_of(branch: Any) -> str:
    return str(branch.fullname if _is_named(branch) else branch.type)


def _is_named(branch: Any) -> bool:
    return branch.type in ("record", "error", "enum", "fixed")


class Branches:
    def __init__(self, union: Any) -> None:
        self._types = list(map(json_type, union.schemas))
        self._counts = Counter(self._types)
        self._is_optional = len(self._types) - self._counts[type(None)] == 1
        self._by_name: dict[str, list[int]] = {}
        for index, each in enumerate(union.schemas):
            if _is_named(each):
                self._by_name.setdefault(each.name, []).append(index)
        self._by_name |= {name_of(each): [index] for index, each in enumerate(union.schemas)}

    def named_by(self, value: Any) -> list[int]:
        """The indexes that `{"name": ...}` can mean. A name needs no namespace."""
        is_pair = isinstance(value, dict) and len(value) == 1
        return self._by_name.get(next(iter(value)), []) if is_pair else []

    def needs_name(self, index: int, value: Any) -> bool:
        usual = self._types[index]
        is_clear = self._is_optional or (type(value) is usual and self._counts[usual] == 1)
        return not is_clear or bool(self.named_by(value))


class Unions:
    """Those of one schema. The library hashes a type by printing it, so they go by identity."""

    def __init__(self) -> None:
        self._known: dict[int, Branches] = {}

    def __getitem__(self, union: Any) -> Branches:
        if id(union) not in self._known:
            self._known[id(union)] = Branches(union)
        return self._known[id(union)]
