"""Avro's rules of schema resolution: whether one schema can read all that another can write.

The library's own checker names fields by position, and has no bound on its work.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from wirebroker.schema_registry.formats.schema import MAX_COMPARISONS, MAX_NESTING, InvalidSchema

T = TypeVar("T")
_Key = tuple[str, ...]

_PROMOTIONS = {
    "int": ("long", "float", "double"),
    "long": ("float", "double"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}
_NAMED = ("record", "error", "enum", "fixed")
_MAX_PROBLEMS = 20


class Resolution:
    def __init__(self) -> None:
        # Of pairs of named types. A pair that is being compared counts as compatible.
        self._known: dict[tuple[int, int], list[str]] = {}
        self._comparisons = 0
        self._keys = _by_identity(_keys_of_reader)
        self._branches = _by_identity(self._index_branches)

    def problems(self, reader: Any, writer: Any, path: tuple[str, ...] = ()) -> list[str]:
        self._comparisons += 1
        if self._comparisons > MAX_COMPARISONS or len(path) > MAX_NESTING:
            raise InvalidSchema("It is too large or too deep to check for compatibility.")
        if reader.type not in _NAMED or reader.type != writer.type:
            return list(islice(self._compare(reader, writer, path), _MAX_PROBLEMS))
        if (pair := (id(reader), id(writer))) not in self._known:
            self._known[pair] = []
            self._known[pair] = list(islice(self._compare(reader, writer, path), _MAX_PROBLEMS))
        return self._known[pair]

    def _compare(self, reader: Any, writer: Any, path: tuple[str, ...]) -> Iterator[str]:
        where = _describe(path)
        if writer.type == "union":
            for branch in writer.schemas:
                yield from self.problems(reader, branch, path)
        elif reader.type == "union":
            branches = self._branches(reader)
            keys = [
                *_keys_of_writer(writer),
                *((each,) for each in _PROMOTIONS.get(writer.type, ())),
            ]
            found = [self.problems(b, writer, path) for key in keys for b in branches.get(key, ())]
            if all(found):
                yield from found[0] if found else [f"{where} has no branch for {_name(writer)}."]
        elif reader.type in _PROMOTIONS.get(writer.type, ()):
            return
        elif self._keys(reader).isdisjoint(_keys_of_writer(writer)):
            yield f"{where} is read as {_name(reader)}, and was written as {_name(writer)}."
        elif reader.type == "array":
            yield from self.problems(reader.items, writer.items, (*path, "[]"))
        elif reader.type == "map":
            yield from self.problems(reader.values, writer.values, (*path, "{}"))
        elif reader.type == "fixed" and reader.size != writer.size:
            yield f"{where} is read with {reader.size} bytes, and was written with {writer.size}."
        elif reader.type == "enum":
            self._comparisons += len(writer.symbols) + len(reader.symbols)
            missing = sorted(set(writer.symbols) - set(reader.symbols))
            if missing and reader.props.get("default") not in reader.symbols:
                yield f"{where} has neither a default nor the symbols {', '.join(missing[:10])}."
        elif reader.type in ("record", "error"):
            yield from self._compare_fields(reader, writer, path)

    def _index_branches(self, union: Any) -> dict[_Key, list[Any]]:
        branches: dict[_Key, list[Any]] = {}
        for branch in union.schemas:
            for key in self._keys(branch):
                branches.setdefault(key, []).append(branch)
        return branches

    def _compare_fields(self, reader: Any, writer: Any, path: tuple[str, ...]) -> Iterator[str]:
        written = writer.fields_dict
        self._comparisons += len(written)
        for field in reader.fields:
            names, inner = (field.name, *_aliases(field)), (*path, f".{field.name}")
            self._comparisons += len(names)
            if match := next((written[name] for name in names if name in written), None):
                yield from self.problems(field.type, match.type, inner)
            elif not field.has_default:
                yield f"{_describe(inner)} has no default, and was not written."


def _aliases(named: Any) -> list[str]:
    given = named.props.get("aliases")
    return [each for each in given if isinstance(each, str)] if isinstance(given, list) else []


def _keys_of_reader(reader: Any) -> set[_Key]:
    """It can read a type that shares a key. A namespace counts only in an alias."""
    if reader.type not in _NAMED:
        return {(reader.type,)}
    prefix = f"{reader.namespace}." if reader.namespace else ""
    aliases = (each if "." in each else prefix + each for each in _aliases(reader))
    return {(reader.type, reader.name), *((reader.type, "alias", each) for each in aliases)}


def _keys_of_writer(writer: Any) -> list[_Key]:
    if writer.type not in _NAMED:
        return [(writer.type,)]
    return [(writer.type, writer.name), (writer.type, "alias", writer.fullname)]


def _by_identity(compute: Callable[[Any], T]) -> Callable[[Any], T]:
    """A cache. The library hashes a schema by writing it out, which is slow."""
    known: dict[int, T] = {}

    def cached(schema: Any) -> T:
        if id(schema) not in known:
            known[id(schema)] = compute(schema)
        return known[id(schema)]

    return cached


def _name(schema: Any) -> str:
    is_named = schema.type in _NAMED
    return f"{schema.type} {schema.fullname}" if is_named else str(schema.type)


def _describe(path: tuple[str, ...]) -> str:
    return f"the field '{''.join(path).removeprefix('.')}'" if path else "the value"
