"""Updates an immutable mapping without copying it, so that a change costs what it changes."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MAX_COPIED = 512  # A dict of this size is quick to copy, and quicker to read.


def updated(mapping: Mapping[K, V], changes: Mapping[K, V | None]) -> Mapping[K, V]:
    """`mapping` with these values set, or removed where None. It keeps the order of insertion."""
    if not changes:
        return mapping
    size = len(mapping)
    base, recent = mapping.layers if isinstance(mapping, _Layered) else (mapping, {})
    if any(value is not None and recent.get(key, 0) is None for key, value in changes.items()):
        base, recent = _merged(base, recent), {}  # So that a key that returns comes last.
    recent = {**recent, **changes}
    # Merging n entries after sqrt(n) changes balances its cost with that of copying `recent`.
    if size <= _MAX_COPIED or len(recent) ** 2 > 16 * size:
        return _merged(base, recent)
    size += sum((value is not None) - (key in mapping) for key, value in changes.items())
    return _Layered(base, recent, size)


def _merged(base: Mapping[K, V], changes: Mapping[K, V | None]) -> dict[K, V]:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


class _Layered(Mapping[K, V]):
    """A large dict that it shares with earlier versions, under the changes since."""

    __slots__ = ("_size", "layers")

    def __init__(self, base: Mapping[K, V], recent: Mapping[K, V | None], size: int) -> None:
        self.layers = base, recent
        self._size = size

    def get(self, key: K, default: Any = None, /) -> Any:
        base, recent = self.layers
        value = recent[key] if key in recent else base.get(key)
        return default if value is None else value

    def __getitem__(self, key: K) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[K]:
        return iter(self._whole())

    def values(self) -> ValuesView[V]:
        return self._whole().values()

    def items(self) -> ItemsView[K, V]:
        return self._whole().items()

    def _whole(self) -> Mapping[K, V]:
        """Iterating costs as much as merging, so the result is kept."""
        if self.layers[1]:
            self.layers = _merged(*self.layers), {}
        return self.layers[0]
