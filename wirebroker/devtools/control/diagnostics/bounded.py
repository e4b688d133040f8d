"""Collections that forget their oldest part, so that no traffic can fill memory."""

from collections.abc import Iterator
from typing import TypeVar

KeyT = TypeVar("KeyT")
ValueT = TypeVar("ValueT")

_MAX_RANGES = 16


class BoundedDict(dict[KeyT, ValueT]):
    """Add to it with `put`."""

    def __init__(self, limit: int) -> None:
        self.has_forgotten = False
        self._limit = limit

    def put(self, key: KeyT, value: ValueT) -> ValueT:
        self[key] = value
        if len(self) > self._limit:
            del self[next(iter(self))]
            self.has_forgotten = True
        return value


class OffsetRanges:
    """A set of offsets. Past its limit it closes its lowest gap, or drops its lowest range."""

    def __init__(self, *, may_grow: bool) -> None:
        self._may_grow = may_grow
        self._ranges: list[list[int]] = []  # Sorted, each a start and an end.

    def __iter__(self) -> Iterator[range]:
        return (range(*each) for each in self._ranges)

    @property
    def end(self) -> int:
        return self._ranges[-1][1] if self._ranges else 0

    def add(self, start: int, end: int) -> None:
        ranges = self._ranges
        if ranges and ranges[-1][0] <= start <= ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], end)
            return
        merged: list[list[int]] = []
        for each in sorted([*ranges, [start, end]]):
            if merged and each[0] <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], each[1])
            else:
                merged.append(each)
        if len(merged) > _MAX_RANGES:
            lowest = merged.pop(0)
            if self._may_grow:
                merged[0][0] = lowest[0]
        self._ranges = merged

    def first_gap(self, within: range) -> range:
        """Empty if it has all of those offsets."""
        start = within.start
        for each in self:
            if each.start > start:
                return range(start, min(each.start, within.stop))
            start = max(start, each.stop)
        return range(start, within.stop)
