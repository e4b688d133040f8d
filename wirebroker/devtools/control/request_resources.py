"""Finds the groups, topics and partitions in any request, from its field names.

Kafka's requests nest lists of these under a handful of names, so one walk serves every API.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

from wirebroker.config.definitions import ConfigResourceType
from wirebroker.protocol.messages import find_coordinator
from wirebroker.protocol.schema import NO_ID, Field, Struct

T = TypeVar("T")
StructT = TypeVar("StructT", bound=Struct)


class Level(IntEnum):
    """From the outside in."""

    OTHER = 0
    GROUP = 1
    TOPIC = 2
    PARTITION = 3


class RequestResource(NamedTuple):
    group: str | None = None
    topic: str | None = None
    partition: int | None = None


_LISTS = {
    Level.OTHER: ("transactions", "markers", "dirs"),
    Level.GROUP: ("groups", "group_ids", "groups_names", "coordinator_keys"),
    Level.TOPIC: (
        *("topics", "topic_data", "topic_names", "topic_partitions"),
        *("v3_and_below_topics", "resources"),
    ),
    Level.PARTITION: ("partitions", "partition_data", "partition_indexes"),
}
LEVEL_OF_LIST = {name: level for level, names in _LISTS.items() for name in names}
# What names an item of such a list, in a request or in its reply.
NAMING_FIELDS = {
    Level.OTHER: (),
    Level.GROUP: ("group_id", "key"),
    Level.TOPIC: ("name", "topic", "topic_name", "resource_name", "topic_id"),
    Level.PARTITION: ("index", "partition", "partition_index", "partition_id"),
}
_GROUP_KEY_TYPE = 0


def per_version(look: Callable[[type[Struct], int], T]) -> Callable[[type[Struct], int], T]:
    """`cache`, for a type checker that takes these classes to be unhashable."""
    return cast(Callable[[type[Struct], int], T], cache(look))


@per_version
def fields_at(kind: type[Struct], version: int) -> Mapping[str, Field]:
    return {field.name: field for field in kind.FIELDS if field.first <= version <= field.last}


@per_version
def _lists_of(kind: type[Struct], version: int) -> Sequence[tuple[Field, Level]]:
    fields = fields_at(kind, version).values()
    return [(f, LEVEL_OF_LIST[f.name]) for f in fields if f.array and f.name in LEVEL_OF_LIST]


def levels_of(kind: type[Struct]) -> set[Level]:
    """The levels that some version of this request has."""
    levels = {Level.GROUP for field in kind.FIELDS if field.name == "group_id"}
    for field in kind.FIELDS:
        if field.array and field.name in LEVEL_OF_LIST:
            levels.add(LEVEL_OF_LIST[field.name])
            levels |= set() if isinstance(field.type, str) else levels_of(field.type)
    return levels


class RequestInspector(NamedTuple):
    """Reads requests of one version, and resolves topic ids to names."""

    version: int
    topic_names: Mapping[bytes, str]

    def resources(self, request: Struct) -> list[RequestResource]:
        return list(self._leaves(request, self._outermost(request)))

    def filtered(
        self, request: StructT, keeps: Callable[[RequestResource], bool]
    ) -> StructT | None:
        """A copy with only the resources that `keeps` accepts. None if there is none."""
        return cast(StructT | None, self._pruned(request, self._outermost(request), keeps))

    def name_of(self, item: Any, level: Level) -> Any:
        if not isinstance(item, Struct):
            return item
        fields = fields_at(type(item), self.version)
        for name in NAMING_FIELDS[level]:
            if name in fields and (value := getattr(item, name)) not in (None, "", NO_ID):
                return self.topic_names.get(value) if name == "topic_id" else value
        return None

    def _outermost(self, request: Struct) -> RequestResource:
        return self._within(RequestResource(), request, request, Level.GROUP)

    def _within(
        self, outer: RequestResource, holder: Struct, item: Any, level: Level
    ) -> RequestResource:
        name = self.name_of(item, level)
        is_other_key = (
            isinstance(holder, find_coordinator.Request) and holder.key_type != _GROUP_KEY_TYPE
        )
        if level is Level.GROUP and not is_other_key:
            return outer._replace(group=name)
        if level is Level.TOPIC and getattr(item, "resource_type", None) in (
            None,
            ConfigResourceType.TOPIC,
        ):
            return outer._replace(topic=name)
        return outer._replace(partition=name) if level is Level.PARTITION else outer

    def _leaves(self, node: Any, resource: RequestResource) -> Iterator[RequestResource]:
        is_leaf = True
        for field, level in self._lists(node):
            for item in getattr(node, field.name):
                is_leaf = False
                yield from self._leaves(item, self._within(resource, node, item, level))
        if is_leaf:
            yield resource

    def _pruned(
        self, node: Any, resource: RequestResource, keeps: Callable[[RequestResource], bool]
    ) -> Any:
        lists = self._lists(node)
        if not lists:
            return node if keeps(resource) else None
        pruned = copy(node)
        for field, level in lists:
            items = (
                self._pruned(item, self._within(resource, node, item, level), keeps)
                for item in getattr(node, field.name)
            )
            setattr(pruned, field.name, [item for item in items if item is not None])
        return pruned if self._lists(pruned) else None

    def _lists(self, node: Any) -> list[tuple[Field, Level]]:
        """Its non-empty lists."""
        lists = _lists_of(type(node), self.version) if isinstance(node, Struct) else ()
        return [(field, level) for field, level in lists if getattr(node, field.name)]
